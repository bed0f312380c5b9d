from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
import time_machine
from django.db import connection

from estratos.core.shapes import parse
from memories import lifecycle
from memories.models import Revision
from tests.cast import at_once, person

APRIL = datetime(2090, 4, 6, tzinfo=UTC)
TICK = timedelta(microseconds=1)


def at(instant):
    return time_machine.travel(instant, tick=False)


def test_archiving_can_be_undone(writer):
    route = f"/memories/{writer.remember('x')['id']}"
    assert writer.post(f"{route}/archive")["status"] == "archived"
    assert writer.post(f"{route}/archive")["version"] == 2
    assert (writer.bundled("root.acme"), writer.listed(), writer.listed(include_archived=True)) == ([], [], ["x"])
    assert writer.listed(status="archived") == ["x"]
    assert writer.post(f"{route}/restore")["status"] == "active"
    assert writer.bundled("root.acme") == ["x"]


def test_deleting_takes_an_admin_and_an_archived_memory_and_leaves_only_a_marker(admin, publisher):
    body = {
        "path": "root.acme",
        "content": "marker",
        "title": "marker",
        "tags": ["marker"],
        "metadata": {"a": "marker"},
    }
    route = f"/memories/{admin.call('POST', '/memories', body, headers={'Idempotency-Key': 'k'})['id']}"
    assert admin.delete(route, 409)["code"] == "not_archived"
    admin.post(f"{route}/archive")
    publisher.delete(route, 403)
    admin.delete(route)
    admin.get(route, 404)
    admin.get(f"{route}/revisions", 404)
    assert Revision.objects.get().action == "deleted"
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT count(*) FROM {table} t WHERE t::text LIKE '%marker%'")
            assert cursor.fetchone() == (0,), table


def test_superseding_links_both_ways_and_can_be_undone(writer):
    old, new = writer.remember("19%"), writer.remember("25%")
    retired = writer.post(f"/memories/{old['id']}/supersede", by=new["id"])
    assert (retired["status"], retired["superseded_by"]) == ("superseded", new["id"])
    assert writer.get(f"/memories/{new['id']}")["supersedes"] == [old["id"]]
    assert (writer.bundled("root.acme"), writer.listed(status="superseded")) == (["25%"], ["19%"])
    writer.post(f"/memories/{old['id']}/restore")
    assert writer.get(f"/memories/{new['id']}")["supersedes"] == []


def test_supersession_makes_no_cycle(writer):
    a, b, c = (writer.remember(text)["id"] for text in "abc")
    writer.post(f"/memories/{a}/supersede", by=b)
    writer.post(f"/memories/{b}/supersede", by=c)
    assert {writer.post(f"/memories/{c}/supersede", 409, by=by)["code"] for by in (a, b, c)} == {"supersede_cycle"}


def test_supersession_makes_no_cycle_under_a_race(transactional_db, writer):
    paths = ["root.acme", "root.acme.vat", "root.acme.payroll"]
    ids = [writer.remember("x", path=path, valid_from="2090-01-01")["id"] for path in paths]
    ring = [partial(writer.send, "POST", f"/memories/{ids[n]}/supersede", {"by": ids[n - 1]}) for n in range(3)]
    assert sorted(answer.status_code for answer in at_once(ring)) == [200, 200, 409]


def test_next_years_rate_takes_over_at_its_instant(writer):
    old, new = writer.remember("this year"), writer.remember("next year", valid_from="2090-04-06")
    assert writer.post(f"/memories/{old['id']}/supersede", by=new["id"])["status"] == "active"
    with at(APRIL - TICK):
        assert writer.bundled("root.acme") == writer.listed() == ["this year"]
    with at(APRIL):
        assert writer.bundled("root.acme") == writer.listed() == ["next year"]
        assert writer.get(f"/memories/{old['id']}")["status"] == "superseded"


