"""The other ways of proving who you are: the firm's identity provider, and codes from an authenticator app."""

from collections.abc import Mapping
from typing import Any

from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from allauth.socialaccount.models import SocialAccount
from django.conf import settings

from estratos.accounts.actors import Actor, signed_in
from estratos.accounts.models import User
from estratos.core.config import GOOGLE
from estratos.core.errors import Conflict, Forbidden
from estratos.database import locks
from hierarchy import people
from hierarchy.access import require_admin
from hierarchy.activity import log

_ASK = "Ask an admin of Estratos."


def person_for(claims: Mapping[str, Any]) -> User:
    """The account of someone whom the provider has vouched for. A new one may do nothing until it is granted something.

    An address finds an account only the first time. From then on the provider's own id does, since addresses change
    hands.
    """
    identity = {"provider": settings.CONFIG.sign_on.issuer, "uid": str(claims["sub"])}
    if (link := SocialAccount.objects.filter(**identity).first()) is None:
        with locks.restructuring():
            link = SocialAccount.objects.filter(**identity).first() or _link(identity, _verified_address(claims))
    user: User = link.user
    if not user.is_active:
        raise Forbidden("Your account has been deactivated.", code="deactivated", hint=_ASK)
    return user


def has_second_step(user: User) -> bool:
    return bool(Authenticator.objects.filter(user=user, type=Authenticator.Type.TOTP).exists())


def turn_on_second_step(actor: Actor, secret: str) -> list[str]:
    """Returns the recovery codes. The caller has checked a code made from `secret`."""
    with locks.restructuring():
        if has_second_step(user := _own_account(actor)):
            raise Conflict("Two-step sign-in is already on.")
        TOTP.activate(user, secret)
        log(actor, "user.two_step_on", user.username)
        return list(RecoveryCodes.activate(user).get_unused_codes())


def turn_off_second_step(actor: Actor) -> None:
    """The caller has checked a code."""
    with locks.restructuring():
        Authenticator.objects.filter(user=(user := _own_account(actor))).delete()
        log(actor, "user.two_step_off", user.username)


def reset(actor: Actor, username: str) -> None:
    """For a lost phone, or an account that was made anew at the provider: forget both."""
    with locks.restructuring():
        require_admin(actor, "Resetting how a person signs in")
        user = people.named(username)
        Authenticator.objects.filter(user=user).delete()
        SocialAccount.objects.filter(user=user).delete()
        log(actor, "user.sign_in_reset", user.username)


def _own_account(actor: Actor) -> User:
    if actor.kind != "person" or actor.user_id is None:
        raise Forbidden("Only a signed-in person can change how they sign in.")
    return User.objects.get(pk=actor.user_id)


def _verified_address(claims: Mapping[str, Any]) -> str:
    address = User.normalize_username(str(claims.get("email") or "")).lower()
    # Microsoft Entra has a claim of its own for this.
    verified = any(claims.get(name) in (True, "true") for name in ("email_verified", "xms_edov"))
    # A private Google account can be opened on a firm's address, and outlives the job. It lacks `hd`.
    private = settings.CONFIG.sign_on.issuer == GOOGLE and not (claims.get("hd") or address.endswith("@gmail.com"))
    if "@" not in address or len(address) > 150 or not verified or private:
        raise Forbidden("Your sign-in provider did not vouch for your e-mail address.", code="unverified", hint=_ASK)
    return address


def _link(identity: dict[str, str], address: str) -> SocialAccount:
    user = User.objects.filter(username__iexact=address).first()
    if user is None:
        if address.rpartition("@")[2] not in settings.CONFIG.sign_on.domains:
            raise Forbidden(f"{address} has not been invited.", code="not_invited", hint=_ASK)
        user = User.objects.create_user(address)
        log(signed_in(user), "user.created", user.username)
    elif (
        user.is_service
        # Names are matched in upper case, where an address at another domain, spelt with a dotless i, is the same.
        or user.username.lower() != address
        or SocialAccount.objects.filter(user=user, provider=identity["provider"]).exists()
    ):
        raise Forbidden(f"The account {address} belongs to another sign-in.", code="name_taken", hint=_ASK)
    log(signed_in(user), "user.linked", user.username)
    return SocialAccount.objects.create(user=user, **identity)
