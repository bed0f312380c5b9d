"""What a new firm meets: the sample, its first rules, its first reviews, and a forgotten password."""

import pytest
from django.test import Client

from estratos.accounts.actors import OPERATOR
from hierarchy.models import Folder
from memories import editing
from memories.demo import has_demo, load_demo, remove_demo
from memories.models import Memory
from tests.browser import signed_in_client
from tests.cast import api, person
from tests.dashboard.conftest import code_of, remember
from tests.hierarchy.test_access import own_token


def test_the_sample_is_the_work_of_its_staff_and_their_agent(db):
    load_demo(OPERATOR)
    bundle = api("read").get("/bundles/root.pennine-joinery.vat", format="markdown")
    assert "by margaret (person), verified by margaret (person)" in bundle
    assert "by bookkeeping-agent (agent)" in bundle
    assert "operator" not in bundle


def test_removing_the_sample_keeps_what_people_wrote_and_is_for_admins(db):
    load_demo(OPERATOR)
    person("maya", "admin"), person("tom", "publish")
    maya, tom = signed_in_client("maya"), signed_in_client("tom")
    own = remember("Ours.", path="root.okafor-design.vat")["id"]
    reworded = Memory.objects.get(title="How we write to clients").pk
    editing.update_memory(OPERATOR, reworded, editing.MemoryChange(content="In Welsh."))

    assert "Remove the sample" in maya.get("/").text
    assert "Remove the sample" not in tom.get("/").text
    assert tom.post("/welcome/remove-sample").status_code == 403
    assert "on them: Okafor Design, “How we write to clients”." in maya.post("/welcome/remove-sample", follow=True).text
    assert set(Memory.objects.values_list("pk", flat=True)) == {own, reworded}
    assert [folder.path for folder in Folder.objects.filter(level=1)] == ["root.okafor-design"]
    assert "Remove the sample" not in maya.get("/").text


def test_removing_the_sample_keeps_peoples_folders_proposals_and_evidence(db):
    load_demo(OPERATOR)
    admin, agent = api(), api("propose")
    ids = dict(Memory.objects.values_list("title", "pk"))
    admin.post("/folders", path="root.pennine-joinery.audit")
    admin.patch("/folders/root.camden-roasters.vat", description="Quarterly.")
    agent.remember("Waiting.", path="root.okafor-design.vat")
    agent.patch(f"/memories/{ids['VAT timetable']}", content="Also waiting.")
    admin.post(f"/memories/{ids['Payroll cut-off']}/verify", evidence="Our manual.")
    admin.patch(f"/memories/{ids['Where working papers go']}", metadata={"drive": "S"})
    admin.post(f"/memories/{ids['How we write to clients']}/archive")
    admin.patch("/folders/root.harbour-view-dental", external_id="")
    admin.post("/folders", path="root.real", external_id="HV-031")

    remove_demo(OPERATOR)
    assert Folder.objects.filter(level=1).count() == 5
    assert len(admin.get("/proposals")["results"]) == 2
    kept = {"VAT timetable", "Payroll cut-off", "Where working papers go"}
    assert set(Memory.objects.values_list("title", flat=True)) == kept
    assert not has_demo(OPERATOR)


@pytest.mark.parametrize("has_rule", [False, True])
def test_after_the_sample_presets_are_offered_only_if_one_can_be_chosen(db, has_rule):
    load_demo(OPERATOR)
    person("maya", "admin")
    maya = signed_in_client("maya")
    if has_rule:
        api().remember("See the fuel receipts.", layer="services", restricted_to="vat")
    welcome = maya.post("/welcome/remove-sample", follow=True).text
    assert ("Use these layers" in welcome, "import a list of them" in welcome) == (not has_rule, has_rule)
    assert maya.post("/welcome", {"preset": "law"}).status_code == (409 if has_rule else 302)


def test_a_firm_that_never_had_the_sample_loses_nothing_to_its_removal(maya):
    api().post("/folders", path="root.real", external_id="PJ-014")
    remember(source="sample")
    maya.post("/welcome/remove-sample")
    assert Memory.objects.count() == 1
    assert Folder.objects.filter(path="root.real").exists()


