from io import BytesIO
from pathlib import Path

import pytest
from django.contrib.auth.models import Group
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.core.files.storage import default_storage
from django.db import connection

from estratos.accounts.actors import OPERATOR
from estratos.accounts.models import User
from hierarchy import groups
from memories.attachments import extraction
from memories.transfer import jobs
from memories.transfer.protocol import Options
from tests.cast import api, person
from tests.hierarchy.test_folders import assert_tree_is_valid, tree


def holding(word):
    """The tables and stored files in which `word` stands."""
    places = []
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT t::text FROM {table} t WHERE t::text ILIKE %s LIMIT 1", [f"%{word}%"])
            places += [(table, row[:300]) for (row,) in cursor.fetchall()]
    stored = [file for file in Path(default_storage.location).rglob("*") if file.is_file()]
    return places + [file for file in stored if word.encode() in file.read_bytes()]


def test_after_an_erasure_no_trace_of_the_client_is_stored(admin, django_capture_on_commit_callbacks):
    admin.post("/folders", path="root.quagga-old.vat", create_folders=True)
    admin.patch("/folders/root.quagga-old", name="Quagga Ltd", external_id="QUAGGA-1")
    admin.remember("quagga terms", layer="clients", restricted_to="quagga-old")
    admin.patch("/folders/root.quagga-old", slug="quagga", restricted=True)
    admin.patch("/layers/clients", allowed_values=["acme", "globex", "quagga", "quagga-old"])
    agent = api("write", "root.quagga", name="quagga-bot")
    body = {
        "path": "root.quagga.vat",
        "content": "quagga",
        "tags": ["quagga-1"],
        "type": "quagga",
        "metadata": {"a": "quagga"},
    }
    fact = agent.call("POST", "/memories", body, headers={"Idempotency-Key": "1"})["id"]
    admin.patch("/tags/quagga-1", name="quagga-2")
    agent.call("POST", f"/memories/{fact}/attachments", b"quagga accounts", params={"name": "quagga.txt"})
    extraction.work()
    agent.call("POST", "/memories", {"layer": "services", "content": "quagga idea"}, headers={"Idempotency-Key": "2"})
    api("propose", "root.quagga").call(
        "PATCH", f"/memories/{fact}", {"content": "quagga!"}, headers={"Idempotency-Key": "3"}
    )
    deleted = admin.remember("quagga", layer="clients", restricted_to="quagga")["id"]
    admin.post(f"/memories/{deleted}/archive")
    admin.delete(f"/memories/{deleted}")
    promoted = admin.remember("quagga taught us", path="root.quagga", tags=["quagga-3"])["id"]
    admin.patch(f"/memories/{promoted}", layer="services")
    admin.patch(f"/memories/{promoted}", content="A lesson", tags=[])
    outside = admin.remember("replaced")["id"]
    admin.post(f"/memories/{outside}/supersede", by=fact)
    admin.post("/folders", path="root.quagga.gone")
    admin.delete("/folders/root.quagga.gone")
    admin.remember("moves with its folder", path="root.quagga.audit.q1", create_folders=True)
    for path in ("root.quagga.vat", "root.quagga.audit.q1"):
        agent.get(f"/bundles/{path}", q="quagga")
    admin.patch("/folders/root.quagga.audit", parent="root.globex")
    assert admin.get("/receipts")["results"]
    assert len(holding("quagga")) > 12

    counted = admin.get("/folders/root.quagga/erasure")
    counts = {"folders": 2, "memories": 2, "files": 1, "tokens": 2, "moved_out": 1}
    assert counted == {"path": "root.quagga", **counts, "namesakes": []}
    with django_capture_on_commit_callbacks(execute=True):
        assert admin.post("/folders/root.quagga/erasure", confirm="root.quagga") == counted
    assert holding("quagga") == []
    assert admin.bundled("root.globex.audit.q1") == ["A lesson", "moves with its folder"]
    assert admin.get("/search", q="quagga")["results"] == []
    assert [r["content"] for r in admin.get(f"/memories/{promoted}/revisions")["results"]] == ["A lesson"]
    admin.get("/bundles/root.quagga-old", 404)
    agent.get("/hierarchy", 401)
    assert_tree_is_valid()


