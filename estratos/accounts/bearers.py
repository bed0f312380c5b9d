"""From a bearer token to the Actor that it stands for."""

import secrets
from dataclasses import replace
from datetime import datetime
from hashlib import sha256

from django.conf import settings
from django.utils import timezone
from pydantic_core import from_json

from estratos.accounts.actors import OPERATOR, Actor
from estratos.accounts.levels import Level
from estratos.accounts.models import Token
from estratos.accounts.rates import PerMinute
from estratos.core.errors import Unauthenticated
from estratos.database import sql
from estratos.database.stamps import STRUCTURE, StampedCache, Stamps

SECRET_PREFIX = "est_"
OAUTH_PREFIX = "esto_"

_UNKNOWN = "This token is unknown or has been revoked."
_HOLDER = "u.id, u.username, t.id, t.folder_id, t.level"
_LIVE_TOKENS = "accounts_token t JOIN accounts_user u ON u.id = t.user_id AND u.is_active AND t.revoked_at IS NULL"

_requests = PerMinute("A token may make {limit:,} requests a minute.")


def new_secret(prefix: str = SECRET_PREFIX) -> str:
    return prefix + secrets.token_hex(24)


def digest(secret: str) -> str:
    # A secret is 192 random bits, so a slow hash would add nothing.
    return sha256(secret.encode()).hexdigest()


def secret_in(authorization: str) -> str:
    """The token in an Authorization header."""
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthenticated("This needs a token.", hint="Send the header 'Authorization: Bearer <token>'.")
    return secret.strip()


def names_our_mcp(resource: str, site: str) -> bool:
    """Whether an OAuth resource is the MCP endpoint of `site`. Some clients add a slash, or name the site alone."""
    return resource.lower().rstrip("/") in (f"{site}/mcp", site)


_Bearer = tuple[Actor, datetime | None]
_bearers: StampedCache[tuple[str, str], _Bearer] = StampedCache(10_000)


def authenticate(secret: str, via: str, seen: Stamps, mcp_site: str | None = None) -> Actor:
    """The caller, with this request counted against its rate limit. `seen` must have been read for this request.

    What OAuth issued is good only at the MCP endpoint, which names its site.
    """
    key = digest(secret)
    if secret.startswith(OAUTH_PREFIX):
        actor, expires_at = _load_connected(key, via, mcp_site)
    else:
        actor, expires_at = _bearers.get((key, via), seen[STRUCTURE], lambda: _load(key, via))
    if expires_at is not None and expires_at <= timezone.now():
        raise Unauthenticated("This token has expired.", hint="Ask for a new one.")
    if _requests.count(actor.token_id, settings.CONFIG.rate_limit) == 1 and actor.token_id:
        Token.objects.filter(pk=actor.token_id).update(last_used_at=timezone.now())
    return actor


def _load(key: str, via: str) -> _Bearer:
    found = sql.rows(f"SELECT {_HOLDER}, t.expires_at FROM {_LIVE_TOKENS} WHERE t.digest = %s", [key])
    if found:
        return _actor(via, *found[0][:-1]), found[0][-1]
    # `estratos serve` makes this one at each start, where only the owner of the home can read it.
    if (owners := settings.CONFIG.home.read("owner-token")) and digest(owners) == key:
        # A script may hold it as well as its owner, so it never counts as a person.
        return replace(OPERATOR, kind="agent" if via == "mcp" else OPERATOR.kind, via=via), None
    raise Unauthenticated(_UNKNOWN)


def _load_connected(key: str, via: str, mcp_site: str | None) -> _Bearer:
    """Never cached, because the toolkit replaces and revokes access tokens without renewing a stamp."""
    found = sql.rows(
        f"""SELECT {_HOLDER}, issued.expires, issued.resource::text FROM {_LIVE_TOKENS}
            JOIN accounts_connection c ON c.token_id = t.id
            JOIN oauth2_provider_accesstoken issued
              ON issued.application_id = c.application_id AND issued.user_id = u.id
            WHERE issued.token_checksum = %s""",
        [key],
    )
    if not found:
        raise Unauthenticated(_UNKNOWN)
    *holder, expires_at, resources = found[0]
    if not (mcp_site and any(names_our_mcp(resource, mcp_site) for resource in from_json(resources))):
        raise Unauthenticated("This token was issued for another address.")
    return _actor(via, *holder), expires_at


def _actor(via: str, user_id: int, name: str, token_id: int, folder_id: int, level: int) -> Actor:
    return Actor(user_id, name, "agent", via, token_id, folder_id, Level(level))
