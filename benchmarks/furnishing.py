"""What years of use leave in a firm besides its memories, so that no page is timed empty.

Every firm gets the same among its first ten clients, enough to fill a page of each list. The rest grows with its size.
"""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import psycopg

from benchmarks import firm
from benchmarks.callers import Caller
from benchmarks.planting import Planter
from benchmarks.timing import Http
from estratos.core.home import Home
from tests.servers import Server, wait_for

FIRST_CLIENTS = 10
CALLBACK = "https://assistant.example/back"

_PAGE = 50
_OLDER_RECEIPTS = """
    INSERT INTO memories_receipt (actor, actor_kind, actor_id, token_id, via, at, folder_id, path, parameters, digest,
                                  selection)
    SELECT actor, actor_kind, actor_id, token_id, via, at - back * interval '1 hour', folder_id, path, parameters,
           digest, selection
    FROM generate_series(%s / (SELECT count(*) FROM memories_receipt), 1, -1) back, memories_receipt"""


class Furnished(NamedTuple):
    callers: dict[str, Caller]
    # The clients from this one on are behind walls, or have archived folders.
    open_clients: int
    given: dict[str, Any]


def furnish(server: Server, size: firm.Size) -> Furnished:
    began, writer, admin = datetime.now(UTC), firm.Writer(None), Caller.first_admin(server)
    first = [firm.client(number) for number in range(FIRST_CLIENTS)]
    callers = {
        "an admin": admin,
        "a firm-wide writer": admin.colleague("wide", "write", ["root"]),
        "a writer for ten clients": admin.colleague("narrow", "write", first),
        "a stranger": Caller(server),
    }
    open_clients = size.clients - size.clients // 100 - 1

    def jobs(common: int, one_in: int) -> list[str]:
        numbers = [number % FIRST_CLIENTS for number in range(common)]
        numbers += writer.rng.sample(range(open_clients), open_clients // one_in)
        return [firm.folders_of(number)[-1] for number in numbers]

    def agent(name: str, level: str) -> tuple[int, Http]:
        issued = admin.post("/tokens", name=name, level=level)
        return issued["id"], Http(server.url, issued["token"])

    Planter(admin.rest, FIRST_CLIENTS).plant(10)
    if each := open_clients // 50:
        Planter(admin.rest, open_clients).plant(each)

    group = admin.submit("/admin/groups", name="staff").find(r"/admin/groups/(\d+)")
    for number, path in enumerate(jobs(_PAGE, 20)):
        person = admin.invite(colleague := f"person-{number}", "write", path).find(r"/admin/people/(\d+)")
        admin.post("/tokens", name=f"agent-{number}", path=path)
        if number < 20:
            admin.submit(f"/admin/groups/{group}", do="add", user=colleague)
    admin.post("/grants", group="staff", path=first[0], level="read")

    _, proposer = agent("proposer", "propose")
    proposed = [proposer.post("/api/v1/memories", writer.memory(path=path))["proposal"] for path in jobs(80, 8)]
    admin.post("/proposals/decide", proposals=proposed[:25], decision="reject", reason="Not so.")

    token, worker = agent("worker", "write")
    held = [admin.get(f"/memories?path={path}&limit=1")["results"][0]["id"] for path in jobs(FIRST_CLIENTS, 40)]
    for id in held:
        admin.submit(f"/memories/{id}/attachments", files=writer.text().encode())
        admin.post(f"/memories/{id}/verify", evidence=writer.words(5))
    for id in held[:FIRST_CLIENTS] + held[:1] * 10:
        worker.send("PATCH", f"/api/v1/memories/{id}", {"content": writer.text()})
    for path in jobs(_PAGE, 20):
        admin.post(f"/memories/{admin.post('/memories', **writer.memory(path=path))['id']}/archive")

    for number in range(open_clients, size.clients):
        admin.patch(f"/folders/{firm.folders_of(number)[-1]}", archived=True)
        admin.patch(f"/folders/{firm.client(number)}", restricted=True)

    readers = [caller.rest for caller in callers.values() if caller.token]
    read = [(reader, path) for reader in readers for path in jobs(_PAGE, size.clients)]
    read += [(worker, path) for path in jobs(0, 4)]
    for reader, path in read:
        reader.send("GET", f"/api/v1/bundles/{path}")
    with psycopg.connect(Home(server.home).read("database-url"), autocommit=True) as database:
        wait_for(lambda: database.execute("SELECT FROM memories_receipt").rowcount >= len(read))
        database.execute(_OLDER_RECEIPTS, [size.memories])

    [file] = admin.get(f"/memories/{held[0]}/attachments")["results"]
    assistant = admin.rest.post("/oauth/register", {"client_name": "An assistant", "redirect_uris": [CALLBACK]})
    given = {
        "began": began.isoformat(),
        "veteran": held[0],
        "attachment": file["id"],
        "token": token,
        "proposer": proposer,
        "person": person,
        "colleague": colleague,
        "group": group,
        "assistant": assistant["client_id"],
        "challenge": "c" * 43,
    }
    return Furnished(callers, open_clients, given)
