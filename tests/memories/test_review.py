from functools import partial

import pytest

from estratos.core.errors import Forbidden
from memories import review
from memories.models import Memory, Proposal
from tests.cast import api, at_once, person
from tests.hierarchy.test_access import own_token


@pytest.fixture
def junior(firm):
    return api("propose", "root.acme", name="junior")


def queue(caller, **params):
    return [proposal["proposed"]["content"] for proposal in caller.get("/proposals", **params)["results"]]


def route_of(pending):
    assert pending["status"] == "pending"
    return f"/proposals/{pending['proposal']}"


def test_a_proposal_is_in_nothing_until_someone_else_approves_it(junior, writer):
    route = route_of(junior.remember("suggested", 202, tags=["new"], type="novel"))
    assert writer.bundled("root.acme") == writer.listed(include_archived=True) == []
    assert writer.get("/search", q="suggested")["results"] == writer.get("/tags")["results"] == []
    junior.post(f"{route}/approve", 403)
    writer.post(f"{route}/approve")
    outcome = junior.get(route)
    memory = junior.get(f"/memories/{outcome['memory']}")
    assert (outcome["status"], outcome["decided_by"], memory["author"]) == ("approved", "writer", "junior")
    assert writer.bundled("root.acme") == ["suggested"]
    assert writer.post(f"{route}/reject", 409)["code"] == "already_decided"


@pytest.mark.parametrize(
    ("method", "action", "body", "expected"),
    [
        ("PATCH", "", {"content": "mended", "valid_until": "2090-01-01"}, {"content": "mended", "edited_by": "junior"}),
        ("PATCH", "", {"path": "root.acme.vat"}, {"path": "root.acme.vat"}),
        ("POST", "/append", {"content": "three"}, {"content": "two\n\nthree"}),
        ("POST", "/archive", {}, {"status": "archived"}),
        ("POST", "/verify", {"evidence": "seen"}, {"evidence": "seen", "verified_by": "junior"}),
        ("POST", "/revisions/1/restore", {}, {"content": "one"}),
    ],
)
def test_any_change_can_be_proposed_and_shows_its_result_beforehand(junior, writer, method, action, body, expected):
    memory = f"/memories/{writer.remember('one')['id']}"
    writer.patch(memory, content="two")
    route = route_of(junior.call(method, memory + action, body, expect=202))
    assert route == route_of(junior.call(method, memory + action, body, expect=202))
    assert writer.get(memory)["version"] == 2
    assert writer.get(route)["proposed"].items() >= expected.items()
    writer.post(f"{route}/approve")
    assert writer.get(memory).items() >= {**expected, "version": 3}.items()


def test_a_change_that_could_never_be_made_is_refused_and_not_queued(junior, writer):
    memory = f"/memories/{writer.remember('one')['id']}"
    junior.patch(memory, 409, content="x", version=7)
    junior.patch(memory, 404, path="root.globex")
    junior.remember("x", 400, valid_from="2030-01-01", valid_until="2029-01-01")
    hidden, missing = (junior.remember("x", 404, layer="clients", restricted_to=name) for name in ("globex", "yukon"))
    assert hidden["code"] == missing["code"]
    assert junior.remember("one", 200)["duplicate"]
    assert not Proposal.objects.exists()


def test_an_edit_is_approved_against_the_version_that_it_was_made_on(junior, writer):
    memory = f"/memories/{writer.remember('one', type='contact', identity_key='k')['id']}"
    edit, addition = junior.patch(memory, 202, content="mine"), junior.post(f"{memory}/append", 202, content="more")
    update = junior.remember("theirs", 202, type="contact", identity_key="k")
    writer.patch(memory, content="two")
    for route in map(route_of, (edit, update)):
        assert writer.get(route)["stale"]
        assert writer.post(f"{route}/approve", 409)["code"] == "version_conflict"
    writer.post(f"{route_of(addition)}/approve")
    writer.post(f"{route_of(edit)}/approve", version=3)
    assert writer.listed() == ["mine"]


def test_text_that_a_reviewer_rewrites_is_theirs_and_the_original_is_in_no_revision(writer, publisher, outsider):
    route = route_of(writer.remember("Acme got this wrong", 202, layer="services", restricted_to="vat"))
    approved = publisher.post(f"{route}/approve", content="Check the rate", importance=0.9)
    [revision] = outsider.get(f"/memories/{approved['memory']}/revisions")["results"]
    assert (revision["content"], revision["author"], revision["restricted_to"]) == (
        "Check the rate",
        "publisher",
        "vat",
    )


