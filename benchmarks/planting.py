"""Problems of every kind that the audit looks for, written into a firm."""

import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks import firm
from benchmarks.timing import Http

# Alike but for a number, and all in one folder: the worst case for a search that compares whatever looks alike.
FORM_LETTERS = 1_000
_ORDINARY = {"the", "of", "to", "and", "a", "in", "is", "for", "client", "invoice", "return", "payment", "account"}


class Planter:
    """Writes problems, and notes for each kind what a finding must name for it to count as found."""

    def __init__(self, ours: Http, clients: int) -> None:
        self.clients = range(clients)
        self.ours, self.writer = ours, firm.Writer(None)
        self.rng: random.Random = self.writer.rng
        self.expected: dict[str, list[set[str]]] = defaultdict(list)
        self.written: dict[str, str | None] = {}
        self.folders: list[str] = []

    def write(self, *memories: dict[str, Any]) -> list[str]:
        answer = self.ours.post("/api/v1/memories/batch", {"memories": memories, "create_folders": True})
        self.written |= {memory["id"]: memory["path"] for memory in answer["results"]}
        return [memory["id"] for memory in answer["results"]]

    def anywhere(self, **fields: Any) -> dict[str, Any]:
        path = self.rng.choice(firm.folders_of(self.rng.choice(self.clients)))
        return {**self.writer.memory(path=path), "type": "fact", **fields}

    def reworded(self, text: str) -> str:
        """Up to one word in ten is left out, and a sentence is added. Negations and the like stay as they are."""
        words = text.split()
        ordinary = [place for place, word in enumerate(words) if word in _ORDINARY]
        dropped = self.rng.sample(ordinary, min(len(ordinary), len(words) // 10))
        return " ".join(word for place, word in enumerate(words) if place not in dropped) + " Keep it on file."

    def plant(self, each: int) -> None:
        now, word = datetime.now(UTC), self._word()
        disagreements = [("It is 20%.", "It is 5%."), ("Due in March.", "Due in June."), ("Do send.", "Do not send.")]
        for number in range(each):
            folders = firm.folders_of(self.rng.choice(self.clients))
            one = self.anywhere(path=folders[0])
            again = {**one, "path": self.rng.choice(folders), "content": self.reworded(one["content"])}
            self.expected["duplicates"].append(set(self.write(one, again)))
            one = self.anywhere()
            both = [{**one, "content": f"{one['content']} {ending}"} for ending in disagreements[number % 3]]
            self.expected["conflicts"].append(set(self.write(*both)))
        for _ in range(each // 5):
            one, clients = self.anywhere(), self.rng.sample(self.clients, min(20, len(self.clients) // 2))
            self.expected["copies"].append(set(self.write(*({**one, "path": firm.client(n)} for n in clients))))
        singles: dict[str, list[dict[str, Any]]] = {
            "expired": [self.anywhere(valid_until=(now - timedelta(days=3)).isoformat()) for _ in range(each)],
            "expiring": [self.anywhere(valid_until=(now + timedelta(days=9)).isoformat()) for _ in range(each)],
            "unverified": [self.anywhere(occurred_at=(now - timedelta(days=500)).isoformat()) for _ in range(each)],
            "vague": [self.anywhere(title="", content=f"See the usual {word}{'!' * n}") for n in range(each)],
            "unreached_rules": [self.writer.memory(layer="services", restricted_to=f"{word}-{n}") for n in range(each)],
            "rare_types": [self.anywhere(type=f"{word}-{n}") for n in range(each // 5)],
            "lone_folders": [self.anywhere(path=f"{firm.client(n)}.{word}") for n in range(each // 5)],
        }
        for kind, memories in singles.items():
            self.expected[kind] += [{id} for id in self.write(*memories)]
        self.write(self.anywhere(tags=[word, "2019-03"]), self.anywhere(tags=[f"{word}s"]))
        self.expected["twin_tags"].append({word, f"{word}s"})
        self.expected["date_tags"].append({"2019-03"})

        [rule] = self.write(self.anywhere(path=firm.client(1)))
        self.expected["changed_rules"].append(
            set(self.write(self.anywhere(path=firm.folders_of(1)[1], overrides=rule)))
        )
        self.ours.send("PATCH", f"/api/v1/memories/{rule}", {"content": self.writer.text()})
        self.folders += [memory["path"] for memory in singles["lone_folders"]]

    def plant_letters(self) -> None:
        path, letter = f"{firm.client(2)}.{self._word()}-letters", self.writer.text()
        letters = [{"path": path, "content": f"Invoice {n}. {letter}"} for n in range(FORM_LETTERS)]
        last = self.write(*letters)[-1]
        self.expected["duplicates"].append({last, *self.write({**letters[-1], "title": "Invoice"})})
        self.expected["heavy_bundles"].append({path})
        self.folders.append(path)

    def _word(self) -> str:
        return "".join(self.rng.choices("bcdfgklmp", k=8))

    def clear(self) -> None:
        """Leave the firm as other suites expect it."""
        for folder in self.folders:
            self.ours.post(f"/api/v1/folders/{folder}/erasure", {"confirm": folder})
        for id, path in reversed(self.written.items()):
            if path not in self.folders:
                self.ours.post(f"/api/v1/memories/{id}/archive", {})
                self.ours.send("DELETE", f"/api/v1/memories/{id}")
