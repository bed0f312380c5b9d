"""Limits on guessing passwords.

django-axes records each failure, and blocks a name at one address. The wider limits here would let a stranger lock
someone out, so they spare a browser that has signed in under that name before.
"""

from datetime import timedelta
from typing import Any

from axes.attempts import get_cool_off_threshold
from axes.helpers import get_client_ip_address
from axes.models import AccessAttempt
from django.conf import settings
from django.db.models import Q, Sum
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare, salted_hmac

FAILURES_FOR_A_NAME = 20
FAILURES_FROM_AN_ADDRESS = 100

_COOKIE = "known_browser"
_KNOWN_FOR = timedelta(days=365)


def counted_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    return _folded(str((credentials or {}).get("username", "")))


def is_held_back(request: HttpRequest, username: str) -> bool:
    """An attempt that is held back is not recorded, and so does not lengthen the wait."""
    if constant_time_compare(request.COOKIES.get(_COOKIE, ""), _mark(username)):
        return False
    failures = AccessAttempt.objects.filter(attempt_time__gte=get_cool_off_threshold()).aggregate(
        name=Sum("failures_since_start", filter=Q(username=_folded(username)), default=0),
        address=Sum("failures_since_start", filter=Q(ip_address=get_client_ip_address(request)), default=0),
    )
    return bool(failures["name"] >= FAILURES_FOR_A_NAME or failures["address"] >= FAILURES_FROM_AN_ADDRESS)


def remember_browser(response: HttpResponse, username: str) -> HttpResponse:
    secure = settings.SESSION_COOKIE_SECURE
    response.set_cookie(_COOKIE, _mark(username), _KNOWN_FOR, secure=secure, httponly=True, samesite="Lax")
    return response


def _mark(username: str) -> str:
    return salted_hmac(_COOKIE, _folded(username), algorithm="sha256").hexdigest()


def _folded(username: str) -> str:
    """Names are matched in any letter case, so all their spellings share one count of failures."""
    return username.upper().lower()
