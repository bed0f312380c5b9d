"""Django's WSGI handler as an ASGI application.

a2wsgi crosses between the event loop and a thread for every message, which takes longer than a cached bundle does.
Here an ordinary request crosses once each way, and only large uploads and streamed answers go piece by piece.
It also bounds how long a stalled caller holds a thread, and lets Django see a chunked body.
"""

import asyncio
import contextvars
import tempfile
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from a2wsgi.wsgi import Body, WSGIMiddleware, build_environ
from pydantic_core import to_json

from estratos.core import limits
from estratos.core.errors import EstratosError, Incomplete, TooLarge

Message = dict[str, Any]

SMALL_BYTES = 1024 * 1024
STALL_SECONDS = 30
# Longer, since a slow reader takes a whole socket buffer before the next piece can go.
UNREAD_SECONDS = 120


class Bridge(WSGIMiddleware):
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await super().__call__(scope, receive, send)
        loop = asyncio.get_running_loop()
        receive = partial(_next_piece, receive)
        environ: Any = build_environ(scope, Body(loop, receive))

        async def answer() -> None:
            def send_now(message: Message) -> None:
                asyncio.run_coroutine_threadsafe(asyncio.wait_for(send(message), UNREAD_SECONDS), loop).result()

            work = partial(contextvars.copy_context().run, self._respond, environ, send_now)
            for message in await loop.run_in_executor(self.executor, work):
                await send(message)

        # Django takes a chunked body for an empty one, so that kind is measured first, whatever its size.
        if not ("HTTP_TRANSFER_ENCODING" in environ or 0 < int(environ.get("CONTENT_LENGTH", 0)) <= SMALL_BYTES):
            return await answer()
        with tempfile.SpooledTemporaryFile(SMALL_BYTES) as body:
            more = True
            while more:
                try:
                    piece = await receive()
                except OSError:
                    return await _refuse(send, Incomplete())
                body.write(piece.get("body", b""))
                more = piece.get("more_body", False)
                if body.tell() > limits.REQUEST_BYTES:
                    detail = f"A request with no Content-Length may have at most {limits.REQUEST_BYTES:,} bytes."
                    return await _refuse(send, TooLarge(detail))
            environ.update({"wsgi.input": body, "CONTENT_LENGTH": str(body.tell())})
            body.seek(0)
            return await answer()

    def _respond(self, environ: Any, send_now: Callable[[Message], None]) -> list[Message]:
        """Runs on a thread of the pool. Returns the messages that are still to be sent."""
        start: Message = {"type": "http.response.start"}

        def start_response(status: str, headers: list[tuple[str, str]], _: object = None) -> Any:
            start["status"] = int(status[:3])
            start["headers"] = [(name.lower().encode(), value.strip().encode("latin1")) for name, value in headers]

        response: Any = self.app(environ, start_response)
        try:
            if not response.streaming:
                content = response.content
                if "Content-Length" not in response and response.status_code not in (204, 304):
                    start["headers"].append((b"content-length", b"%d" % len(content)))
                return [start, {"type": "http.response.body", "body": content}]
            response.block_size = SMALL_BYTES // 4  # Django reads files 4 KB at a time.
            send_now(start)
            for piece in response:
                try:
                    send_now({"type": "http.response.body", "body": piece, "more_body": True})
                except TimeoutError:
                    # It holds this thread, and an export holds a snapshot. The server breaks off an unended answer.
                    return []
            return [{"type": "http.response.body"}]
        finally:
            response.close()


async def _next_piece(receive: Callable[[], Awaitable[Message]]) -> Message:
    """A caller who stalls must not hold a thread for ever, and a body cut short must not pass for a whole one."""
    async with asyncio.timeout(STALL_SECONDS):
        piece = await receive()
    if piece["type"] == "http.disconnect":
        raise ConnectionResetError("The caller left in the middle of the request.")
    return piece


async def _refuse(send: Callable[[Message], Awaitable[None]], error: EstratosError) -> None:
    headers = [(b"content-type", b"application/problem+json"), (b"connection", b"close")]
    await send({"type": "http.response.start", "status": error.status, "headers": headers})
    await send({"type": "http.response.body", "body": to_json(error.as_problem())})
