"""Signing in and out."""

import time
from http import HTTPStatus

from django.contrib import auth
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.shortcuts import render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from estratos.accounts.models import User
from estratos.core.errors import RateLimited, Unauthenticated
from estratos.core.shapes import Name, Shape
from estratos.dashboard import guessing
from estratos.dashboard.forms import Form, is_fragment
from hierarchy.people import Password
from hierarchy.setup import setup_link_code
from hierarchy.sign_on import has_second_step

_WAITING = "second_step"
_WAITING_SECONDS = 10 * 60


class Credentials(Shape):
    username: Name
    password: Password


@never_cache
def sign_in(request: HttpRequest) -> HttpResponse:
    form = Form(request, {"next": request.GET.get("next", "/")})
    if form.sent:
        with form.attempt():
            user = _check(request, form.parse(Credentials, "username", "password"))
            return admit(request, user, form.values["next"], form.values.get("held", ""))
    return form.render("signin/sign_in.html", not_set_up=setup_link_code() is not None)


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return HttpResponseRedirect("/login")


def admit(request: HttpRequest, user: User, to: str, held: str = "") -> HttpResponse:
    """Sign in someone who has proved who they are, after their second step if they have one."""
    if not has_second_step(user):
        return _begin(request, user, to, held)
    request.session.cycle_key()
    request.session[_WAITING] = [user.pk, user.get_session_auth_hash(), time.time() + _WAITING_SECONDS, to, held]
    return HttpResponseRedirect("/login/code")


def waiting(request: HttpRequest) -> User | None:
    """Who is at the second step. A new password or a deactivation ends the wait."""
    id, signature, until, _, _ = request.session.get(_WAITING, [0, "", 0, "", ""])
    user = User.objects.filter(pk=id, is_active=True).first() if time.time() < until else None
    return user if user and user.get_session_auth_hash() == signature else None


def let_in(request: HttpRequest, user: User) -> HttpResponse:
    *_, to, held = request.session.pop(_WAITING)
    return _begin(request, user, to, held)


def interrupt(request: HttpRequest) -> HttpResponse:
    """Ask for a sign-in. A form that was being sent is held in the sign-in page, so that none of it is lost."""
    if is_fragment(request):
        return render(request, "signin/ended.html", status=HTTPStatus.UNAUTHORIZED)
    if request.method != "POST":
        return redirect_to_login(request.get_full_path())
    held = request.POST.copy()
    for name in [name for name in held if "password" in name or name == "csrfmiddlewaretoken"]:
        del held[name]
    form = Form(request, {"next": request.get_full_path(), "held": f"&{held.urlencode()}"}, sent=False)
    form.error = Unauthenticated("Your sign-in has ended.", hint="Sign in again: what you typed has been kept.")
    return form.render("signin/sign_in.html")


def _check(request: HttpRequest, credentials: Credentials) -> User:
    if guessing.is_held_back(request, credentials.username):
        hint = "Wait 15 minutes, or use a browser that you have signed in with before."
        raise RateLimited("There have been too many wrong passwords.", hint=hint)
    user = auth.authenticate(request, username=credentials.username, password=credentials.password)
    if getattr(request, "axes_locked_out", False):
        raise RateLimited("There have been too many wrong passwords.", hint="Wait 15 minutes, then try again.")
    if user is None:
        raise Unauthenticated("That username and password don’t match.")
    return user


def _begin(request: HttpRequest, user: User, to: str, held: str) -> HttpResponse:
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    return guessing.remember_browser(_carry_on(request, to, held), user.username)


def _carry_on(request: HttpRequest, to: str, held: str) -> HttpResponse:
    if not (to.startswith("/") and url_has_allowed_host_and_scheme(to, None)):
        return HttpResponseRedirect("/")
    if held:
        return render(request, "signin/resume.html", {"to": to, "held": list(QueryDict(held).lists())})
    return HttpResponseRedirect(to)
