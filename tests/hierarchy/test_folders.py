import random
from functools import partial

import pytest

from estratos.core import limits
from hierarchy.models import Folder
from tests.cast import api, at_once


def tree(caller, **params):
    return [folder["path"] for folder in caller.get("/hierarchy", **params)["folders"]]


def assert_tree_is_valid():
    folders = {folder.pk: folder for folder in Folder.objects.all()}
    edges = sorted(edge for folder in folders.values() for edge in (folder.lft, folder.rght))
    assert edges == list(range(1, 2 * len(folders) + 1))
    for folder in folders.values():
        below = {other.path for other in folders.values() if other.path.startswith(folder.path + ".")}
        assert {other.path for other in folders.values() if folder.lft < other.lft < folder.rght} == below
        assert (folder.level, folder.tree_id) == (folder.path.count("."), 1)
        if folder.parent_id:
            assert folder.path == f"{folders[folder.parent_id].path}.{folder.slug}"


def test_a_folder_takes_its_name_from_the_path_as_typed(admin):
    folder = admin.post("/folders", 201, path="Root.Łódź Timber", external_id="LT-1")
    assert (folder["path"], folder["name"], folder["layer"]) == ("root.łódź-timber", "Łódź Timber", "clients")
    assert tree(admin, external_id="LT-1") == tree(admin, q="łódź t") == ["root.łódź-timber"]
    assert admin.post("/folders", parent="root", name="Smith & Sons Ltd.")["path"] == "root.smith-sons-ltd"


def test_a_taken_slug_or_client_code_is_refused(admin):
    admin.patch("/folders/root.acme", external_id="A1")
    assert admin.post("/folders", 409, path="root.ACME")["code"] == "slug_taken"
    assert admin.post("/folders", 409, path="root.new", external_id="A1")["code"] == "external_id_taken"


def test_an_unknown_path_suggests_near_ones_that_the_caller_may_see(admin, outsider):
    assert admin.get("/bundles/root.acm.vat", 404)["suggestions"][0] == "root.acme.vat"
    assert admin.get("/bundles/globex.vat", 404)["suggestions"] == ["root.globex.vat"]
    assert outsider.get("/bundles/root.acm.vat", 404)["suggestions"] == []


def test_a_typo_never_invents_a_client(admin):
    before = tree(admin)
    admin.remember("x", 404, path="root.acmee.vat")
    admin.post("/folders", 404, path="root.acmee.vat")
    admin.remember("x", 404, path="rot.acme", create_folders=True)
    assert tree(admin) == before
    assert admin.remember("x", path="root.acmee.vat", create_folders=True)["path"] == "root.acmee.vat"


def test_folders_made_in_bulk_leave_the_tree_valid(admin):
    paths = [f"root.{client}.s{n}.e{n % 2}" for client in ("acme", "new", "globex") for n in range(4)]
    admin.post("/memories/batch", memories=[{"path": path, "content": "x"} for path in paths], create_folders=True)
    assert set(paths) < set(tree(admin))
    assert_tree_is_valid()


def test_a_rename_keeps_memories_grants_and_tokens_and_the_old_path_leads_there(admin, writer):
    writer.remember("kept", path="root.acme.vat")
    renamed = admin.patch("/folders/root.acme", slug="apex")
    assert [past["path"] for past in renamed["past_paths"]] == ["root.acme"]
    assert writer.get("/bundles/root.acme.vat")["path"] == "root.apex.vat"
    assert writer.bundled("root.apex.vat") == ["kept"]
    assert writer.remember("late", path="root.acme.audit", create_folders=True)["path"] == "root.apex.audit"
    assert "root.acme" not in tree(admin)


def test_an_old_path_given_to_another_folder_never_leads_into_the_former_one(admin):
    admin.remember("former", path="root.acme.vat")
    admin.patch("/folders/root.acme", slug="apex")
    admin.post("/folders", path="root.acme")
    assert admin.get("/bundles/root.acme")["path"] == "root.acme"
    admin.get("/bundles/root.acme.vat", 404)


