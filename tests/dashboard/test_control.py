"""The pages for review, exceptions, walls, time travel, undo and erasing."""

import re
from io import BytesIO
from zipfile import ZipFile

import pytest
from django.utils import timezone

from tests.browser import signed_in_client
from tests.cast import api, person


def colleague(username, level, path="root.acme"):
    person(username, level, path)
    return signed_in_client(username)


@pytest.fixture
def boss(firm):
    return colleague("boss", "admin", "root")


@pytest.fixture
def senior(firm):
    return colleague("senior", "write")


@pytest.fixture
def intern(firm):
    return api("propose", "root.acme", name="intern")


def hidden(page, name):
    return re.search(f'name="{name}" value="([^"]*)"', page.text)[1]


def waiting(browser):
    found = re.search(r'class="waiting">(\d+)', browser.get("/tokens").text)
    return int(found[1]) if found else 0


def test_the_queue_shows_the_difference_the_reach_and_similar_memories_to_reviewers_alone(senior, intern, writer):
    memory = writer.remember("Files quarterly by post.")["id"]
    writer.remember("The year ends in March every year.", title="Year end")
    intern.patch(f"/memories/{memory}", 202, content="Files monthly by post.")
    repeat = intern.remember("The year ends in March, every year!", 202, title="Year end")["proposal"]
    for address in ("/", "/review"):
        assert "Files <del>quarterly </del><ins>monthly </ins>by post." in senior.get(address).text
    bearing = senior.get(f"/review/{repeat}/bearing").text
    assert "Reaches 1 folder" in bearing
    assert "Something like this is already written" in bearing
    stranger = colleague("stranger", "write", "root.globex")
    assert (waiting(senior), waiting(stranger)) == (2, 0)
    assert "monthly" not in stranger.get("/").text + stranger.get("/review").text
    assert [stranger.get(f"/review/{repeat}{page}").status_code for page in ("", "/bearing", "/edit")] == [404] * 3


def test_several_are_decided_at_once_and_a_rejection_asks_why(senior, intern, writer):
    one, two, three, four = (intern.remember(f"Fact {number}.", 202)["proposal"] for number in range(4))
    assert "Why not?" in senior.post("/review/decide", {"decision": f"reject:{one}", "proposals": [two]}).text
    assert waiting(senior) == 4
    senior.post("/review/decide", {"decision": "reject", "proposals": [one], "reason": "Not so."})
    assert intern.get(f"/proposals/{one}")["reason"] == "Not so."
    page = senior.post("/review/decide", {"decision": "approve", "proposals": [one, two, three]}, follow=True).text
    assert "Approved 2 proposals." in page
    assert "Could not approve 1 proposal." in page
    assert writer.listed() == ["Fact 1.", "Fact 2."]
    assert intern.get(f"/proposals/{four}")["status"] == "pending"


def test_a_stale_edit_is_approved_only_against_the_version_that_was_shown(senior, intern, writer):
    memory = writer.remember("Files quarterly.")["id"]
    address = f"/review/{intern.patch(f'/memories/{memory}', 202, content='Files monthly.')['proposal']}"
    writer.patch(f"/memories/{memory}", title="Filing")
    assert senior.post(address, {"decision": "approve"}).status_code == 409
    page = senior.get(address)
    assert "<ins>Filing</ins>" in page.text
    senior.post(address, {"decision": "approve", "version": hidden(page, "version")})
    now = writer.get(f"/memories/{memory}")
    assert (now["title"], now["content"]) == ("Filing", "Files monthly.")


def test_a_rule_for_a_layer_that_no_longer_takes_any_can_still_be_opened_and_rejected(boss, intern, admin):
    address = f"/review/{intern.remember('A rule.', 202, layer='services')['proposal']}"
    admin.patch("/layers/services", allow_tagged=False)
    assert "Reject" in boss.get(address).text
    assert boss.post(address, {"decision": "approve"}).status_code == 400
    boss.post(address, {"decision": "reject"})
    assert waiting(boss) == 0


def test_a_reviewer_corrects_an_addition_or_an_edit_before_approving(senior, intern, writer):
    memory = writer.remember("Files quarterly.", tags=["vat"])["id"]
    addition = intern.post(f"/memories/{memory}/append", 202, content="Pays laet.")["proposal"]
    assert ">\nPays laet.</textarea>" in senior.get(f"/review/{addition}/edit").text
    senior.post(f"/review/{addition}/edit", {"content": "Pays late.", "version": ""})
    assert writer.listed() == ["Files quarterly.\n\nPays late."]
    edit = intern.patch(f"/memories/{memory}", 202, content="Files monthly.")["proposal"]
    senior.post(f"/review/{edit}/edit", {"content": "Files monthly.", "title": "Filing", "version": ""})
    now = writer.get(f"/memories/{memory}")
    assert (now["title"], now["content"], now["tags"]) == ("Filing", "Files monthly.", ["vat"])


