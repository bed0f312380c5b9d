from dataclasses import replace
from datetime import timedelta

import time_machine
from django.utils import timezone

from memories import tasks, undo
from memories.models import Receipt, Revision
from tests.cast import api, person
from tests.hierarchy.test_access import own_token
from tests.servers import wait_for


def now():
    return timezone.now().isoformat()


def test_a_past_bundle_has_the_same_bytes_through_every_kind_of_later_change(admin):
    fact = admin.remember("fact", path="root.acme.vat", tags=["old"], type="visit", occurred_at="2020-01-01")["id"]
    rule = admin.remember("rule", layer="clients", restricted_to="acme")["id"]
    admin.remember("not yet ours", layer="clients", restricted_to="apex")
    then, before = now(), admin.send("GET", "/bundles/root.acme.vat").content
    admin.patch(f"/memories/{fact}", content="changed", path="root.acme.payroll")
    admin.post(f"/memories/{rule}/archive")
    admin.patch("/tags/old", name="new")
    admin.patch("/types/visit", category="event")
    admin.patch("/layers/services", slug="jobs")
    admin.patch("/folders/root.acme", slug="apex", confirm=True)
    admin.patch("/folders/root.acme.vat", slug="sales-tax", parent="root.globex")
    admin.patch("/folders/root.globex.sales-tax", archived=True)
    assert admin.send("GET", "/bundles/root.globex.sales-tax", params={"as_of": then}).content == before


def test_a_past_bundle_reports_what_was_deleted_without_its_content(admin):
    id = admin.remember("secret")["id"]
    then = now()
    admin.post(f"/memories/{id}/archive")
    admin.delete(f"/memories/{id}")
    bundle = admin.get("/bundles/root.acme", as_of=then)
    assert ([marker["id"] for marker in bundle["deleted"]], bundle["sections"]) == ([id], [])
    assert "deleted for good: 1" in admin.get("/bundles/root.acme", as_of=then, format="markdown")
    assert "deleted" not in admin.get("/bundles/root.acme", as_of=now())


def test_access_to_the_past_is_judged_as_of_now(admin, writer, outsider):
    admin.remember("acme's", path="root.acme")
    taken = admin.remember("taken away", path="root.acme.vat")["id"]
    then = now()
    admin.patch(f"/memories/{taken}", path="root.acme-ltd")
    admin.patch("/folders/root.acme.payroll", parent="root.globex")
    admin.post("/folders", path="root.acme.audit")
    assert writer.bundled("root.acme.vat", as_of=then) == ["acme's"]
    assert "acme" not in str(outsider.get("/bundles/root.globex.payroll", 404, as_of=then))
    assert writer.get("/bundles/root.acme.audit", 404, as_of=then)["code"] == "not_there_then"


def test_a_receipt_shows_again_the_very_bundle_that_an_agent_got(admin, reader, outsider):
    ids = [
        admin.remember(f"{topic} " * 80, importance=n / 10)["id"]
        for n, topic in enumerate(["mileage", "rent", "stock"])
    ]
    asked = [
        {},
        {"format": "markdown", "max_tokens": 400},
        {"q": "mileage", "max_tokens": 400},
        {"min_importance": 0.2},
    ]
    got = [reader.send("GET", "/bundles/root.acme", params=params).content for params in asked]
    for id in ids:
        admin.patch(f"/memories/{id}", content=id)
    receipts = admin.get("/receipts", actor="reader", path="root.acme")["results"][::-1]
    assert [receipt["parameters"] for receipt in receipts] == asked
    assert [admin.send("GET", f"/receipts/{receipt['id']}/bundle").content for receipt in receipts] == got
    assert (len(reader.get("/receipts")["results"]), outsider.get("/receipts")["results"]) == (4, [])
    outsider.get(f"/receipts/{receipts[0]['id']}/bundle", 404)


def test_a_receipt_is_right_about_a_write_that_had_begun_but_not_committed(admin):
    got = admin.send("GET", "/bundles/root.acme").content
    [receipt] = admin.get("/receipts")["results"]
    admin.remember("slow to commit")
    Revision.objects.update(updated_at=Receipt.objects.get().at - timedelta(microseconds=5))
    assert admin.send("GET", f"/receipts/{receipt['id']}/bundle").content == got


