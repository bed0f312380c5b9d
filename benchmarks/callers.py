"""One person at a server, through each of its four interfaces."""

import compileall
import json
import re
import secrets
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import httpx

import estratos
from benchmarks.timing import Http
from tests.servers import Server

OLD, NEW = "2025-11-25", "2026-07-28"
COMMAND = str(Path(sys.executable).with_name("estratos"))
ADMIN, PASSWORD = "principal", secrets.token_hex(12)

_CSRF = secrets.token_hex(16)


class Answer(NamedTuple):
    location: str
    text: str
    cookies: str

    def find(self, pattern: str) -> str:
        found = re.search(pattern, " ".join(self))
        assert found, (pattern, self)
        return found[1]


class Caller:
    """Someone who is signed in, and has a token with all their access. With no session, a stranger."""

    def __init__(self, server: Server, session: str = "", level: str = "write") -> None:
        self.server = server
        self.browser = Http(server.url, "", {"Cookie": f"csrftoken={_CSRF}; {session}", "X-CSRFToken": _CSRF})
        self.token = session and self.submit("/tokens/new", name="own", level=level, path="root").find(r"(est_[\w-]+)")
        self.rest = Http(server.url, self.token)
        self.tool = cache(lambda name: mcp_tool(server, self.token, name, NEW))

    @classmethod
    def first_admin(cls, server: Server) -> Self:
        server.run("user", "create", ADMIN, "--admin", "--password-stdin", stdin=PASSWORD).check_returncode()
        return cls(server, _session(Caller(server).submit("/login", username=ADMIN, password=PASSWORD)), "admin")

    def invite(self, name: str, level: str, path: str) -> Answer:
        return self.submit("/admin/people/invite", username=name, level=level, path=path)

    def colleague(self, name: str, level: str, paths: Sequence[str]) -> "Caller":
        link = self.invite(name, level, paths[0]).find(r"(/join/[\w.:-]+)")
        for path in paths[1:]:
            self.post("/grants", user=name, level=level, path=path)
        return Caller(self.server, _session(Caller(self.server).submit(link, password=PASSWORD)), level)

    def get(self, route: str) -> Any:
        return self.rest.get(f"/api/v1{route}")

    def post(self, route: str, /, **body: object) -> Any:
        return self.rest.post(f"/api/v1{route}", body)

    def patch(self, route: str, /, **body: object) -> Any:
        return json.loads(self.rest.send("PATCH", f"/api/v1{route}", body))

    def submit(self, route: str, /, files: bytes | None = None, **fields: object) -> Answer:
        response, content = self.browser.exchange("POST", route, *form(fields, files))
        return Answer(response.getheader("Location", ""), content.decode(), response.getheader("Set-Cookie", ""))

    def run(self, arguments: Sequence[str], stdin: str = "") -> None:
        env = self.server.env | {"ESTRATOS_URL": self.server.url, "ESTRATOS_TOKEN": self.token}
        done = subprocess.run([COMMAND, *arguments], env=env, input=stdin, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"estratos {arguments[0]} said: {done.stdout[-500:]}{done.stderr[-500:]}")


def form(fields: Mapping[str, object], file: bytes | None) -> tuple[bytes, str]:
    """The body that a browser would send, and its type."""
    files = {"files": (f"{secrets.token_hex(4)}.md", file)} if file else None
    request = httpx.Request("POST", "http://localhost", data=fields, files=files)
    return request.read(), request.headers.get("Content-Type", "application/x-www-form-urlencoded")


def compile_command() -> None:
    """An installed package has its bytecode. A checkout has none if Python was told not to write any."""
    compileall.compile_dir(Path(estratos.__file__).parent, quiet=1)


def mcp_tool(server: Server, token: str, name: str, revision: str) -> Callable[[Any], bytes]:
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": revision}
    params: dict[str, object] = {"name": name}
    if revision == NEW:
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": name}
        prefix = "io.modelcontextprotocol"
        params["_meta"] = {f"{prefix}/protocolVersion": NEW, f"{prefix}/clientCapabilities": {}}
    http = Http(server.url, token, headers)

    def call(arguments: Any) -> bytes:
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {**params, "arguments": arguments}}
        answer = http.send("POST", "/mcp", message)
        assert b'"isError":false' in answer[-300:], answer
        return answer

    return call


def _session(answer: Answer) -> str:
    return answer.find(r"(sessionid=\w+)")
