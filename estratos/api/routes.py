"""How a view's methods get their input and give their answer.

A handler names what it needs: `actor`, the parts of its URL, and `query` or `body` annotated with an operation's input
shape, or `request` if its body is a file. Its return annotation is the answer. The OpenAPI document is drawn from the
same annotations.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast, get_type_hints

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from pydantic_core import from_json, to_json
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.request import Request
from rest_framework.views import APIView

from estratos.accounts import bearers
from estratos.accounts.actors import Actor
from estratos.core import limits
from estratos.core.errors import Invalid, TooLarge
from estratos.core.shapes import Shape, bounded_json, parse
from estratos.database import stamps
from estratos.database.paging import PageQuery
from estratos.database.stamps import Stamps
from memories import retries

JSON = "application/json"
MARKDOWN = "text/markdown; charset=utf-8"
# Parameters that may be repeated, as in `tags=a&tags=b`.
_LISTS = frozenset({"tags", "type"})

Handler = TypeVar("Handler", bound=Callable[..., Any])


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Actor]:
        secret = bearers.secret_in(request.META.get("HTTP_AUTHORIZATION", ""))
        view = request.parser_context["view"]
        view.seen = view.read_stamps()
        return None, bearers.authenticate(secret, "api", view.seen)


class NoNegotiation(BaseContentNegotiation):
    """`format` is an ordinary parameter of the routes that have more than JSON."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> tuple[Any, str]:
        return None, JSON


class ApiView(APIView):
    authentication_classes = [BearerAuthentication]
    content_negotiation_class = NoNegotiation
    http_method_names = ["get", "head", "post", "patch", "delete"]
    # The stamps that were read to check the token.
    seen: Stamps

    def read_stamps(self) -> Stamps:
        return stamps.read()

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            return super().dispatch(request, *args, **kwargs)
        finally:
            # A view and its request refer to each other, which would keep hundreds of bodies until a collection.
            self.__dict__.clear()


@dataclass(frozen=True)
class Route:
    query: type[Shape]
    body: type[Shape] | None
    answer: Any
    status: int
    retriable: bool
    markdown: bool
    etag: bool
    takes_file: bool
    downloads: tuple[str, ...]


def route(
    *,
    status: int = 200,
    retriable: bool = False,
    answer: Any = None,
    markdown: bool = False,
    etag: bool = False,
    downloads: tuple[str, ...] = (),
) -> Callable[[Handler], Handler]:
    """`retriable` honours an Idempotency-Key. The others describe a handler that makes its own response."""

    def decorate(handler: Handler) -> Handler:
        hints = get_type_hints(handler)
        spec = Route(
            hints.get("query", Shape),
            hints.get("body"),
            answer or hints["return"],
            status,
            retriable,
            markdown,
            etag,
            "request" in hints,
            downloads,
        )
        no_query = None if any(field.is_required() for field in spec.query.model_fields.values()) else spec.query()

        @wraps(handler)
        def handle(view: ApiView, drf_request: Request, **arguments: Any) -> HttpResponseBase:
            request, actor, raw = drf_request._request, cast(Actor, drf_request.auth), b""
            query = (
                no_query if no_query and not request.META.get("QUERY_STRING") else parse(spec.query, _query(request))
            )
            if "query" in hints:
                arguments["query"] = query
            if spec.takes_file:
                arguments["request"] = request
            if spec.body:
                raw = _read_body(request)
                arguments["body"] = parse(spec.body, _json(raw))
            if retriable and (key := request.META.get("HTTP_IDEMPOTENCY_KEY")) is not None:
                sent = f"{request.method} {request.path} {json.dumps(_json(raw), sort_keys=True)}".encode()
                result = retries.once(actor, key, sent, lambda: handler(view, actor, **arguments))
            else:
                result = handler(view, actor, **arguments)
            return _respond(request, result, status, paged=isinstance(query, PageQuery))

        handle.route = spec  # type: ignore[attr-defined]
        return cast(Handler, handle)

    return decorate


def response(content: bytes, content_type: str = JSON, status: int = 200) -> HttpResponse:
    answer = HttpResponse(content, content_type=content_type, status=status)
    answer.headers["Content-Length"] = len(content)
    answer.headers["X-Content-Type-Options"] = "nosniff"
    return answer


def _respond(request: HttpRequest, result: Any, status: int, *, paged: bool) -> HttpResponseBase:
    if isinstance(result, HttpResponseBase):
        return result
    if result is None:
        return HttpResponse(status=204)
    if paged and result["next"]:
        following = request.GET.copy()
        following["cursor"] = result["next"]
        result["next"] = request.build_absolute_uri(f"?{following.urlencode()}")
    return response(to_json(result), status=200 if result.get("created") is False else status)


def _query(request: HttpRequest) -> dict[str, object]:
    given: dict[str, object] = {}
    for name, values in request.GET.lists():
        if not all((value.replace(",", "") if name in _LISTS else value).strip() for value in values):
            # An unset variable in a script must not turn a filter off.
            raise Invalid("This parameter is empty.", field=name, hint="Give it a value or leave it out.")
        if len(values) > 1 and name not in _LISTS:
            raise Invalid("This parameter is given more than once.", field=name)
        given[name] = values if len(values) > 1 else values[0]
    return given


def _read_body(request: HttpRequest) -> bytes:
    if int(request.META.get("CONTENT_LENGTH") or 0) > limits.REQUEST_BYTES:
        raise TooLarge(f"A request can be at most {limits.REQUEST_BYTES // 1024**2} MB.")
    return bounded_json(request.read())


def _json(raw: bytes) -> object:
    try:
        return from_json(raw or b"{}", allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise Invalid(f"The body is not valid JSON: {error}.", code="invalid_json") from None