def test_an_erasure_reaches_what_its_agents_and_visitors_left_elsewhere(
    admin, client, django_capture_on_commit_callbacks
):
    admin.remember("quagga to be", layer="clients", restricted_to="quagga")
    api("write").remember("quagga in advance", 202, layer="clients", restricted_to="quagga")
    admin.post("/folders", path="root.quagga.audit", create_folders=True)
    agent = api("write", "root.quagga", name="quagga-bot")
    admin.post("/types", name="quagga-visit")
    agent.remember("x", path="root.quagga", type="quagga-visit")
    promoted = agent.remember("A lesson", path="root.quagga")["id"]
    agent.post(f"/memories/{promoted}/verify")
    admin.patch(f"/memories/{promoted}", path="root")
    rule = admin.remember("Rule", path="root")["id"]
    admin.post(f"/proposals/{agent.patch(f'/memories/{rule}', 202, content='Better rule')['proposal']}/approve")
    agent.remember("leaves", path="root.quagga.audit")
    api("propose").remember("waits", 202, path="root.quagga.audit")
    admin.patch("/folders/root.quagga.audit", parent="root.globex")
    agent.get("/bundles/root.quagga")
    jo = person("jo", "admin")
    jobs.start(jo, [("quagga.md", BytesIO(b"quagga"))], Options(path="root.QUAGGA"))
    other = jobs.start(jo, [("a.md", BytesIO(b"a"))], Options(path="root.acme"))
    wrong = {"username": "jo", "password": "wrong", "next": "/folders/root.quagga", "held": "&content=quagga"}
    client.post("/login?next=/folders/root.quagga", wrong)
    client.force_login(User.objects.get(username="jo"), "django.contrib.auth.backends.ModelBackend")
    halfway = SessionStore()
    halfway["held"] = "&content=quagga"
    halfway.create()
    assert "quagga" in str(admin.get("/bundles/root.globex"))

    with django_capture_on_commit_callbacks(execute=True):
        admin.post("/folders/root.quagga/erasure", confirm="root.quagga")
    assert holding("quagga") == []
    assert "quagga" not in str(admin.get("/bundles/root.globex"))
    assert [session.pk for session in Session.objects.all()] == [client.session.session_key]
    assert jobs.unfinished(jo) == [other]
    assert admin.bundled("root.globex.audit") == ["A lesson", "Better rule", "leaves"]


def group(admin, name, *paths):
    made = groups.create_group(OPERATOR, groups.GroupName(name=name))
    for path in paths:
        admin.post("/grants", group=name, path=path, level="read")
    return made["id"]


def test_an_erasure_takes_the_groups_and_types_that_were_named_for_the_client_alone(admin):
    admin.post("/folders", path="root.quagga")
    person("jo")
    team = group(admin, "Quagga people", "root.quagga")
    groups.add_member(OPERATOR, team, groups.Member(user="jo"))
    groups.rename_group(OPERATOR, team, groups.GroupName(name="Team Quagga"))
    admin.post("/types", name="quagga-visit", guidance="A visit to Quagga")
    admin.patch("/types/quagga-visit", category="event")
    admin.remember("x", path="root.quagga", type="quagga-visit")
    assert admin.post("/folders/root.quagga/erasure", confirm="root.quagga")["namesakes"] == [
        {"kind": "group", "name": "Team Quagga", "erased": True},
        {"kind": "type", "name": "quagga-visit", "erased": True},
    ]
    assert holding("quagga") == []


def test_an_erasure_names_and_leaves_the_namesakes_that_may_be_of_other_use(admin):
    admin.post("/folders", path="root.quagga-mills")
    group(admin, "Quagga Mills and Acme", "root.quagga-mills", "root.acme")
    group(admin, "Quagga team", "root.quagga-mills")
    group(admin, "Quaggas", "root.quagga-mills")
    for path in ("root.quagga-mills", "root.acme"):
        admin.remember("x", path=path, type="quagga-mills-form")
    counted = admin.get("/folders/root.quagga-mills/erasure")
    assert [(one["name"], one["erased"]) for one in counted["namesakes"]] == [
        (name, False) for name in ("Quagga Mills and Acme", "Quagga team", "quagga-mills-form")
    ]
    assert admin.post("/folders/root.quagga-mills/erasure", confirm="root.quagga-mills") == counted
    assert Group.objects.count() == 3
    admin.get("/types/quagga-mills-form")
    group(admin, "VAT", "root.acme.vat")
    assert admin.get("/folders/root.acme.vat/erasure")["namesakes"] == [
        {"kind": "group", "name": "VAT", "erased": False}
    ]


def test_an_erasure_touches_only_its_own_subtree(admin):
    admin.patch("/folders/root.acme", slug="apex")
    admin.post("/folders", path="root.acme.audit")
    admin.post("/folders", path="root.acme")
    for path in ("root.acme", "root.acme-ltd", "root.apex.vat"):
        admin.remember(path, path=path)
        admin.bundled(path)
    admin.remember("rule", layer="services", restricted_to="vat")
    admin.remember("the new acme's", layer="clients", restricted_to="acme")
    admin.post("/folders/root.apex/erasure", confirm="root.apex")
    assert tree(admin) == ["root", "root.acme", "root.acme-ltd", "root.acme-ltd.vat", "root.globex", "root.globex.vat"]
    assert admin.listed() == ["root.acme", "root.acme-ltd", "rule", "the new acme's"]
    assert {receipt["path"] for receipt in admin.get("/receipts")["results"]} == {"root.acme", "root.acme-ltd"}
    assert (
        admin.bundled("root.acme", as_of="2090-01-01") == admin.bundled("root.acme") == ["the new acme's", "root.acme"]
    )


@pytest.mark.parametrize(
    ("level", "path", "confirm", "status"),
    [("publish", "root.acme", "root.acme", 403), ("admin", "root.acme", "acme", 400), ("admin", "root", "root", 400)],
)
def test_an_erasure_takes_an_admin_who_types_the_path(admin, level, path, confirm, status):
    admin.remember("kept")
    api(level).post(f"/folders/{path}/erasure", status, confirm=confirm)
    assert admin.listed() == ["kept"]
