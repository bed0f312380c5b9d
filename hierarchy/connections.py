"""Assistants that people let in through OAuth.

A connection is a token of its person's, so it is narrowed, limited, attributed and revoked as any token is.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, QuerySet
from oauth2_provider.models import AccessToken, Application, Grant, RefreshToken, clear_expired
from pydantic import AfterValidator, Field, StringConstraints

from estratos.accounts.actors import OPERATOR, Actor
from estratos.accounts.levels import LevelName
from estratos.accounts.models import Connection, Token
from estratos.core.config import LOOPBACK
from estratos.core.errors import Invalid
from estratos.core.shapes import Label, Shape, parse, storable
from estratos.database import locks
from hierarchy import tokens
from hierarchy.paths import ROOT, PathText
from hierarchy.tokens import NewToken

# Anyone may register, so only the newest of the clients that nobody has let in are kept.
UNUSED_CLIENTS = 5_000

_Address = Annotated[str, StringConstraints(max_length=2_000, pattern=r"^\S+$"), AfterValidator(storable)]


class NewClient(Shape):
    client_name: Label = ""
    redirect_uris: Annotated[list[_Address], Field(max_length=10)]
    token_endpoint_auth_method: Literal["none", "client_secret_post", "client_secret_basic"] = "client_secret_basic"


class Consent(Shape):
    path: PathText = ROOT
    level: LevelName = "write"


def register(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """RFC 7591. It takes no Actor, because a client may do nothing until a person connects it.

    As the RFC allows, what a client asks for beyond the code flow and safe callbacks is left out, and not refused.
    The toolkit's own view refuses the whole client for one such wish, and takes plain http callbacks on any host.
    """
    new = parse(NewClient, {name: metadata[name] for name in NewClient.model_fields if metadata.get(name) is not None})
    if not (callbacks := list(filter(_is_safe_callback, new.redirect_uris))):
        detail = "A redirect URI must use https, http on this machine, or a known editor's scheme."
        raise Invalid(detail, code="invalid_redirect_uri")
    is_public = new.token_endpoint_auth_method == "none"
    application = _application(callbacks, Application.CLIENT_PUBLIC if is_public else Application.CLIENT_CONFIDENTIAL)
    # Characters that print nothing could disguise a name on the consent page.
    application.name = "".join(filter(str.isprintable, new.client_name)).strip() or "An unnamed assistant"
    secret = {} if is_public else {"client_secret": application.client_secret, "client_secret_expires_at": 0}
    if is_public:
        application.client_secret, application.hash_client_secret = "", False
    application.save()
    unused = Application.objects.filter(connections=None).order_by("-pk")
    Application.objects.filter(pk__in=list(unused.values_list("pk", flat=True)[UNUSED_CLIENTS:])).delete()
    return {
        "client_id": application.client_id,
        "client_name": application.name,
        "redirect_uris": callbacks,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": new.token_endpoint_auth_method,
        **secret,
    }


def connect(actor: Actor, application: Application, consent: Consent) -> None:
    """Let a client act for the signed-in person. This replaces their earlier connection to it, and all that had."""
    with locks.restructuring():
        take_turns(application)
        for earlier in live(application, actor.user_id):
            tokens.revoke_token(actor, earlier.pk)
        for issued in (Grant, RefreshToken, AccessToken):
            issued.objects.filter(application=application, user=actor.user_id).delete()
        token = tokens.create_token(actor, NewToken(name=application.name, **dict(consent)))
        Token.objects.filter(pk=token["id"]).update(prefix="OAuth")
        Connection.objects.create(token_id=token["id"], application=application)


def take_turns(application: Application) -> None:
    """Hold a client until commit, so that a code or a refresh token that is sent twice at once is honoured once."""
    Application.objects.select_for_update(no_key=True).filter(pk=application.pk).first()


def live(application: Application, user_id: int | None) -> QuerySet[Connection]:
    return Connection.objects.filter(
        application=application, token__user=user_id, token__revoked_at=None, token__user__is_active=True
    )


def end_lapsed() -> None:
    """Revoke the connections that can never be used again: disconnected by the client, abandoned, or long idle."""
    clear_expired()
    theirs = {"application": OuterRef("application"), "user": OuterRef("token__user")}
    lapsed = Connection.objects.filter(
        ~Exists(RefreshToken.objects.filter(revoked=None, **theirs)),
        ~Exists(Grant.objects.filter(**theirs)),
        token__revoked_at=None,
    )
    for id in list(lapsed.values_list("pk", flat=True)):
        tokens.revoke_token(OPERATOR, id)


def _application(callbacks: list[str], client_type: str = Application.CLIENT_PUBLIC) -> Application:
    return Application(
        redirect_uris=" ".join(callbacks),
        client_type=client_type,
        authorization_grant_type=Application.GRANT_AUTHORIZATION_CODE,
        registration_source=Application.RegistrationSource.DCR,
    )


def _is_safe_callback(uri: str) -> bool:
    try:
        _application([uri]).clean()
        parts = urlsplit(uri)
    except (ValidationError, ValueError):
        return False
    return "@" not in parts.netloc and (parts.scheme != "http" or parts.hostname in LOOPBACK)