def test_a_receipt_for_a_time_still_to_come_shows_what_was_known_when_it_was_given(admin):
    id = admin.remember("known", valid_from="2080-01-01")["id"]
    got = admin.send("GET", "/bundles/root.acme", params={"as_of": "2090-01-01"}).content
    admin.patch(f"/memories/{id}", content="learnt later")
    [receipt] = admin.get("/receipts")["results"]
    assert b"known" in got == admin.send("GET", f"/receipts/{receipt['id']}/bundle").content


def test_a_server_writes_receipts_by_itself_and_before_it_stops(transactional_db, reader, start_web):
    server = start_web()
    client = server.client(reader.token)
    client.get("/api/v1/bundles/root.acme")
    wait_for(Receipt.objects.exists)
    client.get("/api/v1/bundles/root.acme.vat")
    server.stop()
    assert Receipt.objects.count() == 2


def test_what_changed_for_a_folder_between_two_times(admin):
    _, edited, archived = (admin.remember(text)["id"] for text in ("same", "before", "gone"))
    since = now()
    admin.patch(f"/memories/{edited}", content="after")
    admin.post(f"/memories/{archived}/archive")
    admin.remember("new rule", layer="services")
    until = now()
    admin.remember("too late")
    changes = admin.get("/folders/root.acme.vat/changes", since=since, until=until)
    told = [
        (d["change"], *(side and side["memory"]["content"] for side in (d["before"], d["after"])))
        for d in changes["differences"]
    ]
    assert told == [("changed", "before", "after"), ("added", None, "new rule"), ("removed", "gone", None)]
    assert changes["unchanged"] == 1


def test_undo_takes_back_what_one_token_did_and_leaves_what_others_built_on(admin, writer):
    edited, archived, shared = (admin.remember(text, tags=["t"])["id"] for text in ("edited", "archived", "shared"))
    admin.post(f"/memories/{edited}/verify")
    writer.remember("earlier")
    since = now()
    writer.patch(f"/memories/{edited}", content="spoilt", tags=[], path="root.acme.vat")
    writer.post(f"/memories/{edited}/append", content="further")
    writer.post(f"/memories/{archived}/archive")
    writer.patch(f"/memories/{shared}", content="half")
    admin.post(f"/memories/{shared}/append", content="mended")
    writer.remember("noise", path="root.acme.new", create_folders=True)
    writer.remember("rule", 202, layer="services")
    route = f"/tokens/{writer.get('/tokens')['results'][0]['id']}/undo"

    stale = admin.get(route, since=since)
    writer.remember("more noise")
    assert admin.post(route, 409, since=since, preview=stale["preview"])["code"] == "preview_outdated"
    api("publish").get(route, 404, since=since)
    plan = admin.get(route, since=since)
    assert [step["step"] for step in plan["steps"]] == ["revert", "revert", "skip", "archive", "archive"]
    assert (plan["proposals"], plan["left"]) == (1, ["folder.created root.acme.new"])
    assert admin.post(route, since=since, preview=plan["preview"]) == plan
    assert admin.listed() == ["archived", "earlier", "edited", "half\n\nmended"]
    assert (
        admin.get(f"/memories/{edited}").items()
        >= {"tags": ["t"], "path": "root.acme", "verified_by": "admin-agent"}.items()
    )
    assert admin.get("/proposals")["results"] == []


def undone(actor, token, since):
    id = token.get("/tokens")["results"][0]["id"]
    plan = undo.preview(actor, id, undo.UndoQuery(since=since))
    return undo.undo(actor, id, undo.UndoRequest(since=since, preview=plan["preview"]))


