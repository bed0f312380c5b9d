import random
from collections import Counter
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pytest
import time_machine
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from estratos.database.stamps import StampedCache
from memories.models import Memory
from memories.search import candidates, index, shelves
from memories.search.concordance import Concordance
from memories.search.scopes import Scope
from tests.cast import api
from tests.search.conftest import embed_all, found, write_all

WORDS = ["ledger", "wages", "timber", "invoice", "lease", "mileage", "pension", "stock"]
PATHS = ["root", "root.acme", "root.acme.vat", "root.globex"]


def sentence(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(2, 7))) + f" {rng.randrange(10**6)}."


@pytest.mark.parametrize("seed", range(2))
def test_a_warm_search_answers_as_a_first_one_after_any_change(admin, service, use_embedder, monkeypatch, seed):
    use_embedder(service.choice("tiny-16"))
    rng, firm_wide = random.Random(seed), api("read")
    ids = [admin.remember(sentence(rng), path=path, tags=["a"])["id"] for path in PATHS * 2]

    def soon():
        return (timezone.now() + timedelta(days=rng.randint(1, 20))).isoformat()

    def attach():
        for memory in Memory.objects.filter(pk=rng.choice(ids)):
            index.update_part(memory, "file", "notes.txt", sentence(rng))

    changes = [
        lambda: admin.remember(sentence(rng), path=rng.choice(PATHS), type=rng.choice(["fact", "message"])),
        lambda: admin.remember(sentence(rng), **{rng.choice(["valid_from", "valid_until"]): soon()}),
        lambda: admin.remember(sentence(rng), layer="services", restricted_to="vat"),
        lambda: admin.send("POST", "/memories", {"path": "root.acme", "content": sentence(rng), "overrides": ids[0]}),
        lambda: admin.send("PATCH", f"/memories/{rng.choice(ids)}", {"content": sentence(rng)}),
        lambda: admin.send("PATCH", f"/memories/{rng.choice(ids)}", {"importance": rng.random()}),
        lambda: admin.send("PATCH", f"/memories/{rng.choice(ids)}", {"path": rng.choice(PATHS)}),
        lambda: admin.send("POST", f"/memories/{rng.choice(ids)}/{rng.choice(['archive', 'verify'])}"),
        lambda: admin.send("DELETE", f"/memories/{rng.choice(ids)}"),
        lambda: admin.patch("/folders/root.globex", **{rng.choice(["restricted", "archived"]): rng.random() < 0.5}),
        attach,
        embed_all,
        lambda: clock.shift(timedelta(days=rng.randint(1, 25))),
    ]

    def answers():
        return [
            caller.get("/search", q="ledger wages", limit=50, **params)
            for caller, params in ((admin, {"path": "root.acme"}), (firm_wide, {}), (admin, {"tags": "a"}))
        ]

    with time_machine.travel(timezone.now() + timedelta(seconds=1), tick=False) as clock:
        for change in rng.sample(changes * 2, 2 * len(changes)):
            change()
            warm = answers()
            with monkeypatch.context() as patch:
                patch.setattr(shelves, "_shelves", StampedCache(0))
                assert warm == answers()


def test_an_event_leaves_a_warm_search_when_the_window_passes_it(writer):
    occurred = timezone.now() - timedelta(days=30) + timedelta(hours=1)
    writer.remember("Call about the loan.", type="message", occurred_at=occurred.isoformat())
    with time_machine.travel(occurred + timedelta(days=30), tick=False) as clock:
        assert found(writer, "loan")
        clock.shift(timedelta(microseconds=1))
        assert not found(writer, "loan")
        clock.shift(-timedelta(minutes=1))
        assert found(writer, "loan")


def test_a_shelf_and_the_indexes_rank_alike(admin, service, use_embedder, monkeypatch):
    use_embedder(service.choice("tiny-16"))
    rng = random.Random(1)
    write_all(admin, [sentence(rng) for _ in range(150)])
    embed_all()
    queries = [" ".join(rng.sample(WORDS, 3)) for _ in range(8)]
    shelved = [found(admin, query) for query in queries]
    monkeypatch.setattr(shelves, "of", lambda scope, embedder: None)
    assert [found(admin, query) for query in queries] == shelved


def test_a_warm_search_reads_no_passage_or_memory_again(writer, monkeypatch):
    write_all(writer, [f"Ledger {number}" for number in range(30)])
    first = found(writer, "ledger")
    monkeypatch.setattr(Scope, "load", None)
    monkeypatch.setattr(candidates, "fetch", None)
    assert found(writer, "ledger") == first


@given(st.lists(st.lists(st.integers(-3, 3), max_size=8), max_size=6), st.sets(st.integers(-4, 4)))
def test_a_concordance_counts_terms_and_their_neighbours(passages, asked):
    terms = sorted(asked)
    sent = [bytes(20) + b"".join(bytes(4) + term.to_bytes(8, signed=True) for term in own) for own in passages]
    uses = Concordance(sent).uses(np.array(terms, dtype=np.int64))
    assert uses.counts.tolist() == [[Counter(own)[term] for term in terms] for own in passages]
    assert uses.neighbours == {
        (number, terms.index(first), terms.index(second))
        for number, own in enumerate(passages)
        for first, second in pairwise(own)
        if {first, second} <= asked
    }