def test_correcting_an_addition_shows_that_its_memory_has_moved(senior, intern, writer):
    memory = writer.remember("Files quarterly.", path="root.acme.vat")["id"]
    addition = intern.post(f"/memories/{memory}/append", 202, content="Pays late.")["proposal"]
    writer.patch(f"/memories/{memory}", path="root.acme")
    assert "The memory has changed since" in senior.get(f"/review/{addition}/edit").text


def test_staff_who_may_only_propose_are_told_so_at_every_edit_and_see_the_outcome(senior, writer):
    junior, memory, other = colleague("junior", "propose"), writer.remember("One.")["id"], writer.remember("Two.")["id"]
    rule = api().remember("A rule.", layer="clients")["id"]
    assert "Send for review" in junior.get("/memories/new").text
    for address, sent in {
        f"/memories/{memory}/edit": {"content": "Uno."},
        f"/memories/{memory}/append": {"content": "More."},
        f"/memories/{memory}/verify": {"evidence": "The file"},
        f"/memories/{memory}/supersede": {"by": other},
        f"/memories/{memory}/archive": {},
        f"/memories/{rule}/exception": {"path": "root.acme", "content": "Not here."},
        f"/memories/new?replaces={memory}": {"content": "Newer."},
        "/memories/new": {"path": "root.acme", "content": "New."},
    }.items():
        page = junior.post(address, sent, follow=True)
        assert "Sent for review." in page.text, address
        assert ("The earlier memory stays" in page.text) == ("replaces" in address)
        assert 'value="approve' not in page.text
    assert writer.listed() == ["A rule.", "One.", "Two."]
    senior.post(page.redirect_chain[-1][0], {"decision": "reject", "reason": "We have that."})
    assert "We have that." in junior.get("/review?status=rejected").text


def test_an_exception_is_flagged_with_what_changed_until_someone_keeps_it(boss, admin):
    rule = admin.remember("Invoice monthly.", layer="clients", title="Billing", type="decision", importance=0.9)["id"]
    boss.post(f"/memories/{rule}/exception", {"path": "root.acme", "content": "Invoice quarterly.", "title": "Ours"})
    [exception] = admin.get("/memories", overrides=rule)["results"]
    assert (exception["type"], exception["importance"]) == ("decision", 0.9)
    address = f"/memories/{exception['id']}"
    assert address in boss.get(f"/memories/{rule}").text
    assert "Exception to “Billing”" in boss.get("/folders/root.acme.vat").text
    assert "Look again" not in boss.get("/").text
    admin.patch(f"/memories/{rule}", content="Invoice weekly.")
    assert "Look again" in boss.get("/").text
    page = boss.get(address)
    assert "Invoice <del>monthly</del><ins>weekly</ins>." in page.text
    boss.post(f"{address}/keep-exception", {name: hidden(page, name) for name in ("overrides", "version")})
    assert "Look again" not in boss.get("/").text
    assert admin.bundled("root.acme") == ["Invoice quarterly."]


def test_a_rules_page_lists_only_the_exceptions_that_one_may_see(senior, admin):
    rule = admin.remember("Invoice monthly.", layer="clients")["id"]
    admin.remember("Zebrafish.", path="root.globex", overrides=rule)
    page = senior.get(f"/memories/{rule}").text
    assert "Zebrafish" not in page
    assert "Exceptions" not in page


def test_a_wall_names_who_loses_access_and_shows_what_they_get(boss, senior, admin):
    partner = colleague("partner", "write", "root")
    api("read", name="Firm-wide bot")
    admin.remember("Zebrafish.")
    asking = boss.get("/folders/root.acme/wall").text
    assert "2 accounts and 1 token will lose access" in asking
    assert "senior" not in asking
    assert "Zebrafish" in boss.get("/folders/root.acme/as?as_user=partner").text
    boss.post("/folders/root.acme/wall", {"restricted": "true"})
    assert partner.get("/folders/root.acme").status_code == 404
    admitted, stopped = boss.get("/folders/root.acme.vat/access").text.split("Kept out by the wall")
    assert "as_user=senior" in admitted
    assert "as_user=partner" in stopped
    page = boss.get("/folders/root.acme/as?as_user=partner").text
    assert "gets no bundle" in page
    assert "Zebrafish" not in page
    boss.post("/folders/root.acme/access", {"user": "partner", "level": "read"})
    assert partner.get("/folders/root.acme").status_code == 200
    for page in ("access", "wall", "as?as_user=boss", "erase"):
        assert senior.get(f"/folders/root.acme/{page}").status_code == 403
    assert senior.post("/folders/root.acme/wall", {"restricted": "false"}).status_code == 403
    boss.post("/folders/root.acme/wall", {"restricted": "false"})
    assert not admin.get("/folders/root.acme")["restricted"]