def test_an_old_path_is_taken_over_only_by_a_caller_who_may_write_where_it_leads(admin, writer, publisher):
    admin.patch("/folders/root.globex", slug="initech")
    assert writer.patch("/folders/root.acme", 409, slug="globex")["code"] == "slug_taken"
    admin.patch("/folders/root.initech", restricted=True)
    assert publisher.post("/folders", 409, path="root.globex")["code"] == "slug_taken"
    assert admin.remember("x", path="root.globex")["path"] == "root.initech"
    writer.patch("/folders/root.acme", slug="zenith")
    assert writer.patch("/folders/root.zenith", slug="acme")["path"] == "root.acme"


def test_an_old_path_outlives_the_folder_that_was_above_it(admin):
    admin.post("/folders", path="root.initech")
    admin.patch("/folders/root.globex.vat", parent="root.initech")
    admin.delete("/folders/root.globex")
    assert admin.get("/bundles/root.globex.vat")["path"] == "root.initech.vat"
    admin.get("/bundles/root.globex", 404)


def test_rules_targeted_at_a_client_follow_its_rename(admin, writer):
    rule = admin.remember("rule", layer="clients", restricted_to="acme")
    writer.patch("/folders/root.acme", slug="apex")
    admin.post("/folders", path="root.acme")
    assert (admin.bundled("root.apex"), admin.bundled("root.acme")) == (["rule"], [])
    assert [r["version"] for r in writer.get(f"/memories/{rule['id']}/revisions")["results"]] == [2, 1]


def test_a_rule_written_for_a_clients_old_slug_reaches_the_client(admin):
    admin.patch("/folders/root.acme", slug="apex")
    assert admin.remember("rule", layer="clients", restricted_to="acme")["restricted_to"] == "apex"


def test_a_deeper_rename_that_changes_rules_shows_them_first_and_needs_publish(admin, writer, publisher):
    lost = admin.remember("vat rule", layer="services", restricted_to="vat")
    gained = admin.remember("audit rule", layer="services", restricted_to="audit", title="Audits")
    writer.patch("/folders/root.acme.vat", 403, slug="audit", confirm=True)
    refusal = admin.patch("/folders/root.acme.vat", 409, slug="audit")
    assert refusal["lost"] == [{"id": lost["id"], "title": "vat rule"}]
    assert refusal["gained"] == [{"id": gained["id"], "title": "Audits"}]
    publisher.patch("/folders/root.acme.vat", slug="audit", confirm=True)
    assert (admin.bundled("root.acme.audit"), admin.bundled("root.globex.vat")) == (["audit rule"], ["vat rule"])
    writer.patch("/folders/root.acme.payroll", slug="wages")


def test_a_move_touches_only_its_own_subtree(admin):
    admin.post("/folders", path="root.acme2")
    admin.post("/layers", name="Tasks")
    preview = admin.post("/folders/root.acme/preview", parent="root.globex")
    assert (preview["path"], preview["folders"]) == ("root.globex.acme", 4)
    admin.patch("/folders/root.acme", parent="root.globex")
    assert tree(admin, path="root.globex.acme") == [f"root.globex.acme{p}" for p in ("", ".payroll", ".vat", ".vat.q1")]
    assert {"root.acme-ltd", "root.acme-ltd.vat", "root.acme2"} < set(tree(admin))
    assert_tree_is_valid()


@pytest.mark.parametrize(
    ("path", "change", "code"),
    [
        ("root", {"parent": "root.acme"}, "root_is_fixed"),
        ("root", {"slug": "top"}, "root_is_fixed"),
        ("root", {"archived": True}, "root_is_fixed"),
        ("root.acme", {"parent": "root.acme.vat"}, "invalid_move"),
        ("root.acme", {"parent": "root.acme"}, "invalid_move"),
        ("root.acme", {"parent": "root.globex"}, "too_deep"),
        ("root.acme.vat", {"parent": "root.globex"}, "slug_taken"),
        ("root.acme", {"slug": "globex"}, "slug_taken"),
        ("root.acme-ltd.vat", {"parent": "root.acme.payroll"}, "folder_archived"),
        ("root.acme.payroll", {"parent": "root.acme-ltd"}, "folder_archived"),
    ],
)
def test_an_impossible_move_is_refused_and_the_tree_stays_intact(admin, path, change, code):
    admin.patch("/folders/root.acme-ltd", archived=True)
    before = tree(admin, include_archived=True)
    assert admin.send("PATCH", f"/folders/{path}", change).json()["code"] == code
    assert tree(admin, include_archived=True) == before
    assert_tree_is_valid()


