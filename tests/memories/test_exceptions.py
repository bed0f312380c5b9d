from datetime import UTC, datetime

import pytest
import time_machine

from tests.cast import api

LATER = datetime(2090, 6, 1, tzinfo=UTC)


@pytest.fixture
def rule(admin):
    return admin.remember("rule", layer="services", restricted_to="vat", importance=0.9)["id"]


@pytest.fixture
def exception(admin, rule):
    return admin.remember("exception", path="root.acme.vat", overrides=rule, importance=0.1, type="fact")["id"]


def test_an_exception_replaces_its_rule_within_its_own_reach_and_says_so(admin, rule, exception):
    assert (admin.bundled("root.acme.vat.q1"), admin.bundled("root.globex.vat")) == (["exception"], ["rule"])
    assert f"an exception that replaces [{rule}]" in admin.get("/bundles/root.acme.vat", format="markdown")
    assert admin.bundled("root.acme.vat", type="note") == []
    assert admin.listed(overrides=rule) == ["exception"]


def test_an_exception_for_a_whole_client_covers_a_rule_that_enters_further_down(admin, rule):
    admin.remember("exception", path="root.acme", overrides=rule)
    assert (admin.bundled("root.acme.vat"), admin.bundled("root.globex.vat")) == (["exception"], ["rule"])


def test_when_an_exception_ends_the_rule_is_back(admin, exception):
    admin.patch(f"/memories/{exception}", valid_until="2090-01-01")
    with time_machine.travel(LATER):
        assert admin.bundled("root.acme.vat") == ["rule"]
    admin.patch(f"/memories/{exception}", overrides=None)
    assert admin.bundled("root.acme.vat") == ["rule", "exception"]


def test_only_what_is_inherited_can_be_overridden(admin, writer, outsider, rule, exception):
    below, beside = (admin.remember("x", path=path)["id"] for path in ("root.acme.vat.q1", "root.acme.payroll"))
    for other in (below, beside, exception):
        assert admin.remember("y", 400, path="root.acme.vat", overrides=other)["code"] == "not_inherited"
    admin.patch(f"/memories/{exception}", 400, path="root.acme.payroll")
    admin.patch(f"/memories/{exception}", 400, path="root")
    admin.patch(f"/memories/{rule}", 400, overrides=rule)
    assert outsider.remember("y", 404, path="root.globex.vat", overrides=beside)["field"] == "overrides"


def test_an_exception_to_a_firm_wide_rule_needs_publish_or_a_review(writer, publisher, rule):
    pending = writer.remember("exception", 202, path="root.acme.vat", overrides=rule, type="contact", identity_key="k")
    exception = publisher.post(f"/proposals/{pending['proposal']}/approve")["memory"]
    writer.patch(f"/memories/{exception}", 202, content="changed")
    writer.remember("changed", 202, path="root.acme.vat", type="contact", identity_key="k")
    writer.remember("deeper", 202, path="root.acme.vat.q1", overrides=exception)
    writer.patch(f"/memories/{writer.remember('plain', path='root.acme.vat')['id']}", 202, overrides=rule)
    writer.remember("local", 201, path="root.acme.payroll", overrides=writer.remember("client's own")["id"])
    assert writer.bundled("root.acme.vat.q1") == ["client's own", "exception", "plain"]


def test_rewording_a_rule_flags_its_exceptions_until_someone_looks(admin, rule, exception):
    admin.patch(f"/memories/{rule}", importance=1)
    assert admin.listed(overrides_changed=True) == []
    admin.post(f"/memories/{rule}/append", content="and more")
    assert admin.get(f"/memories/{exception}")["overrides_changed"]
    assert admin.listed(overrides_changed=True) == ["exception"]
    assert not admin.post(f"/memories/{exception}/verify")["overrides_changed"]


def test_an_exception_passes_to_its_rules_successor_and_holds_until_the_handover(admin, rule, exception):
    successor = admin.remember("new rule", layer="services", restricted_to="vat", valid_from="2090-01-01")["id"]
    admin.post(f"/memories/{rule}/supersede", by=successor)
    passed = admin.get(f"/memories/{exception}")
    assert (passed["overrides"], passed["overrides_changed"]) == (successor, True)
    assert admin.bundled("root.acme.vat") == ["exception"]
    with time_machine.travel(LATER):
        assert (admin.bundled("root.acme.vat"), admin.bundled("root.globex.vat")) == (["exception"], ["new rule"])
    admin.post(f"/memories/{rule}/restore")
    assert admin.get(f"/memories/{exception}")["overrides"] == rule


def test_superseding_cannot_turn_a_writers_exception_into_one_to_a_firm_wide_rule(writer, rule):
    own = writer.remember("own rule")["id"]
    writer.remember("exception", path="root.acme.vat", overrides=own)
    assert writer.post(f"/memories/{own}/supersede", 202, by=rule)["status"] == "pending"
    assert writer.bundled("root.acme.vat") == ["rule", "exception"]


def test_an_exception_outlives_a_deleted_rule_as_a_plain_memory(admin, rule, exception):
    admin.post(f"/memories/{rule}/archive")
    admin.delete(f"/memories/{rule}")
    assert "replaces" not in admin.get("/bundles/root.acme.vat", format="markdown")


def test_under_a_budget_an_exception_counts_for_as_much_as_its_rule(admin, exception):
    admin.patch(f"/memories/{exception}", content="exception " * 60)
    admin.remember("ordinary " * 60, path="root.acme.vat")
    assert admin.bundled("root.acme.vat", max_tokens=400) == ["exception " * 60]


@pytest.mark.parametrize("hidden_by", ["another service", "a move", "a successor"])
def test_a_bundle_names_no_rule_that_the_caller_cannot_see(admin, rule, hidden_by):
    admin.remember("exception", path="root.acme", overrides=rule)
    path, hidden = "root.acme.payroll" if hidden_by == "another service" else "root.acme.vat", rule
    if hidden_by == "a move":
        admin.patch(f"/memories/{rule}", path="root.globex")
    elif hidden_by == "a successor":
        hidden = admin.remember("next", path="root.globex", valid_from="2090-01-01")["id"]
        admin.post(f"/memories/{rule}/supersede", by=hidden)
    caller = api("read", path)
    caller.get(f"/memories/{hidden}", 404)
    for params in ({}, {"format": "markdown"}, {"as_of": "2089-01-01"}):
        bundle = str(caller.get(f"/bundles/{path}", **params))
        assert "exception" in bundle
        assert hidden not in bundle
        assert (rule in bundle) == (hidden_by == "a successor")
    assert hidden not in str(caller.get(f"/folders/{path}/changes", since="2000-01-01"))
