"""`/mcp` as an ASGI application: it checks the host, the origin and the token before the protocol sees anything."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from concurrent.futures import Executor
from http import HTTPStatus
from threading import Lock
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from pydantic_core import from_json, to_json

from estratos.accounts import bearers
from estratos.core.errors import EstratosError, Forbidden, Incomplete, TooLarge
from estratos.database import stamps
from estratos.database.failures import as_refusal
from estratos.database.stamps import Stamps
from estratos.mcp import calls
from estratos.mcp.tools import Caller
from memories.bundles import resolver

if TYPE_CHECKING:
    from estratos.mcp.protocol import Protocol

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

PATH = "/mcp"
# Room for the longest content with every character escaped.
MESSAGE_BYTES = 4 * 1024 * 1024
ARRIVAL_SECONDS = 60


class Endpoint:
    """Serves `/mcp` and leaves the rest to `others`. Both use `threads`, and so the same database connections."""

    def __init__(self, others: Callable[[Any, Any, Any], Awaitable[None]], threads: Executor) -> None:
        self._others, self._threads = others, threads
        self._loaded: Protocol | None = None
        self._loading = Lock()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope.get("path") not in (PATH, f"{PATH}/"):
            return await self._others(scope, receive, send)
        headers = _headers(scope)
        site = settings.CONFIG.public_url or f"{scope['scheme']}://{headers.get('host', '').lower()}"
        try:
            _check_names(headers)
            body = await _read(receive)
            work = (self._admit, site, headers, body if scope["method"] == "POST" else b"")
            caller, answer = await asyncio.get_running_loop().run_in_executor(self._threads, calls.on_database, *work)
        except Exception as exception:
            return await _refuse(send, as_refusal(exception), site)
        if answer:
            return await _respond(send, HTTPStatus.OK, "application/json", answer)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._protocol().serve(caller, scope, receive_again, send)

    def _admit(self, site: str, headers: Mapping[str, str], body: bytes) -> tuple[Caller, bytes | None]:
        secret = bearers.secret_in(headers.get("authorization", ""))
        try:
            message = from_json(body)
        except ValueError:
            message = None
        seen = _read_stamps(message)
        caller = Caller(bearers.authenticate(secret, "mcp", seen, site), seen, site)
        answer = self._protocol().answer_directly(caller, headers, message)
        return caller, to_json(answer) if answer else None

    def _protocol(self) -> "Protocol":
        with self._loading:
            if self._loaded is None:
                from estratos.mcp.protocol import Protocol

                self._loaded = Protocol(self._threads)
            return self._loaded


def _headers(scope: Message) -> dict[str, str]:
    """A repeated header is joined, so that neither of its values can pass for the only one."""
    found: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin1"), raw_value.decode("latin1")
        found[name] = f"{found[name]}, {value}" if name in found else value
    return found


def _read_stamps(message: Any) -> Stamps:
    match message:
        case {"params": {"name": "retrieve", "arguments": {"path": str(path)}}}:
            return resolver.read_stamps(path)
    return stamps.read()


def _check_names(headers: Mapping[str, str]) -> None:
    """A web page on some other site must not reach a server that listens on this machine alone."""
    if not _is_ours(headers.get("host", "")):
        raise Forbidden("This server does not go by that host name.", hint="An admin can set ESTRATOS_PUBLIC_URL.")
    if "origin" in headers and not _is_ours(headers["origin"].partition("://")[2]):
        raise Forbidden("Pages of that origin may not call this server.")


def _is_ours(authority: str) -> bool:
    domain, _ = split_domain_port(authority)
    return bool(domain) and validate_host(domain, settings.ALLOWED_HOSTS)


async def _read(receive: Receive) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(ARRIVAL_SECONDS):
            while (piece := await receive())["type"] == "http.request":
                body += piece.get("body", b"")
                if len(body) > MESSAGE_BYTES:
                    raise TooLarge(f"A message can be at most {MESSAGE_BYTES // 1024**2} MB.")
                if not piece.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        pass
    raise Incomplete()


async def _refuse(send: Send, error: EstratosError, site: str) -> None:
    headers = {}
    if error.status == HTTPStatus.UNAUTHORIZED:
        headers["www-authenticate"] = f'Bearer resource_metadata="{site}/.well-known/oauth-protected-resource{PATH}"'
    if "retry_after" in error.extra:
        headers["retry-after"] = str(error.extra["retry_after"])
    await _respond(send, error.status, "application/problem+json", to_json(error.as_problem()), headers)


async def _respond(
    send: Send, status: int, content_type: str, body: bytes, headers: Mapping[str, str] | None = None
) -> None:
    named = {"content-type": content_type, "content-length": str(len(body)), **(headers or {})}
    encoded = [(name.encode(), value.encode()) for name, value in named.items()]
    await send({"type": "http.response.start", "status": int(status), "headers": encoded})
    await send({"type": "http.response.body", "body": body})
