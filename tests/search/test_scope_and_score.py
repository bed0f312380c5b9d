from dataclasses import replace
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from memories.search import embedders, nomination, vector_index
from tests.cast import api
from tests.search.conftest import embed_all, found, write_all

pytestmark = pytest.mark.usefixtures("any_width")


def days_ago(days):
    return (timezone.now() - timedelta(days=days)).isoformat()


def test_a_path_covers_what_applies_there_and_below(admin):
    for path in ("root", "root.acme", "root.acme.vat.q1", "root.acme-ltd", "root.globex.vat"):
        admin.remember(f"Ledger {path}", path=path)
    for layer, value in [("clients", None), ("clients", "globex"), ("services", "vat"), ("services", "audit")]:
        admin.remember(f"Ledger {layer}={value}", layer=layer, restricted_to=value)
    here = {"root", "root.acme", "root.acme.vat.q1", "clients=None", "services=vat"}
    assert {content.split()[1] for content in found(admin, "ledger", path="root.acme")} == here
    assert len(found(admin, "ledger", path="root")) == len(found(admin, "ledger")) == 9
    assert admin.get("/search", 404, q="ledger", path="root.acmee")["code"] == "unknown_path"


def test_a_rule_is_not_found_where_an_exception_replaces_it(admin):
    rule, exception = "Returns are quarterly.", "Returns are monthly."
    id = admin.remember(exception, overrides=admin.remember(rule, path="root")["id"])["id"]
    assert found(admin, "returns", path="root.acme.vat") == [exception]
    assert found(admin, "returns", path="root.globex") == [rule]
    assert len(found(admin, "returns")) == len(found(admin, "returns", path="root.acme", include_archived=True)) == 2
    admin.post(f"/memories/{id}/archive")
    assert found(admin, "returns", path="root.acme.vat") == [rule]


def test_nothing_of_a_hidden_client_shows(admin, outsider, either):
    admin.remember("The zanzibar deal is secret.")
    admin.remember("Rule for zanzibar.", layer="clients", restricted_to="acme")
    outsider.remember("A deal of our own.", path="root.globex")
    either()
    for params in ({}, {"path": "root"}, {"mode": "semantic"}, {"include_archived": True}, {"exhaustive": True}):
        assert found(outsider, "zanzibar deal", **params) == ["A deal of our own."]
    assert outsider.get("/search", 404, q="deal", path="root.acme")["code"] == "unknown_path"
    assert outsider.post("/similar", content="The zanzibar deal is secret.")["results"] == []
    assert outsider.get("/status")["counts"] == {"memories": 1, "folders": 3}


@pytest.mark.parametrize("caller", [("read", "root.globex"), ("publish", "root")])
def test_hidden_text_does_not_show_in_a_score(admin, caller):
    admin.patch("/folders/root.acme", restricted=True)
    searcher = api(*caller)
    write_all(admin, ["A merger.", "A zanzibar trip."], "root.globex")
    before = searcher.get("/search", q="zanzibar merger")
    write_all(admin, [f"Zanzibar, part {number}." for number in range(9)], "root.acme")
    for rule in ({"layer": "services", "restricted_to": "payroll"}, {"layer": "engagements"}):
        admin.remember("Zanzibar rule.", **rule)
    assert searcher.get("/search", q="zanzibar merger") == before


def test_a_rule_that_also_reaches_an_open_folder_is_found_past_a_wall(admin, publisher):
    admin.patch("/folders/root.acme", restricted=True)
    for value in ("vat", "payroll", None):
        admin.remember(f"Rule for {value}.", layer="services", restricted_to=value)
    assert sorted(found(publisher, "rule")) == ["Rule for None.", "Rule for vat."]


def test_a_new_wall_closes_a_search_that_was_just_made(admin, publisher):
    admin.remember("The zanzibar deal.")
    assert found(publisher, "zanzibar")
    admin.patch("/folders/root.acme", restricted=True)
    assert (found(publisher, "zanzibar"), len(found(admin, "zanzibar"))) == ([], 1)


def test_each_filter_narrows(admin):
    admin.remember("Ledger fact", type="fact", tags=["a", "b"], importance=0.9)
    admin.remember("Ledger contact", type="contact", tags=["a"], source_type="import", occurred_at="2020-05-01")
    for params, kind in [
        ({"type": "fact"}, "fact"),
        ({"category": "entity"}, "contact"),
        ({"category": "knowledge"}, "fact"),
        ({"tags": "a,b"}, "fact"),
        ({"source_type": "import"}, "contact"),
        ({"min_importance": 0.8}, "fact"),
        ({"since": "2021-01-01"}, "fact"),
        ({"until": "2020-05-01"}, "contact"),
    ]:
        assert found(admin, "ledger", **params) == [f"Ledger {kind}"], params


def test_a_memory_leaves_search_the_instant_it_expires(admin):
    end = timezone.now() + timedelta(hours=1)
    admin.remember("This year's rate.", valid_until=end.isoformat())
    assert found(admin, "rate")
    with time_machine.travel(end):
        assert found(admin, "rate") == []