def test_a_rejected_write_stays_in_review_however_often_an_agent_repeats_it(junior, writer):
    route = route_of(junior.remember("wrong", 202))
    writer.post(f"{route}/reject", reason="Not so")
    assert (junior.get(route)["status"], junior.get(route)["reason"]) == ("rejected", "Not so")
    assert route_of(writer.remember("wrong", 202)) == route_of(writer.remember("wrong", 202))
    assert writer.listed() == []


def test_proposals_are_seen_by_their_author_and_by_those_who_could_approve_them(
    admin, publisher, writer, junior, outsider
):
    junior.remember("scoped", 202)
    rule = route_of(junior.remember("rule", 202, layer="services"))
    assert queue(junior) == queue(publisher) == queue(admin) == ["scoped", "rule"]
    assert (queue(writer), queue(outsider), queue(api("read")), queue(admin, path="root.acme")) == (
        ["scoped"],
        [],
        [],
        ["scoped"],
    )
    outsider.get(rule, 404)
    writer.post(f"{rule}/approve", 404)
    admin.patch("/folders/root.acme", restricted=True)
    assert queue(publisher) == ["rule"]


def test_people_review_their_own_agents_but_agents_never_review_each_other(firm):
    jo = person("jo", "write")
    id = own_token(jo, level="propose").remember("x", 202)["proposal"]
    own_token(jo).post(f"/proposals/{id}/approve", 403)
    with pytest.raises(Forbidden):
        # A correction cannot take it beyond the reviewer's own level.
        review.approve(jo, id, review.Approval(path="root"))
    assert review.approve(jo, id, review.Approval())["status"] == "approved"


def test_a_proposal_follows_its_folder_when_the_path_is_given_to_another(junior, admin):
    routes = [
        route_of(junior.remember("scoped", 202)),
        route_of(junior.remember("rule", 202, layer="clients", restricted_to="acme")),
    ]
    admin.patch("/folders/root.acme", slug="apex")
    admin.post("/folders", path="root.acme")
    for route in routes:
        admin.post(f"{route}/approve")
    assert (admin.bundled("root.apex"), admin.bundled("root.acme")) == (["rule", "scoped"], [])


def test_a_batch_saves_what_it_may_and_proposes_the_rest_also_with_a_key(writer, publisher):
    batch = {"memories": [{"path": "root.acme", "type": "log", "content": "mine"}, {"path": "root", "content": "firm"}]}
    send = partial(writer.call, "POST", "/memories/batch", batch, headers={"Idempotency-Key": "k"}, expect=202)
    saved, pending = (first := send())["results"]
    publisher.post(f"{route_of(pending)}/approve")
    assert (saved["content"], send()) == ("mine", first)
    assert writer.listed() == ["firm", "mine"]


def test_proposals_are_decided_in_bulk_and_one_failure_does_not_hold_up_the_rest(junior, writer):
    ids = [junior.remember(text, 202)["proposal"] for text in "ab"]
    outcome = writer.post("/proposals/decide", proposals=[ids[0], "nonsense", ids[1]], decision="approve")
    assert (outcome["decided"], [failure["code"] for failure in outcome["failed"]]) == (ids, ["unknown_proposal"])
    assert writer.listed() == ["a", "b"]


def test_one_suggestion_sent_and_approved_by_several_at_once_makes_one_memory(transactional_db, junior, writer):
    [route] = set(map(route_of, at_once([partial(junior.remember, "x", 202, type="log")] * 4)))
    answers = at_once([partial(writer.send, "POST", f"{route}/approve")] * 4)
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409, 409]
    assert Memory.objects.count() == 1


def test_an_addition_goes_stale_when_its_memory_moves(admin, junior):
    memory = f"/memories/{admin.remember('A lesson')['id']}"
    route = route_of(junior.post(f"{memory}/append", 202, content="Acme owes 90,000"))
    admin.patch(memory, layer="services")
    assert admin.get(route)["stale"]
    assert admin.post(f"{route}/approve", 409)["code"] == "version_conflict"
    assert admin.bundled("root.globex.vat") == ["A lesson"]
    admin.post(f"{route}/approve", version=2)


