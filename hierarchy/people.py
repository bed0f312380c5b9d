"""People's accounts."""

from typing import Annotated

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from pydantic import AfterValidator, Field, StringConstraints
from typing_extensions import TypedDict

from estratos.accounts.actors import OPERATOR, Actor
from estratos.accounts.models import User
from estratos.core.errors import Conflict, Invalid, NotFound
from estratos.core.shapes import Shape, parse, storable
from estratos.database import locks
from hierarchy.access import require_admin
from hierarchy.activity import log
from hierarchy.grants import NewGrant, create_grant
from hierarchy.paths import ROOT


def _username(name: str) -> str:
    name = User.normalize_username(name.strip())
    try:
        User.username_validator(name)
    except ValidationError:
        raise Invalid("A username has only letters, digits and @ . + - _, with no spaces.") from None
    return name


Username = Annotated[str, StringConstraints(max_length=150), AfterValidator(_username)]
Password = Annotated[str, Field(min_length=1, max_length=1_000, repr=False), AfterValidator(storable)]


class NewUser(Shape):
    username: Username
    password: Password
    admin: bool = False


class UserRecord(TypedDict):
    username: str
    admin: bool


def create_user(actor: Actor, new: NewUser) -> UserRecord:
    """Make an account. It may do nothing until it is granted something."""
    require_admin(actor, "Adding a person")
    user = User(username=new.username)
    set_password(user, new.password)
    with locks.restructuring():
        check_name_is_free(user.username)
        user.save()
        log(actor, "user.created", user.username)
        if new.admin:
            create_grant(actor, parse(NewGrant, {"user": user.username, "path": ROOT, "level": "admin"}))
    return {"username": user.username, "admin": new.admin}


def named(username: str) -> User:
    if (user := User.objects.filter(username__iexact=username, is_service=False).first()) is None:
        raise NotFound("There is no such person.")
    return user


def check_name_is_free(username: str) -> None:
    if username.lower() == OPERATOR.name or User.objects.filter(username__iexact=username).exists():
        raise Conflict(f"The name '{username}' is taken.", code="name_taken", field="username")


def set_password(user: User, password: str) -> None:
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages), code="weak_password", field="password") from None
    user.set_password(password)
