import io
import json
import zipfile

import pytest
from django.core.management import call_command
from django.utils import timezone

from memories.models import MemoryState
from memories.transfer import driver, export_format
from tests.cast import api
from tests.transfer.conftest import attach, bring_in, by_title, exported, files_of, importer, reasons, write

PATHS = ["root", "root.zenith.vat.q1", "root.acme.vat", "root.globex.vat", "root.acme-ltd.vat", "root.東京"]


def fill(admin):
    """Some of everything that an export holds."""
    admin.patch("/layers/services", slug="work", name="Work")
    admin.post("/layers", name="Tasks")
    admin.post("/types", name="supplier", category="entity", template="## Terms")
    admin.patch("/types/fact", guidance="Ours")
    admin.patch("/folders/root", name="Calder & Co")
    admin.post("/folders", parent="root", name="東京", external_id="007", description="Two\nlines")
    metadata = {"z": 1, "a": [1.0, 1e100, 10**30, None, {"é": "\u2028"}]}
    admin.remember("\n---\ntitle: x\n---\r\nodd \n\n", path="root", title="No", metadata=metadata, pinned=True)
    rule = admin.remember("Layer-wide", layer="clients", importance=1, tags=["c++", "Year End"], title="2024")
    admin.remember("Targeted", layer="work", restricted_to="vat", valid_from="2020-01-01", valid_until="9999-12-31")
    rules = [admin.remember(text, path="root")["id"] for text in ("Net 30", "Net 14")]
    admin.remember("Net 60", overrides=rules[0])
    admin.post(f"/memories/{rules[0]}/supersede", by=rules[1])
    admin.remember("For this client", layer="clients", restricted_to="acme")
    admin.remember("No folder yet", layer="work", restricted_to="audit", title="con")
    admin.remember("Wood", type="supplier", identity_key="bob", path="root.東京")
    admin.remember("Rang", type="log", path="root.globex.vat")
    admin.remember("Expired", valid_until="2001-01-01")
    old, new = (admin.remember(text, path="root.acme.vat") for text in ("Old", "New"))
    admin.post(f"/memories/{old['id']}/supersede", by=new["id"])
    admin.post(f"/memories/{new['id']}/verify", evidence="Checked:\nall", confidence=0.9)
    admin.post(f"/memories/{admin.remember('Gone')['id']}/archive")
    admin.post("/folders", path="root.brief")
    moved = admin.remember("First", path="root.brief")
    admin.patch(f"/memories/{moved['id']}", content="Second", path="root.acme.vat.q1", tags=["x"])
    admin.delete("/folders/root.brief")
    for name in ("Terms.md", "terms.md", ".hidden", "a:b?.pdf"):
        attach(admin, rule["id"], name, name.encode())
    for number in range(5):
        admin.remember(f"Tie {number}", path="root.acme-ltd.vat")
    then = timezone.now().isoformat()
    admin.patch("/folders/root.acme", slug="zenith")
    admin.patch("/folders/root.globex", restricted=True)
    admin.patch("/folders/root.acme-ltd", archived=True)
    admin.patch("/layers/clients", allow_tagged=False, allowed_values=["zenith"])
    return rule, then


def bundles(admin, then):
    now = [admin.get(f"/bundles/{path}", format=kind) for path in PATHS for kind in ("json", "markdown")]
    return now + [admin.get(f"/bundles/{path}", as_of=then)["sections"] for path in PATHS]


def empty_installation():
    call_command("flush", interactive=False)
    return api("admin", name="someone-else")


def test_an_export_imported_into_an_empty_installation_gives_the_same_files_and_bundles(
    transactional_db, admin, docs, monkeypatch
):
    monkeypatch.setattr(driver, "_BATCH_ITEMS", 4)
    rule, then = fill(admin)
    first, before, history = exported(admin), bundles(admin, then), admin.get(f"/memories/{rule['id']}/revisions")
    admin = empty_installation()
    assert bring_in(admin, write(docs, first), dry_run=True).counts == {"created": 20}
    assert by_title(admin) == {}
    assert bring_in(admin, docs).counts == {"created": 20}
    assert exported(admin) == first
    assert bundles(admin, then) == before
    assert admin.get(f"/memories/{rule['id']}/revisions") == history
    assert files_of(admin, rule["id"])[".hidden"] == b".hidden"
    assert admin.get("/search", q="wood", mode="keyword")["results"][0]["content"] == "Wood"
    api("publish").get("/bundles/root.globex", expect=404)
    assert bring_in(admin, docs).counts == {"unchanged": 20}
    assert exported(admin) == first