def test_an_undo_is_no_way_to_an_exception_to_a_firm_wide_rule(admin):
    jo = person("jo", "write", "root.acme")
    first, second = own_token(jo, path="root.acme"), own_token(jo, path="root.acme")
    firm_rule, own = admin.remember("firm", path="root")["id"], second.remember("own")["id"]
    second.post(f"/memories/{own}/supersede", by=firm_rule)
    since = now()
    first.post(f"/memories/{own}/restore")
    second.remember("exception", path="root.acme.vat", overrides=own)
    assert [step["step"] for step in undone(jo, first, since)["steps"]] == ["skip"]
    assert "firm" in admin.bundled("root.acme.vat")


def test_an_undo_reverts_an_exception_whose_rule_has_been_superseded_since(admin, writer):
    rule = admin.remember("rule")["id"]
    exception = admin.remember("exception", path="root.acme.vat", overrides=rule)["id"]
    since = now()
    writer.patch(f"/memories/{exception}", content="spoilt")
    admin.post(f"/memories/{rule}/supersede", by=admin.remember("new rule")["id"])
    undone(person("jo", "admin"), writer, since)
    assert admin.bundled("root.acme.vat") == ["exception"]


def test_an_undo_says_which_files_it_leaves(admin, writer):
    id = admin.remember("fact")["id"]
    since = now()
    writer.call("POST", f"/memories/{id}/attachments", b"text", params={"name": "a.txt"})
    plan = undone(person("jo", "admin"), writer, since)
    assert (plan["steps"], plan["left"]) == ([], [f"memory.attached {id}"])


def test_an_admin_sees_who_can_read_a_folder_and_why_and_can_look_through_their_eyes(admin, publisher, writer):
    api("read", "root.acme.vat.q1", name="narrow")
    admin.remember("behind")
    admin.patch("/folders/root.acme", restricted=True)
    audience = admin.get("/folders/root.acme.vat/audience")
    users = {
        user["user"]: (user["level"], user["inherits"], user["reasons"][0]["stopped_at"]) for user in audience["users"]
    }
    assert users == {
        "admin-agent": ("admin", False, None),
        "narrow": (None, True, None),
        "publisher": (None, False, "root.acme"),
        "writer": ("write", False, None),
    }
    tokens = {token["name"]: token["id"] for token in audience["tokens"]}
    assert list(tokens) == ["admin-agent", "narrow", "writer"]
    assert admin.bundled("root.acme", as_token=tokens["writer"]) == ["behind"]
    admin.get("/bundles/root.acme", 404, as_user="publisher")
    writer.get("/bundles/root.acme", 403, as_user="admin-agent")
    writer.get("/folders/root.acme/audience", 403)


def test_receipts_are_kept_for_good_unless_a_limit_is_set(admin, settings):
    now = timezone.now()
    for days, path in ((0, "root.acme"), (4_000, "root.globex")):
        with time_machine.travel(now + timedelta(days=days)):
            admin.bundled(path)
    assert len(admin.get("/receipts")["results"]) == 2
    with time_machine.travel(now + timedelta(days=4_029)):
        tasks.forget_old_receipts()
        assert len(admin.get("/receipts")["results"]) == 2
        settings.CONFIG = replace(settings.CONFIG, receipt_days=30)
        tasks.forget_old_receipts()
        assert [receipt["path"] for receipt in admin.get("/receipts")["results"]] == ["root.globex"]


def test_an_undo_previews_as_skipped_what_is_above_the_callers_level(admin):
    jo, since = person("jo", "write"), now()
    agent = own_token(jo)
    moved, rule = admin.remember("moved", path="root")["id"], admin.remember("rule", path="root")["id"]
    for pending in (
        agent.remember("for all", path="root"),
        agent.patch(f"/memories/{moved}", path="root.acme"),
        agent.remember("exception", overrides=rule),
    ):
        admin.post(f"/proposals/{pending['proposal']}/approve")
    agent.remember("closed", path="root.globex")
    admin.patch("/folders/root.globex", archived=True)
    agent.remember("own")

    previewed = undo.preview(jo, agent.get("/tokens")["results"][0]["id"], undo.UndoQuery(since=since))["steps"]
    assert [step["title"] for step in previewed if step["step"] != "skip"] == ["own"]
    assert [step["step"] for step in undone(jo, agent, since)["steps"]] == [step["step"] for step in previewed]