def test_a_coming_handover_follows_its_successor(writer):
    old, new = writer.remember("old"), writer.remember("new", valid_from="2090-01-01")
    writer.post(f"/memories/{old['id']}/supersede", by=new["id"])
    writer.patch(f"/memories/{new['id']}", valid_from="2090-04-06")
    with at(APRIL - TICK):
        assert writer.bundled("root.acme") == ["old"]
    writer.post(f"/memories/{new['id']}/archive")
    with at(APRIL):
        assert writer.bundled("root.acme") == ["old"]


def test_a_coming_handover_is_brought_forward_when_its_successor_is_replaced_by_an_earlier_one(writer):
    old, planned = writer.remember("old"), writer.remember("planned", valid_from="2091-01-01")
    corrected = writer.remember("corrected", valid_from="2090-04-06")
    writer.post(f"/memories/{old['id']}/supersede", by=planned["id"])
    writer.post(f"/memories/{planned['id']}/supersede", by=corrected["id"])
    with at(APRIL - TICK):
        assert writer.bundled("root.acme") == ["old"]
    with at(APRIL):
        assert writer.bundled("root.acme") == ["corrected"]
    writer.post(f"/memories/{corrected['id']}/archive")
    with at(APRIL):
        assert writer.bundled("root.acme") == ["old"]


def test_a_memory_is_not_superseded_by_one_that_no_longer_applies(writer):
    old, expired = writer.remember("old"), writer.remember("new", valid_until="2020-01-01")
    assert writer.post(f"/memories/{old['id']}/supersede", 409, by=expired["id"])["code"] == "successor_not_live"


def test_a_bare_end_date_includes_that_day_in_the_firms_time_zone(writer, settings):
    settings.TIME_ZONE = "Europe/London"
    writer.remember("x", valid_from="2090-04-05", valid_until="2090-04-05")
    midnight = APRIL - timedelta(hours=1)
    with at(midnight - timedelta(days=1) - TICK):
        assert writer.bundled("root.acme") == []
    with at(midnight - TICK):
        assert "applies until the end of 2090-04-05" in writer.get("/bundles/root.acme", format="markdown")
    with at(midnight):
        assert writer.bundled("root.acme") == writer.listed() == []


def test_the_last_day_of_the_calendar_is_included_like_any_other(writer):
    writer.remember("x", valid_until="9999-12-31")
    assert "applies until the end of 9999-12-31" in writer.get("/bundles/root.acme", format="markdown")
    assert writer.bundled("root.acme", as_of="9999-12-31") == ["x"]


@pytest.mark.parametrize(
    "dates", [{"valid_until": "01/02/2027"}, {"valid_from": "2027-02-01", "valid_until": "2027-01-01"}]
)
def test_unclear_dates_are_refused(writer, dates):
    assert writer.remember("x", 400, **dates)["field"] == "valid_until"


def test_verification_shows_who_vouched_and_ends_when_the_content_changes(writer):
    id = writer.remember("x", valid_until="2090-01-01")["id"]
    verified = writer.post(f"/memories/{id}/verify", evidence="Seen in the contract", confidence=0.9)
    assert (verified["verified_by"], verified["verified_by_kind"], verified["confidence"]) == ("writer", "agent", 0.9)
    assert verified["valid_until"] is not None
    lifecycle.verify(person("jo", "write"), id, parse(lifecycle.Verification, {"evidence": "Rang them"}))
    assert "verified by jo (person)" in writer.get("/bundles/root.acme", format="markdown")
    assert writer.patch(f"/memories/{id}", importance=0.9)["verified_by"] == "jo"
    changed = writer.post(f"/memories/{id}/append", content="more")
    assert (changed["verified_at"], changed["verified_by"], changed["evidence"]) == (None, None, "")


@pytest.mark.parametrize(
    "wider", [{"path": "root"}, {"layer": "services", "restricted_to": "vat"}, {"path": "root.globex"}]
)
def test_a_successor_that_reaches_fewer_folders_ends_the_old_memory_everywhere(admin, wider):
    rule, narrow = admin.remember("rule", **wider)["id"], admin.remember("Acme's own")["id"]
    assert admin.bundled("root.globex.vat") == ["rule"]
    admin.post(f"/memories/{rule}/supersede", by=narrow)
    assert admin.bundled("root.globex.vat") == []