def test_only_an_admin_moves_a_folder(publisher, reader):
    publisher.patch("/folders/root.acme.payroll", 403, parent="root.globex")
    reader.patch("/folders/root.acme.payroll", 403, parent="root.acme.vat")


def test_an_archived_folder_is_read_only_and_out_of_the_way(admin, writer):
    memory = writer.remember("old job", path="root.acme.vat.q1")
    writer.patch("/folders/root.acme.vat", archived=True)
    assert tree(writer) == ["root", "root.acme", "root.acme.payroll"]
    assert (writer.listed(), writer.listed(path="root.acme.vat")) == ([], ["old job"])
    assert writer.get("/bundles/root.acme.vat.q1")["archived"] is True
    assert "archived" in writer.get("/bundles/root.acme.vat.q1", format="markdown")
    assert writer.remember("more", 409, path="root.acme.vat.q1")["code"] == "folder_archived"
    writer.patch(f"/memories/{memory['id']}", 409, content="changed")
    writer.post("/folders", 409, path="root.acme.vat.q2")
    writer.patch("/folders/root.acme.vat", archived=False)
    writer.remember("more", path="root.acme.vat.q1")


def test_rules_targeted_at_an_archived_client_are_read_only_too(admin):
    rule = admin.remember("x", layer="clients", restricted_to="acme")["id"]
    admin.patch("/folders/root.acme", archived=True)
    assert admin.patch(f"/memories/{rule}", 409, content="y")["code"] == "folder_archived"


def test_a_folder_is_deleted_only_when_empty_and_takes_its_tokens_with_it(admin):
    token = api("read", "root.acme.payroll")
    memory = admin.remember("x", path="root.acme.payroll")
    admin.post(f"/memories/{memory['id']}/archive")
    assert admin.delete("/folders/root.acme", 409)["code"] == "folder_not_empty"
    admin.delete("/folders/root.acme.payroll", 409)
    admin.delete(f"/memories/{memory['id']}")
    admin.delete("/folders/root.acme.payroll")
    token.get("/hierarchy", 401)
    assert_tree_is_valid()


def test_the_number_of_folders_is_limited(admin, monkeypatch):
    monkeypatch.setattr(limits, "FOLDERS", Folder.objects.count() + 1)
    assert admin.remember("x", 400, path="root.a.b", create_folders=True)["code"] == "too_many_folders"
    admin.post("/folders", path="root.a")


def test_the_hierarchy_is_paged(admin):
    first = admin.get("/hierarchy", limit=4, path="root", depth=2)
    second = admin.get(first["next"].partition("/api/v1")[2])
    paths = [folder["path"] for folder in first["folders"] + second["folders"]]
    assert paths == [path for path in tree(admin) if path != "root.acme.vat.q1"]
    assert second["next"] is None


def test_eight_parallel_writers_leave_the_tree_valid(transactional_db, admin):
    def work(number):
        rng, statuses = random.Random(number), []
        for turn in range(12):
            client, other = (f"root.c{rng.randrange(4)}" for _ in range(2))
            service = f"{client}.s{rng.randrange(3)}"
            many = [{"path": f"{service}.e{number}-{turn}-{n}", "content": "x"} for n in range(4)]
            request = rng.choice(
                [
                    ("POST", "/folders", {"path": service, "create_folders": True}),
                    ("POST", "/memories/batch", {"memories": many, "create_folders": True}),
                    ("PATCH", f"/folders/{service}", {"parent": other, "slug": f"s{rng.randrange(6)}"}),
                    ("PATCH", f"/folders/{client}", {"slug": f"c{rng.randrange(8)}"}),
                    ("DELETE", f"/folders/{service}"),
                ]
            )
            statuses.append(admin.send(*request).status_code)
        return statuses

    statuses = [status for done in at_once([partial(work, n) for n in range(8)]) for status in done]
    assert max(statuses) < 500
    assert {200, 201} <= set(statuses)
    assert_tree_is_valid()


def test_a_client_code_given_as_a_path_suggests_that_client_to_those_who_see_it(admin, outsider):
    admin.patch("/folders/root.acme", external_id="ZZ-901")
    assert admin.get("/bundles/ZZ-901", 404)["suggestions"] == ["root.acme"]
    assert outsider.get("/bundles/ZZ-901", 404)["suggestions"] == []