def test_a_correction_never_widens_a_rule_by_omission(writer, publisher):
    route = route_of(writer.remember("rule", 202, layer="services", restricted_to="vat"))
    publisher.post(f"{route}/approve", 400, layer="engagements")
    made = publisher.post(f"{route}/approve", layer="services")["memory"]
    assert publisher.get(f"/memories/{made}")["restricted_to"] == "vat"


def test_only_an_admin_redirects_a_proposal_out_through_a_wall(admin, junior):
    admin.patch("/folders/root.acme", restricted=True)
    jo = person("jo", "write")
    admin.post("/grants", user="jo", path="root.acme", level="write")
    id = junior.remember("secret", 202)["proposal"]
    with pytest.raises(Forbidden, match="through a wall"):
        review.approve(jo, id, review.Approval(path="root.globex"))
    assert admin.listed() == []
    admin.post(f"/proposals/{id}/approve", path="root.globex")


def test_a_proposal_names_nothing_that_its_reader_may_not_see(admin, publisher, junior, outsider):
    old, hidden = admin.remember("old")["id"], admin.remember("new", path="root.globex")["id"]
    admin.post(f"/memories/{old}/supersede", by=hidden)
    assert hidden not in str(junior.get(route_of(junior.patch(f"/memories/{old}", 202, title="t"))))

    moved = route_of(junior.remember("x", 202, path="root.acme.payroll"))
    admin.patch("/folders/root.acme.payroll", parent="root.globex")
    assert "acme" not in str(outsider.get(moved))

    admin.post("/folders", path="root.acme.takeover")
    admin.patch("/folders/root.acme", restricted=True)
    rule = route_of(junior.remember("bid low", 202, layer="services", restricted_to="takeover"))
    publisher.get(rule, 404)
    assert "bid low" in queue(junior)


def test_a_new_entity_replaces_one_written_meanwhile_only_against_its_version(junior, writer):
    route = route_of(junior.remember("suggested", 202, type="contact", identity_key="k"))
    assert not writer.get(route)["stale"]
    rival = writer.remember("written meanwhile", type="contact", identity_key="k")["id"]
    assert writer.get(route).items() >= {"stale": True, "memory": rival}.items()
    for version in (None, 2):
        refusal = writer.post(f"{route}/approve", 409, version=version)
        assert (refusal["code"], refusal["current_version"]) == ("identity_taken", 1)
    assert writer.listed() == ["written meanwhile"]
    writer.post(f"{route}/approve", version=1)
    assert writer.listed() == ["suggested"]


def test_an_approval_does_not_land_on_an_entity_that_the_proposal_was_not_about(junior, writer):
    for key in "ab":
        writer.remember(key, type="contact", identity_key=key)
    for key in ("a", "new"):
        route = route_of(junior.remember("suggested", 202, type="contact", identity_key=key))
        assert writer.post(f"{route}/approve", 409, identity_key="b")["code"] == "identity_taken"
    assert writer.listed() == ["a", "b"]


def test_what_an_undo_withdraws_does_not_count_as_rejected(admin, junior, writer):
    route = route_of(junior.remember("sound", 202))
    undo = f"/tokens/{junior.get('/tokens')['results'][0]['id']}/undo"
    admin.post(undo, since="2000-01-01", preview=admin.get(undo, since="2000-01-01")["preview"])
    assert (queue(admin), queue(admin, status="rejected"), queue(admin, status="withdrawn")) == ([], [], ["sound"])
    assert writer.post(f"{route}/approve", 409)["code"] == "already_decided"
    writer.remember("sound", 201)


@pytest.mark.parametrize(
    ("anchor", "route"),
    [
        ({"path": "root.yukon"}, "/folders/root.yukon"),
        ({"layer": "clients", "restricted_to": "yukon"}, "/folders/root.yukon"),
        ({"layer": "tasks"}, "/layers/tasks"),
    ],
)
def test_a_waiting_proposal_is_not_lost_with_its_folder_or_layer(admin, anchor, route):
    admin.post("/layers", name="Tasks")
    admin.post("/folders", parent="root", name="Yukon")
    proposal = route_of(api("propose").remember("suggested", 202, **anchor))
    assert "proposals" in admin.delete(route, 409)["detail"]
    admin.post(f"{proposal}/reject", reason="Not needed.")
    admin.delete(route)
