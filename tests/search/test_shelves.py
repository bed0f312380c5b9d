import gc
import random
import tracemalloc
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import time_machine
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from estratos.database.stamps import StampedCache
from memories.models import Memory
from memories.search import backlog, candidates, index, shelves, signals, statistics, vector_index
from memories.search.concordance import Concordance
from memories.search.scopes import Scope
from tests.cast import api
from tests.search.conftest import embed_all, found, write_all

WORDS = ["ledger", "wages", "timber", "invoice", "lease", "mileage", "pension", "stock"]
PATHS = ["root", "root.acme", "root.acme.vat", "root.globex"]


def sentence(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(2, 7))) + f" {rng.randrange(10**6)}."


def erase(admin, id):
    admin.send("POST", f"/memories/{id}/archive")
    admin.delete(f"/memories/{id}")


@pytest.mark.parametrize("seed", range(2))
def test_a_warm_search_answers_as_a_first_one_after_any_change(admin, service, use_embedder, monkeypatch, seed):
    use_embedder(service.choice("tiny-16"))
    rng, firm_wide = random.Random(seed), api("read")
    ids = [admin.remember(sentence(rng), path=path, tags=["a", "b"])["id"] for path in PATHS * 2]
    admin.remember("Ledger of wages.", path="root.acme.payroll", tags=["b"])
    tags, slugs, categories = iter(["b", "bb"]), iter(["payroll", "payroll2"]), iter(["event", "knowledge"])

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
        lambda: erase(admin, ids.pop()),
        lambda: admin.patch(f"/tags/{(tag := next(tags))}", name=tag + "b"),
        lambda: admin.patch("/types/fact", category=next(categories)),
        lambda: admin.patch(f"/folders/root.acme.{(slug := next(slugs))}", slug=slug + "2"),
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
    assert {(number, terms[place]): count for number, place, count in zip(*uses.counts, strict=True)} == Counter(
        (number, term) for number, own in enumerate(passages) for term in own if term in asked
    )
    assert set(zip(*uses.neighbours, strict=True)) == {
        (number, terms.index(first), terms.index(second))
        for number, own in enumerate(passages)
        for first, second in pairwise(own)
        if {first, second} <= asked
    }


def test_a_warm_search_finds_a_passage_that_was_embedded_at_the_second_try(writer, remote):
    writer.remember("A note.")
    remote.refusals.append((400, {}))
    embed_all()
    assert found(writer, "note", mode="semantic") == []
    backlog.retry_failures()
    embed_all()
    assert found(writer, "note", mode="semantic") == ["A note."]


def ideographs(rng, count, among=3_000):
    return "".join(chr(0x4E00 + rng.randrange(among)) for _ in range(count))


@contextmanager
def allocations():
    """Gives a function that tells how many bytes are still held, and the most that were."""
    tracemalloc.start()
    try:
        yield lambda: (gc.collect(), tracemalloc.get_traced_memory())[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def held(monkeypatch):
    monkeypatch.setattr(shelves, "_shelves", StampedCache(10**9, lambda shelf: shelf.size))
    return shelves._shelves._entries


@pytest.mark.parametrize(
    "fields",
    [
        lambda n: {"content": f"Ledger {n}"},
        lambda n: {"content": f"Ledger {n} 🙂 " + "to be or not " * 85},
        lambda n: {"content": f"Ledger {n}", "evidence": "🙂" + "e" * 1_900},
        lambda n: {"content": f"Ledger {n}", "tags": [f"{tag}{'t' * 90}" for tag in range(50)]},
    ],
    ids=["short", "wide characters", "evidence", "tags"],
)
def test_a_full_shelf_takes_no_more_than_its_size(writer, held, fields):
    writer.post("/memories/batch", memories=[{"path": "root.acme", **fields(n)} for n in range(100)])
    with allocations() as taken:
        assert len(found(writer, "ledger", limit=100)) == 100
        size, full = held.currsize, taken()[0]
        held.clear()
        assert 0 < full - taken()[0] <= size


def test_the_size_of_an_empty_shelf_counts_the_filters_that_it_is_kept_under(writer, held):
    tags = ",".join(f"{tag}{'t' * 90}" for tag in range(50))
    assert found(writer, "ledger", tags=tags) == []
    [(key, _)] = held
    assert held.currsize > sum(map(len, key)) > 10_000


def test_a_long_query_takes_memory_by_its_matches(writer):
    rng = random.Random(2)
    write_all(writer, [ideographs(rng, 5) for _ in range(1_000)])
    query = ideographs(rng, 2_000, among=20_000)
    found(writer, query)
    with allocations() as taken:
        assert len(found(writer, query)) == 10
        assert taken()[1] < 5_000_000


def test_a_long_query_is_matched_with_many_long_passages_in_little_memory():
    rng = np.random.default_rng(0)
    query, rarities = rng.normal(size=(400, 384)).astype(np.float32), rng.random(400)
    page = [SimpleNamespace(token_signs=rng.bytes(250 * 48)) for _ in range(100)]
    with allocations() as taken:
        together = signals.tokens(query, rarities, page)
        assert taken()[1] < 15_000_000
    for number in (0, 37, 99):
        alone = signals.tokens(query, rarities, [page[number]])
        assert all(together[name][number] == pytest.approx(alone[name][0], abs=1e-5) for name in alone)


def test_a_scope_is_searched_alike_as_it_outgrows_a_shelf_and_shrinks_again(admin, held, monkeypatch):
    monkeypatch.setattr(vector_index, "EXACT_UP_TO", 20)
    monkeypatch.setattr(statistics, "_WORTH_KEEPING", 10)
    ids = []
    for count in range(1, 25):
        ids.append(admin.remember(f"Ledger {count}")["id"])
        assert len(found(admin, "ledger", limit=50)) == count
    while ids:
        erase(admin, ids.pop(0))
        assert len(found(admin, "ledger", limit=50)) == len(ids)


def test_passages_with_very_many_terms_are_not_shelved(writer, held, monkeypatch):
    monkeypatch.setattr(shelves, "_MOST_TERMS", 1_000)
    rng = random.Random(3)
    writer.remember("Ledger", tags=[ideographs(rng, 100) for _ in range(10)])
    assert found(writer, "ledger") == ["Ledger"]
    assert not held


def test_a_scope_that_grows_while_its_shelf_is_read_is_not_read_whole(writer, held, monkeypatch):
    monkeypatch.setattr(vector_index, "EXACT_UP_TO", 5)
    read = shelves.Shelf.__init__

    def after_a_batch(shelf, *args):
        write_all(writer, [f"Ledger {number}" for number in range(8)])
        read(shelf, *args)
        assert not shelf.memory_ids

    monkeypatch.setattr(shelves.Shelf, "__init__", after_a_batch)
    assert len(found(writer, "ledger")) == 8
    assert not held