def test_the_past_is_shown_by_date_by_difference_and_by_receipt(boss, senior, admin, reader):
    memory, gone = admin.remember("Files quarterly.")["id"], admin.remember("Pays by cheque.")["id"]
    reader.get("/bundles/root.acme")
    then = timezone.localtime()
    admin.patch(f"/memories/{memory}", content="Files monthly.")
    admin.post(f"/memories/{gone}/archive")
    past = senior.get("/folders/root.acme/past", {"as_of": then.date(), "time": then.time()}).text
    assert "quarterly" in past
    assert "monthly" not in past
    changed = senior.get("/folders/root.acme/changes", {"since": then.isoformat()}).text
    assert "<del>quarterly</del><ins>monthly</ins>" in changed
    assert 'class="difference removed">Pays by cheque.' in changed
    assert senior.get("/folders/root.acme/past?as_of=soon").status_code == 400
    [receipt] = re.findall(r"/receipts/\d+", boss.get("/receipts?path=root.acme").text)
    assert "This is exactly what it got" in boss.get(receipt).text
    assert senior.get(receipt).status_code == 404
    admin.delete(f"/memories/{gone}")
    page = boss.get(receipt).text
    assert "This is not exactly what it got" in page
    assert "cheque" not in page


def test_an_undo_does_only_what_its_preview_showed(boss, senior, admin, writer):
    memory = admin.remember("Right.")["id"]
    writer.patch(f"/memories/{memory}", content="Wrong.")
    [token] = [one["id"] for one in admin.get("/tokens")["results"] if one["name"] == "writer"]
    address = f"/tokens/{token}/undo?since=2020-01-01"
    page = boss.get(address)
    assert "Back to version 1" in page.text
    writer.remember("Worse.")
    page = boss.post(address, {"preview": hidden(page, "preview")})
    assert (page.status_code, admin.listed()) == (409, ["Worse.", "Wrong."])
    admin.delete(f"/tokens/{token}")
    assert f"/tokens/{token}/undo" in boss.get("/tokens?revoked=true").text
    assert senior.post(address, {"preview": hidden(page, "preview")}).status_code == 404
    assert "Undone for 2 memories" in boss.post(address, {"preview": hidden(page, "preview")}).text
    assert admin.listed() == ["Right."]


def test_a_client_is_exported_and_then_erased_once_its_path_is_typed(boss, admin):
    admin.remember("Zebrafish.")
    admin.remember("Their own rule.", layer="clients", restricted_to="acme")
    admin.remember("Stays.", layer="clients", restricted_to="acme-ltd")
    page = boss.get("/folders/root.acme/erase")
    assert "Backups still hold it" in page.text
    export = ZipFile(BytesIO(boss.post("/export", {"path": hidden(page, "path")}).getvalue()))
    kept = b"".join(map(export.read, export.namelist()))
    assert [text in kept for text in (b"Zebrafish.", b"Their own rule.", b"Stays.")] == [True, True, False]
    assert boss.post("/folders/root.acme/erase", {"confirm": "Acme"}).status_code == 400
    assert admin.listed() == ["Stays.", "Their own rule.", "Zebrafish."]
    boss.post("/folders/root.acme/erase", {"confirm": "root.acme"})
    assert admin.listed() == ["Stays."]


def test_a_reviewer_is_shown_the_entity_that_approving_would_overwrite(senior, intern, writer):
    address = f"/review/{intern.remember('Ruth', 202, type='contact', identity_key='bookkeeper')['proposal']}"
    writer.remember("Tom, since March", type="contact", identity_key="bookkeeper")
    assert senior.post(address, {"decision": "approve"}).status_code == 409
    page = senior.get(address)
    assert "Tom, since March" in page.text
    senior.post(address, {"decision": "approve", "version": hidden(page, "version")})
    assert writer.listed() == ["Ruth"]
