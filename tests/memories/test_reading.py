import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from estratos.accounts.actors import OPERATOR
from estratos.core import limits
from memories import reading
from tests.cast import api


def test_a_list_by_path_covers_that_subtree_alone(admin):
    for path in ("root", "root.acme", "root.acme.vat.q1", "root.acme-ltd"):
        admin.remember(path, path=path)
    admin.remember("rule", layer="services", restricted_to="vat")
    assert admin.listed(path="root.acme") == ["root.acme", "root.acme.vat.q1"]
    assert admin.listed(path="root") == admin.listed(anchor="scoped")
    assert admin.listed(anchor="tagged") == admin.listed(layer="services", restricted_to="vat") == ["rule"]


@pytest.mark.parametrize(
    "wanted",
    [
        {"type": "decision,error"},
        {"source_type": "import"},
        {"min_importance": 0.9},
        {"since": "2020-03-31", "until": "2020-03-31"},
        {"pinned": True},
        {"identity_key": "k"},
        {"expires_before": "2091-01-01"},
    ],
)
def test_each_filter_narrows_a_list(writer, wanted):
    fields = {"source_type": "import", "importance": 0.9, "pinned": True, "identity_key": "k"}
    writer.remember("match", type="decision", occurred_at="2020-03-31 17:00", valid_until="2090-01-01", **fields)
    writer.remember("other")
    assert writer.listed(**wanted) == ["match"]


@pytest.mark.parametrize("order", ["newest", "updated", "importance"])
def test_pages_hold_each_memory_once_while_more_are_written(writer, order):
    writer.post(
        "/memories/batch",
        memories=[{"path": "root.acme", "content": str(n), "importance": n % 3 / 3} for n in range(10)],
    )
    page, seen = writer.get("/memories", limit=3, order=order), []
    while seen.extend(memory["content"] for memory in page["results"]) or page["next"]:
        writer.remember(f"late {len(seen)}", importance=1)
        page = writer.get(page["next"].partition("/api/v1")[2])
    assert sorted(seen) == list("0123456789")


def test_a_context_snapshot_has_the_latest_changes_with_type_tags_and_times(writer):
    old = writer.remember("old", type="decision", tags=["fees"])
    writer.remember("middle", path="root.acme.vat")
    writer.remember("new", type="log", occurred_at="2020-01-01")
    writer.patch(f"/memories/{old['id']}", importance=1)
    assert [m["content"] for m in writer.get("/context", path="root.acme", limit=2)["results"]] == ["old", "new"]
    text = writer.get("/context", path="root.acme", format="markdown")
    assert all(part in text for part in (f"[{old['id']}] decision, in root.acme", "Tags: fees", "happened 2020-01-01"))


@pytest.mark.parametrize("level", ["admin", "read"])
def test_lists_keep_their_query_count_as_rows_grow(admin, level):
    caller, first = api(level), admin.remember("first")["id"]
    routes = ["/memories", "/context", "/hierarchy", "/tags", "/types", "/tokens", "/activity", "/layers"]
    routes += [f"/memories/{first}/revisions", *(["/grants"] if level == "admin" else [])]

    def grow_and_count(numbers):
        for n in numbers:
            path = f"root.c{n}.vat"
            old = admin.remember(f"old {n}", path=path, create_folders=True, tags=[f"t{n}"], type=f"type{n}")
            new = admin.remember(f"rule {n}", layer="clients", restricted_to=f"c{n}", valid_from="2090-01-01")
            admin.post(f"/memories/{old['id']}/supersede", by=new["id"])
            admin.post(f"/memories/{first}/append", content=str(n))
            admin.post("/tokens", name=f"bot{n}", path=path)
        counts = {}
        for route in routes:
            caller.get(route)
            with CaptureQueriesContext(connection) as queries:
                caller.get(route)
            counts[route] = len(queries)
        return counts

    assert grow_and_count(range(2)) == grow_and_count(range(2, 8))


def test_rules_for_an_archived_client_show_only_to_those_who_name_it(admin):
    admin.remember("rule for acme", layer="clients", restricted_to="acme")
    admin.remember("rule for all", layer="clients")
    admin.remember("rule for a service", layer="services", restricted_to="acme")

    def found(route, **params):
        return sorted(memory["content"] for memory in admin.get(route, **params)["results"])

    assert len(found("/search", q="rule")) == 3
    admin.patch("/folders/root.acme", archived=True)
    assert (
        found("/memories") == found("/search", q="rule") == found("/context") == ["rule for a service", "rule for all"]
    )
    assert found("/memories", layer="clients", restricted_to="acme") == ["rule for acme"]
    assert found("/search", q="rule", path="root.acme") == ["rule for acme", "rule for all"]
    assert len(found("/memories", include_archived=True)) == 3


@pytest.mark.parametrize("order", ["newest", "updated", "importance"])
def test_a_whole_list_is_the_same_as_its_pages_however_its_ids_are_fetched(firm, monkeypatch, order):
    admin = api("admin")
    batch = [{"path": "root.acme", "content": f"Note {n}.", "importance": n % 3 / 4} for n in range(11)]
    admin.post("/memories/batch", memories=batch)
    listed = [memory["id"] for memory in admin.get("/memories", order=order)["results"]]
    monkeypatch.setattr(reading, "IDS_AT_ONCE", 5)
    monkeypatch.setattr(limits, "PAGE", 2)
    pages = list(reading.all_pages(OPERATOR, reading.MemoryQuery(order=order, limit=1)))
    assert [len(page) for page in pages] == [2, 2, 1, 2, 2, 1, 1]
    assert [memory["id"] for page in pages for memory in page] == listed
