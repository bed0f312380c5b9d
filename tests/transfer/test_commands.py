import json
import sys

import pytest
from click.testing import CliRunner

from estratos.cli.main import main
from tests.servers import run
from tests.transfer.conftest import attach, by_title, exported, files_of, write


@pytest.fixture
def estratos(live_server, transactional_db, admin):
    def command(*arguments, expect=0):
        env = {"ESTRATOS_URL": live_server.url, "ESTRATOS_TOKEN": admin.token}
        done = CliRunner().invoke(main, [str(argument) for argument in arguments], env=env, catch_exceptions=False)
        assert done.exit_code == expect, done.output
        return done.output

    return command


def test_import_previews_reports_and_fails_if_one_file_did(estratos, admin, docs):
    write(docs, {"Policies/a.md": "Text", "b.pdf": b"%PDF", "bad.md": "---\nimportance: 7\n---\nText"})
    assert "--path" in estratos("import", docs, expect=2)
    preview = estratos("import", docs, "--path", "root", "--dry-run", expect=1)
    assert "root.policies" in preview
    assert "would become new clients" in preview
    assert "in every agent's bundle" in preview
    apart = estratos("import", docs, "--path", "root.handbook", "--create-folders", "--dry-run", expect=1)
    assert "would become" not in apart
    assert "every agent" not in apart
    said = estratos("import", docs, "--path", "root.acme", "--type", "fact", "--tags", "a,b", expect=1)
    assert "'bad.md': importance:" in said
    assert said.endswith("2 created, 0 updated, 0 unchanged, 1 failed.\n")
    assert (by_title(admin)["a"]["type"], by_title(admin)["a"]["tags"]) == ("fact", ["a", "b"])
    assert files_of(admin, by_title(admin)["b.pdf"]["id"]) == {"b.pdf": b"%PDF"}


def test_export_replaces_only_an_earlier_export_and_only_when_asked(estratos, admin, docs):
    id = admin.remember("Text", title="First")["id"]
    write(docs, {".git/HEAD": "ref", "README.md": "Ours"})
    estratos("export", docs)
    admin.patch(f"/memories/{id}", title="Second")
    assert "--replace" in estratos("export", docs, expect=2)
    estratos("export", docs, "--replace")
    written = {str(path.relative_to(docs)): path.read_bytes() for path in docs.rglob("*") if path.is_file()}
    assert written == exported(admin) | {".git/HEAD": b"ref", "README.md": b"Ours"}
    assert json.loads(estratos("import", docs, "--json"))["unchanged"] == 1
    estratos("export", docs / "list.csv", "--csv", "--type", "note")
    assert "Second" in (docs / "list.csv").read_text()


def test_a_lost_file_is_named_and_keeps_nothing_else_out_of_an_export(estratos, admin, docs, storage):
    attach(admin, admin.remember("Text")["id"], "a.txt", b"A")
    storage()[0].unlink()
    assert "no longer has the file" in estratos("export", docs, expect=1)
    assert len(list(docs.rglob("*.md"))) == 1


def test_files_are_attached_listed_saved_and_removed(estratos, admin, docs):
    write(docs, {"a.txt": "A", "b é.txt": "B"})
    id = estratos("remember", "--path", "root.acme", "--file", docs / "a.txt").strip()
    estratos("memory", "attach", id, docs / "b é.txt")
    assert [line.split("\t")[2] for line in estratos("memory", "files", id).splitlines()] == ["a.txt", "b é.txt"]
    estratos("memory", "download", id, "b é.txt", "--output", docs / "copy")
    estratos("memory", "detach", id, "b é.txt")
    assert ((docs / "copy").read_text(), files_of(admin, id)) == ("B", {"a.txt": b"A"})


def test_the_import_command_loads_no_django():
    check = "import sys, estratos.cli.importing, memories.transfer.driver; sys.exit('django' in sys.modules)"
    assert run("-c", check, env={}, program=[sys.executable]).returncode == 0
