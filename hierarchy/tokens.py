"""Issuing, listing and revoking tokens."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone
from typing_extensions import TypedDict

from estratos.accounts import bearers
from estratos.accounts.actors import Actor
from estratos.accounts.levels import Level, LevelName
from estratos.accounts.models import Token, User
from estratos.core.errors import Forbidden, Invalid, NotFound
from estratos.core.shapes import Name, Shape
from estratos.database import locks, paging
from estratos.database.paging import Page, PageQuery
from estratos.instants import EndInstant
from hierarchy import folders
from hierarchy.access import Access, access_for, require_admin
from hierarchy.activity import log
from hierarchy.grants import level_on
from hierarchy.models import Folder, Grant
from hierarchy.paths import ROOT, PathText, slugify
from hierarchy.people import check_name_is_free


class NewToken(Shape):
    name: Name
    level: LevelName = "write"
    path: PathText = ROOT
    expires_at: EndInstant | None = None


class TokenQuery(PageQuery):
    revoked: bool = False
    """The revoked ones instead, whose work can still be undone."""


class TokenRecord(TypedDict):
    id: int
    name: str
    prefix: str
    user: str
    service: bool
    # Null when the owner may no longer see the token's folder.
    path: str | None
    level: LevelName
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None


class IssuedToken(TokenRecord):
    token: str


def create_token(actor: Actor, new: NewToken) -> IssuedToken:
    """A token that acts for the signed-in person, and never does more than they may at the time of use."""
    if actor.kind != "person" or actor.user_id is None:
        # A token made by a token would outlive the revocation of the first.
        raise Forbidden("Only a signed-in person can make a token of their own.")
    with locks.restructuring():
        access = access_for(actor)
        folder = folders.fetch(access, new.path)
        if level_on(folder, new.level) > access.best_level_under(folder.path):
            raise Forbidden(f"You do not have the {new.level} level in {folder.path} yourself.", field="level")
        return _issue(access, User.objects.get(pk=actor.user_id), folder, new)


def create_service_token(actor: Actor, new: NewToken) -> IssuedToken:
    """A token with a service account of its own. The same name and folder again adds a token to that account."""
    with locks.restructuring():
        access = require_admin(actor, "Making a service account")
        folder = folders.fetch(access, new.path)
        level = level_on(folder, new.level)
        user = _service_account(slugify(new.name), folder)
        grant, _ = Grant.objects.get_or_create(user=user, folder=folder, defaults={"level": level})
        Grant.objects.filter(pk=grant.pk, level__lt=level).update(level=level)
        return _issue(access, user, folder, new)


def list_tokens(actor: Actor, query: TokenQuery, *, connections_only: bool = False) -> Page[TokenRecord]:
    access = access_for(actor)
    tokens = _managed_by(access).filter(revoked_at__isnull=not query.revoked)
    if connections_only:
        tokens = tokens.filter(connection__isnull=False)
    return paging.page(tokens, query, ["-id"], lambda found: [_record(access, token) for token in found])


def revoke_token(actor: Actor, id: int) -> None:
    with locks.restructuring():
        if (token := _managed_by(access_for(actor)).filter(pk=id, revoked_at=None).first()) is None:
            raise NotFound("There is no such token.")
        token.revoked_at = timezone.now()
        token.save(update_fields=["revoked_at"])
        log(actor, "token.revoked", token.name, token.folder, user=token.user.username)


def token_names(access: Access, ids: Iterable[int | None]) -> dict[int | None, str]:
    """Only of those that the caller manages, since a name may be a client's. A service account bears its token's."""
    personal = _managed_by(access).filter(pk__in={id for id in ids if id}, user__is_service=False)
    return dict(personal.values_list("pk", "name"))


def _service_account(name: str, folder: Folder) -> User:
    """An account serves one folder: a grant on a second would take the tokens of the first through any wall between."""
    username, number = name, 1
    while user := User.objects.filter(username=username, is_service=True, is_active=True).first():
        if not Token.objects.filter(user=user).exclude(folder=folder).exists():
            return user
        number += 1
        username = f"{name}-{number}"
    check_name_is_free(username)
    return User.objects.create_user(username, is_service=True)


def _managed_by(access: Access) -> QuerySet[Token]:
    """Admins manage every token, a person their own, and any other token only itself."""
    tokens = Token.objects.select_related("user", "folder")
    if access.is_admin:
        return tokens
    actor = access.actor
    return tokens.filter(user=actor.user_id) if actor.token_id is None else tokens.filter(pk=actor.token_id)


def _issue(access: Access, user: User, folder: Folder, new: NewToken) -> IssuedToken:
    if new.expires_at and new.expires_at <= timezone.now():
        raise Invalid("This time has already passed.", field="expires_at")
    secret = bearers.new_secret()
    token = Token.objects.create(
        name=new.name,
        user=user,
        folder=folder,
        level=Level.named(new.level),
        prefix=secret[: len(bearers.SECRET_PREFIX) + 6],
        digest=bearers.digest(secret),
        expires_at=new.expires_at,
    )
    log(access.actor, "token.created", token.name, folder, user=user.username, level=new.level)
    return {**_record(access, token), "token": secret}


def _record(access: Access, token: Token) -> TokenRecord:
    return {
        "id": token.pk,
        "name": token.name,
        "prefix": token.prefix,
        "user": token.user.username,
        "service": token.user.is_service,
        "path": token.folder.path if access.sees(token.folder.path) else None,
        "level": Level(token.level).label,
        "created_at": token.created_at,
        "expires_at": token.expires_at,
        "last_used_at": token.last_used_at,
    }