def test_an_archived_client_is_searched_only_by_name(admin):
    admin.remember("Old ledger.", path="root.acme.vat")
    admin.patch("/folders/root.acme", archived=True)
    assert found(admin, "ledger") == []
    assert found(admin, "ledger", path="root.acme") == found(admin, "ledger", include_archived=True) == ["Old ledger."]


def test_events_fade_and_then_leave(writer):
    for age in (1, 20, 45):
        writer.remember("Call about the loan.", type="message", occurred_at=days_ago(age), source=str(age))
    recent = writer.get("/search", q="loan")["results"]
    assert [result["source"] for result in recent] == ["1", "20"]
    assert recent[0]["score"] > recent[1]["score"]
    assert [result["source"] for result in writer.get("/search", q="loan", since=days_ago(60))["results"]] == [
        "1",
        "20",
        "45",
    ]


def test_between_like_matches_the_nearer_anchor_wins(admin, either):
    anchors = [
        {"path": "root.acme.vat"},
        {"layer": "services", "restricted_to": "vat"},
        {"path": "root.acme"},
        {"path": "root"},
    ]
    ids = [admin.remember("File the return online.", **anchor)["id"] for anchor in anchors]
    either()
    assert [result["id"] for result in admin.get("/search", q="filing returns", path="root.acme.vat")["results"]] == ids


def test_importance_is_a_quarter_of_the_score(writer, settings, either):
    writer.remember("Bank rules for the yard, in full.", importance=0.9)
    writer.remember("Bank rules for the yard.", importance=0.2)
    writer.remember("Lunch is at noon, by the river bank.", importance=0.3)
    either()
    results = writer.get("/search", q="yard bank rule")["results"]
    assert [result["importance"] for result in results] == [0.9, 0.2, 0.3]
    for result in results:
        parts = result["score_parts"]
        assert result["score"] == pytest.approx(0.75 * parts["relevance"] + 0.25 * parts["importance"], abs=1e-3)
    settings.CONFIG = replace(settings.CONFIG, importance_weight=0)
    assert writer.get("/search", q="yard bank rule")["results"][0]["importance"] == 0.2


@pytest.mark.parametrize("any_width", ["on a shelf"], indirect=True)
def test_a_flood_of_close_matches_elsewhere_never_leaves_a_search_short(
    transactional_db, admin, service, use_embedder, monkeypatch
):
    """Every bound is passed: the exact scan's, the postings', and the quick form's depth."""
    monkeypatch.setattr(nomination, "POSTINGS_READ", 800)
    use_embedder(service.choice("tiny-16"))
    write_all(admin, [f"vat return {number}" for number in range(vector_index.EXACT_UP_TO + 100)])
    weak = [f"lunch and parking and other things and a return {number}" for number in range(12)]
    write_all(admin, weak, "root.globex", tags=["weak"])
    embed_all()
    vector_index.ensure(embedders.provider().get().id)
    assert list(vector_index._existing().values()) == [True]
    assert found(admin, "vat return 7", mode="semantic")[0] == "vat return 7"

    def fills(searcher, **params):
        for mode in ("hybrid", "keyword", "semantic"):
            results = found(searcher, "vat return", mode=mode, **params)
            assert len(set(results) & set(weak)) == len(results) == 10, (mode, params)

    fills(admin, path="root.globex")
    fills(admin, tags="weak")
    fills(api("read", "root.globex"))
    assert len(found(admin, "vat return", limit=200, mode="semantic")) == 200
    admin.patch("/folders/root.acme", restricted=True)
    fills(api("read"))
    admin.patch("/folders/root.acme", archived=True)
    fills(admin)
    vector_index.ensure(1)
    assert vector_index._existing() == {}


def test_more_results_take_no_more_queries(writer):
    def queries(limit):
        found(writer, "ledger", limit=limit)
        with CaptureQueriesContext(connection) as captured:
            assert len(found(writer, "ledger", limit=limit)) == limit
        return len(captured)

    write_all(writer, [f"Ledger {number}" for number in range(40)], tags=["a"])
    assert queries(2) == queries(40)


def test_a_bundle_under_a_budget_keeps_what_matters_for_the_task(writer, model):
    wages = "Wages go out on the last Friday of each month."
    writer.remember(wages, importance=0.1)
    writer.remember("Never email the owner.", importance=0.1, pinned=True)
    write_all(writer, [f"Timber from sawmill {number} is counted by hand in the yard." for number in range(30)])
    embed_all()
    whole, task = writer.bundled("root.acme"), "When do employees get paid?"
    assert wages not in writer.bundled("root.acme", max_tokens=400)
    kept = writer.bundled("root.acme", max_tokens=400, q=task)
    assert {wages, "Never email the owner."} <= set(kept) < set(whole)
    assert kept == [content for content in whole if content in kept]
    assert writer.bundled("root.acme", q=task) == whole
