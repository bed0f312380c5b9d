"""What MCP and the command line add to the same work over REST."""

import json
import random
import subprocess
import sys
from collections.abc import Callable
from urllib.parse import urlencode

from benchmarks import firm
from benchmarks.callers import COMMAND, NEW, OLD, compile_command, mcp_tool
from benchmarks.harness import Bench
from benchmarks.timing import Http, Rival, race, report, target
from tests.servers import Server

TURNS = 600
COMMAND_TURNS = 40

Arguments = dict[str, str]


def run(bench: Bench) -> None:
    server, rng, writer = bench.large, random.Random(6), firm.Writer(6)
    token = server.token("write")
    rest = Http(server.url, token)
    paths = rng.choices([firm.folders_of(number)[-1] for number in range(100)], k=TURNS)
    queries = [writer.words(3) for _ in range(TURNS)]

    def compare(tool: str, route: Callable[[int], str], arguments: Callable[[int], Arguments]) -> None:
        callers = {revision: mcp_tool(server, token, tool, revision) for revision in (OLD, NEW)}
        rivals = {
            f"{tool} over REST": Rival(lambda turn: rest.send("GET", route(turn))),
            f"{tool} over MCP {OLD}": Rival(lambda turn: callers[OLD](arguments(turn))),
            f"{tool} over MCP {NEW}": Rival(lambda turn: callers[NEW](arguments(turn))),
        }
        # Otherwise whichever went first would fill the caches for the others.
        for turn in range(TURNS):
            rest.send("GET", route(turn))
        (_, base), *over_mcp = race(rivals, TURNS).items()
        for name, times in over_mcp:
            target(f"{name}, less REST", times.median - base.median, " ms", most=1)

    compare(
        "retrieve",
        lambda turn: f"/api/v1/bundles/{paths[turn]}?format=markdown&max_tokens=10000",
        lambda turn: {"path": paths[turn]},
    )
    compare(
        "search",
        lambda turn: f"/api/v1/search?{urlencode({'q': queries[turn]})}",
        lambda turn: {"query": queries[turn]},
    )
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    listed = Http(server.url, token, {"Accept": "application/json"}).send("POST", "/mcp", listing)
    target("tools/list", len(listed.decode()), " characters", most=10_000)
    described = json.loads(mcp_tool(server, token, "describe_hierarchy", OLD)({}))["result"]["content"][0]["text"]
    report("describe_hierarchy", f"{len(described):,}", "characters")
    _time_the_command(server, token, paths)


def _time_the_command(server: Server, token: str, paths: list[str]) -> None:
    configured = server.env | {"ESTRATOS_URL": server.url, "ESTRATOS_TOKEN": token}
    compile_command()

    def start(*arguments: str, env: dict[str, str] = configured) -> None:
        subprocess.run(arguments, env=env, stdout=subprocess.DEVNULL, check=True)

    rivals = {
        "python -c pass": Rival(lambda _: start(sys.executable, "-c", "pass")),
        "estratos bundle": Rival(lambda turn: start(COMMAND, "bundle", paths[turn])),
        "estratos bundle, with no set-up": Rival(lambda turn: start(COMMAND, "bundle", paths[turn], env=server.env)),
    }
    (_, python), *ours = race(rivals, COMMAND_TURNS).items()
    for name, times in ours:
        target(name, times.median, " ms", most=round(4 * python.median + 100))