def test_every_column_of_a_memory_is_exported_or_derived():
    carried = {"tag_names" if name == "tags" else name for name in export_format.Version.model_fields}
    assert {field.name for field in MemoryState._meta.fields} - carried == {
        "anchor_key",
        "starts_at",
        "ends_at",
        "author_id",
    }


def test_a_later_export_carries_the_history_on_however_long(transactional_db, admin, tmp_path, monkeypatch):
    id = admin.remember("One")["id"]
    early = exported(admin)
    for _ in range(30):
        admin.post(f"/memories/{id}/append", content="More " * 20)
    late = exported(admin)
    monkeypatch.setattr(driver, "INLINE_BYTES", 20_000)
    admin = empty_installation()
    bring_in(admin, write(tmp_path / "early", early))
    assert bring_in(admin, write(tmp_path / "late", late)).counts == {"updated": 1}
    assert exported(admin) == late
    assert bring_in(admin, tmp_path / "early").counts == {"unchanged": 1}


def test_a_file_that_was_removed_before_a_later_export_goes_here_too(transactional_db, admin, tmp_path):
    id = admin.remember("One")["id"]
    attach(admin, id, "kept.txt", b"Kept")
    wrong = attach(admin, id, "wrong.txt", b"Another client's")
    early = exported(admin)
    admin.send("DELETE", f"/memories/{id}/attachments/{wrong['id']}")
    late = exported(admin)
    admin = empty_installation()
    bring_in(admin, write(tmp_path / "early", early))
    assert bring_in(admin, write(tmp_path / "late", late)).counts == {"updated": 1}
    assert exported(admin) == late


def test_import_export_and_import_again_adds_nothing_and_keeps_unknown_keys(writer, docs, tmp_path):
    bring_in(writer, write(docs, {"a.md": "---\ntitle: A\nreviewer: Maya\n---\nText"}), path="root.acme")
    files = exported(writer)
    assert bring_in(writer, write(tmp_path / "out", files)).counts == {"unchanged": 1}
    [page] = [data.decode() for name, data in files.items() if name.endswith(".md")]
    assert page.splitlines().count("---") == 2
    assert (writer.listed(), by_title(writer)["A"]["metadata"]) == (["Text"], {"reviewer": "Maya"})


def test_an_edited_file_is_a_new_version_unless_its_memory_has_moved_on(writer, docs):
    ids = [writer.remember(text)["id"] for text in ("Alpha", "Beta")]
    files = exported(writer)
    writer.patch(f"/memories/{ids[1]}", content="Theirs")
    edited = {name: data.replace(b"Alpha", b"Ours").replace(b"Beta", b"Clash") for name, data in files.items()}
    as_git_on_windows_has_it = {name: data.replace(b"\n", b"\r\n") for name, data in edited.items()}
    assert bring_in(writer, write(docs, as_git_on_windows_has_it)).counts == {"updated": 1, "failed": 1}
    assert writer.listed() == ["Ours", "Theirs"]


def test_an_export_holds_nothing_that_the_caller_may_not_see(admin, reader):
    secret = admin.remember("MARKER", path="root.globex", type="marker-type", tags=["marker"])
    attach(admin, secret["id"], "marker.txt", b"MARKER")
    admin.remember("MARKER rule", layer="clients", restricted_to="globex")
    promoted = admin.remember("MARKER draft", path="root.globex")
    admin.patch(f"/memories/{promoted['id']}", path="root", content="Cleaned up")
    admin.post(f"/memories/{admin.remember('Own')['id']}/supersede", by=secret["id"])
    rule = admin.remember("MARKER in time", path="root")
    admin.remember("Exception", overrides=rule["id"])
    admin.post(f"/memories/{rule['id']}/supersede", by=admin.remember("Successor", path="root")["id"])
    admin.patch(f"/memories/{rule['id']}", path="root.globex")
    everything = repr(exported(reader)).lower()
    assert "cleaned up" in everything
    assert not any(word in everything for word in ("marker", "globex", "acme-ltd", secret["id"], rule["id"]))


