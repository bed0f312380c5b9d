"""What the `$names` in a table's lines stand for. Whatever a call would use up, its draw makes first."""

import json
import secrets
from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from benchmarks import firm
from benchmarks.callers import ADMIN, PASSWORD, Caller
from benchmarks.timing import Http

_SOME = 20


@dataclass
class Draw:
    """The inputs of one call. `admin` makes what is needed, among the first `clients` clients."""

    caller: Caller
    admin: Caller
    clients: int
    scratch: Path
    # Values that are the same for every call. They take the place of properties of the same name.
    given: dict[str, Any]

    writer = firm.Writer(None)
    rng = writer.rng
    username, password = ADMIN, PASSWORD

    def __post_init__(self) -> None:
        number = self.rng.randrange(self.clients)
        self.number, self.client = f"{number:04}", firm.client(number)
        self.job = self.rng.choice(firm.folders_of(number)[-2:])
        self.other_client = firm.client((number + self.rng.randrange(1, self.clients)) % self.clients)
        self.tag, self.name = f"topic-{self.rng.randrange(200)}", f"n{secrets.token_hex(5)}"
        self.words, self.text = self.writer.words(3), self.writer.text()
        self.now = datetime.now(UTC).isoformat()
        self.__dict__ |= self.given

    def _any(self, route: str) -> Any:
        return self.rng.choice(self.caller.get(route)["results"])

    def _written(self, **fields: Any) -> str:
        return str(self.admin.post("/memories", **self.writer.memory(path=self.job) | fields)["id"])

    # Things that are there already.

    @cached_property
    def memory(self) -> str:
        return str(self._any(f"/memories?path={self.client}&order=importance&limit=10")["id"])

    @cached_property
    def proposal(self) -> str:
        return str(self._any(f"/proposals?limit={_SOME}")["id"])

    @cached_property
    def receipt(self) -> str:
        return str(self._any(f"/receipts?limit={_SOME}")["id"])

    @cached_property
    def read_job(self) -> str:
        """A folder whose bundle is in the server's cache, as all soon are in a small firm."""
        self.caller.get(f"/bundles/{self.job}")
        return self.job

    @cached_property
    def changed_job(self) -> str:
        """The same, but then one of its client's memories changed."""
        held = self.caller.get(f"/bundles/{self.job}")["sections"][-1]["memories"][0]
        self.admin.patch(f"/memories/{held['id']}", source=self.name)
        return self.job

    @cached_property
    def fix(self) -> Any:
        self._written(valid_until="2020-01-01")
        return self._any(f"/audit?path={self.job}&kind=expired")["fixes"][0]["fix"]

    @cached_property
    def fix_json(self) -> str:
        return json.dumps(self.fix)

    # Things that are made for the call.

    @cached_property
    def spare(self) -> str:
        return self._written()

    @cached_property
    def successor(self) -> str:
        return self._written()

    @cached_property
    def edited(self) -> str:
        self.admin.patch(f"/memories/{self.spare}", content=self.text)
        return self.spare

    @cached_property
    def archived(self) -> str:
        self.admin.post(f"/memories/{self.spare}/archive")
        return self.spare

    @cached_property
    def rule(self) -> str:
        return self._written(path=self.client)

    @cached_property
    def exception(self) -> str:
        return self._written(overrides=self.rule)

    @cached_property
    def spare_file(self) -> str:
        self.admin.submit(f"/memories/{self.spare}/attachments", files=self.text.encode())
        return str(self.admin.get(f"/memories/{self.spare}/attachments")["results"][0]["id"])

    @cached_property
    def spare_proposal(self) -> str:
        proposer: Http = self.given["proposer"]
        return str(proposer.post("/api/v1/memories", self.writer.memory(path=self.job))["proposal"])

    @cached_property
    def spare_folder(self) -> str:
        return str(self.admin.post("/folders", path=f"{self.client}.{self.name}")["path"])

    @cached_property
    def archived_folder(self) -> str:
        return str(self.admin.patch(f"/folders/{self.spare_folder}", archived=True)["path"])

    @cached_property
    def filled_folder(self) -> str:
        self.admin.post("/memories/batch", memories=[self.writer.memory(path=self.spare_folder) for _ in range(3)])
        return self.spare_folder

    @cached_property
    def free_layer(self) -> str:
        """A name for a fifth layer, with the last call's taken away."""
        for layer in self.admin.get("/layers")["results"][4:]:
            self.admin.rest.send("DELETE", f"/api/v1/layers/{layer['slug']}")
        return self.name

    @cached_property
    def spare_layer(self) -> str:
        return str(self.admin.post("/layers", slug=self.free_layer)["slug"])

    @cached_property
    def spare_type(self) -> str:
        return str(self.admin.post("/types", name=self.name)["name"])

    @cached_property
    def spare_tag(self) -> str:
        self._written(tags=[self.name])
        return self.name

    @cached_property
    def _issued(self) -> Any:
        return self.admin.post("/tokens", name=self.name, path=self.client)

    @cached_property
    def spare_token(self) -> str:
        return str(self._issued["id"])

    @cached_property
    def used_token(self) -> str:
        Http(self.admin.server.url, self._issued["token"]).post("/api/v1/memories", self.writer.memory(path=self.job))
        return self.spare_token

    @cached_property
    def undo_preview(self) -> str:
        return str(self.admin.get(f"/tokens/{self.used_token}/undo?since=2020-01-01")["preview"])

    @cached_property
    def spare_grant(self) -> str:
        return str(self.admin.post("/grants", user=self.given["colleague"], path=self.job, level="read")["id"])

    @cached_property
    def spare_group(self) -> str:
        return self.admin.submit("/admin/groups", name=self.name).find(r"/admin/groups/(\d+)")

    @cached_property
    def spare_person(self) -> str:
        return self.admin.invite(self.name, "read", self.client).find(r"/admin/people/(\d+)")

    @cached_property
    def former_person(self) -> str:
        self.admin.submit(f"/admin/people/{self.spare_person}/deactivate")
        return self.spare_person

    @cached_property
    def invitation(self) -> str:
        return self.admin.invite(self.name, "read", self.client).find(r"/join/([\w.:-]+)")

    @cached_property
    def upload(self) -> str:
        return self.caller.submit("/import", files=self.text.encode(), path=self.job).find(r"/import/([\w-]+)")

    @cached_property
    def previewed_upload(self) -> str:
        self.caller.submit(f"/import/{self.upload}/advance")
        return self.upload

    # Inputs.

    @cached_property
    def other_home(self) -> str:
        """Whichever of the given `homes` the job is not in."""
        path = self.admin.get(f"/folders/{self.job}")["path"]
        return str(next(home for home in self.given["homes"] if not path.startswith(f"{home}.")))

    @cached_property
    def batch(self) -> list[dict[str, Any]]:
        return [self.writer.memory(path=self.job) for _ in range(_SOME)]

    @cached_property
    def documents(self) -> list[dict[str, Any]]:
        texts = {f"{self.name}-{number}.md": self.writer.text().encode() for number in range(5)}
        return [
            {"name": name, "size": len(text), "sha256": sha256(text).hexdigest(), "data": b64encode(text).decode()}
            for name, text in texts.items()
        ]

    @cached_property
    def new_file(self) -> Path:
        return self.scratch / f"{self.name}.md"

    @cached_property
    def file(self) -> Path:
        self.new_file.write_text(self.text)
        return self.new_file