def test_the_whole_firm_is_an_answer_of_its_own_in_the_editor(maya):
    assert "Reaches every folder" in maya.get("/memories/reach?where=firm").text
    page = maya.post("/memories/new", {"where": "firm", "path": "root.acme", "content": "Be brief."}).url
    assert Memory.objects.get().folder.path == "root"
    assert 'value="firm" checked' in maya.get(f"{page}/edit").text


def test_a_replacement_for_one_client_is_confirmed_before_a_rule_ends_for_all(maya):
    address = f"/memories/new?replaces={remember(path='root')['id']}"
    narrower = {"where": "scoped", "path": "root.acme", "content": "Monthly."}
    refused = maya.post(address, narrower)
    assert (code_of(refused), Memory.objects.count()) == ("would_narrow", 1)
    assert 'name="confirm"' in refused.text
    maya.post(address, narrower | {"confirm": "on"})
    assert api().bundled("root.globex") == []


@pytest.mark.parametrize("wider", [{"path": "root"}, {"layer": "services"}, {"path": "root.globex"}])
def test_a_chosen_successor_that_reaches_fewer_folders_is_confirmed_first(maya, wider):
    rule, narrow = api().remember("rule", **wider)["id"], remember("Monthly.")["id"]
    assert code_of(maya.post(f"/memories/{rule}/supersede", {"by": narrow})) == "would_narrow"
    assert api().bundled("root.globex.vat") == ["rule"]
    maya.post(f"/memories/{rule}/supersede", {"by": narrow, "confirm": "on"})
    assert api().bundled("root.globex.vat") == []


def test_a_proposal_names_its_token_only_to_admins_and_the_owner(maya, tom):
    memory = remember("Pays on the 1st.")["id"]
    agent = own_token(person("jo", "propose"), level="propose", name="Globex bot")
    proposal = agent.patch(f"/memories/{memory}", content="Pays on the 2nd.")["proposal"]
    editor = maya.get(f"/review/{proposal}/edit").text
    assert "Suggested by the agent Globex bot (for jo)" in editor
    assert "<del>1st</del>" in editor
    assert "Globex bot (for jo)" in signed_in_client("jo").get("/review").text
    queue = tom.get("/review").text
    assert proposal in queue
    assert "Globex" not in queue


def test_activity_and_receipts_name_a_token_only_to_those_who_manage_it(maya, tom):
    jo = person("jo", "write")
    agent, sibling = own_token(jo, name="Globex bot"), own_token(jo, name="Acme bot", path="root.acme")
    agent.remember("Pays late.")
    agent.bundled("root.acme")
    own_token(jo, name="Globex drafter", level="propose").remember("Pays early.")
    for route in ("/activity", "/receipts"):
        assert "Globex bot (for jo)" in maya.get(route).text
        assert "Globex bot (for jo)" in signed_in_client("jo").get(route).text
        assert "Globex bot" not in tom.get(route).text
    assert agent.get("/receipts")["results"][0]["token_name"] == "Globex bot"
    api("read", name="Night Job").bundled("root.acme")
    assert api().get("/receipts")["results"][0]["token_name"] is None
    for route in ("/activity", "/proposals"):
        assert "Pays" in (listed := str(sibling.get(route)))
        assert "Globex" not in listed


def test_the_only_admin_gets_back_in_by_a_link_from_the_command_line(firm, start_web):
    person("maya", "admin")
    server = start_web()
    link = server.run("user", "link", "Maya").stdout.strip()
    browser = Client()
    browser.post(link[link.index("/join/") :], {"password": "another long phrase"})
    assert browser.get("/admin/people").status_code == 200
    assert server.run("user", "link", "nobody").returncode


def test_a_refused_supersession_still_shows_the_chosen_memory_by_its_title(maya):
    rule, narrow = remember(path="root")["id"], remember("Monthly.", title="Acme & VAT")["id"]
    assert 'data-label="Acme &amp; VAT"' in maya.post(f"/memories/{rule}/supersede", {"by": narrow}).text
    assert code_of(maya.post(f"/memories/{rule}/supersede", {"by": "no\x00id"})) is not None


def test_an_imported_description_keeps_its_lines(maya):
    api().patch("/folders/root.acme", description="Partner: Tom\nYear end: March")
    assert "Partner: Tom<br>Year end: March" in maya.get("/folders/root.acme").text