def test_a_path_narrows_an_export_to_that_subtree(admin):
    for path in ("root", "root.acme.vat", "root.acme-ltd"):
        admin.remember("Text", path=path)
    files = exported(admin, path="root.acme")
    assert [name.rpartition("/")[0] for name in files if name.endswith(".md")] == ["root/acme/vat"]
    assert b"acme-ltd" not in files["folders.jsonl"]


def test_only_an_admin_can_import_authors_verification_and_ids(transactional_db, admin, docs):
    kept = admin.remember("Kept")
    admin.post(f"/memories/{kept['id']}/verify")
    attach(admin, kept["id"], "a.txt", b"A")
    admin.post(f"/memories/{admin.remember('Archived')['id']}/archive")
    write(docs, exported(admin))
    empty_installation()
    other = api("write", name="other")
    assert bring_in(other, docs, dry_run=True).counts == bring_in(other, docs).counts == {"created": 2}
    [copy] = other.get("/memories")["results"]
    assert (copy["content"], copy["author"], copy["verified_by"]) == ("Kept", "other", None)
    assert (copy["id"] != kept["id"], files_of(other, copy["id"])) == (True, {"a.txt": b"A"})
    assert bring_in(other, docs).counts == {"unchanged": 2}


def test_what_was_behind_a_wall_never_goes_in_without_it(transactional_db, admin, docs):
    admin.remember("Secret")
    admin.patch("/folders/root.acme", restricted=True)
    write(docs, exported(admin))
    admin = empty_installation()
    with pytest.raises(AssertionError, match="only an admin can put up"):
        bring_in(api("publish"), docs)
    admin.post("/folders", path="root.acme")
    bring_in(admin, docs)
    assert (admin.listed(), api("publish").listed()) == (["Secret"], [])


def test_what_was_deleted_for_good_stays_deleted(admin, docs):
    id = admin.remember("Erase me")["id"]
    write(docs, exported(admin))
    admin.post(f"/memories/{id}/archive")
    admin.delete(f"/memories/{id}")
    assert bring_in(admin, docs).counts == {"skipped": 1}


def test_damage_in_one_memory_stops_no_other(transactional_db, admin, docs, tmp_path):
    for title in ("changed", "missing", "outside", "whole"):
        attach(admin, admin.remember("Text", title=title)["id"], f"{title}.txt", b"A")
    files = {name: data for name, data in exported(admin).items() if not name.endswith("missing.txt")}
    files |= {name: b"B" for name in files if name.endswith("changed.txt")}
    [page] = [name for name in files if "/outside." in name and name.endswith(".md")]
    files[page] = files[page].replace(page.rpartition("/")[2][:-3].encode() + b".files", b"../../..")
    write(tmp_path, {"outside.txt": "A"})
    admin = empty_installation()
    why = " ".join(reasons(bring_in(admin, write(docs, files))).values())
    assert (why.count("is missing"), why.count("checksum"), list(by_title(admin))) == (2, 1, ["whole"])


def test_an_export_of_a_later_format_is_refused(admin, docs):
    files = exported(admin)
    files["estratos.json"] = json.dumps(json.loads(files["estratos.json"]) | {"version": 2})
    with pytest.raises(AssertionError, match="unknown_format"):
        list(importer(admin, write(docs, files)).run())


def test_the_zip_holds_what_the_tar_does(writer):
    attach(writer, writer.remember("Text")["id"], "big.bin", bytes(range(256)) * 4_000)
    with zipfile.ZipFile(io.BytesIO(writer.send("GET", "/export").getvalue())) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == exported(writer)
