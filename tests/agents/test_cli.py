import json
import os
import pty
import shlex
import socket
import stat
import subprocess
import sys
import tomllib

import pytest
from django.utils import timezone

from estratos.accounts.actors import OPERATOR
from estratos.cli.client import Client, Refused
from estratos.core.home import Home
from hierarchy import folders
from tests.agents.callers import Cli, Mcp
from tests.servers import PROGRAM, environment, run, wait_for


@pytest.fixture
def cli(site, admin):
    return Cli(site, admin.token)


def on_a_terminal(cli, home, *arguments, **settings):
    ours, theirs = pty.openpty()
    env = environment(home, **cli.env, **settings)
    subprocess.run([*PROGRAM, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=env, timeout=60)
    shown = os.read(ours, 65536).decode()
    os.close(theirs)
    os.close(ours)
    return shown


def test_a_memory_goes_through_its_whole_life(cli):
    id = cli("remember", "--stdin", "--path", "root.acme", "--tags", "a,b", "--tags", "c", stdin="Łódź office.").strip()
    cli("memory", "edit", id, "--title", "Offices", "--importance", "0.9")
    cli("memory", "append", id, "And 東京.")
    cli("memory", "verify", id, "--evidence", "The lease")
    memory = cli.json("memory", "show", id)
    assert (memory["content"], memory["tags"], memory["importance"]) == ("Łódź office.\n\nAnd 東京.", list("abc"), 0.9)
    assert "The lease" in cli("memory", "show", id)
    assert cli("memory", "show", id, "--version", "1").endswith("\n\nŁódź office.\n")
    assert cli.json("memory", "restore", id, "--revision", "2")["content"] == "Łódź office."
    newer = cli("remember", "One office.", "--layer", "clients", "--restricted-to", "acme").strip()
    assert cli.json("memory", "supersede", id, "--by", newer)["status"] == "superseded"
    assert cli.json("memory", "restore", id)["status"] == "active"
    cli("memory", "archive", id)
    actions = [line.split("\t")[2] for line in cli("memory", "history", id).splitlines()]
    assert actions == ["archived", "restored", "superseded", "reverted", "verified", "appended", "edited", "created"]
    assert cli.json("memory", "delete", id) == {"id": id, "deleted": True}
    assert cli.run("memory", "show", id).exit_code == 4


def test_dates_exceptions_and_the_past_are_within_reach(cli):
    rule = cli.json("remember", "File monthly.", "--layer", "services", "--valid-until", "2999-01-01")
    assert cli.json("memory", "edit", rule["id"], "--valid-until", "")["valid_until"] is None
    then = timezone.now().isoformat()
    cli("remember", "File yearly.", "--path", "root.acme.vat", "--overrides", rule["id"])
    assert "File monthly" not in cli("bundle", "root.acme.vat")
    assert "File monthly" in cli("bundle", "root.acme.vat", "--as-of", then)


def test_a_proposal_is_reported_as_a_success(site, writer):
    assert " is pending." in Cli(site, writer.token)("remember", "For the whole client list.", "--path", "root")


def test_a_pipe_gets_exactly_what_the_server_said(cli, admin):
    id = admin.remember("Colour \x1b[31mcodes\x1b[0m\tstay.\nTwo lines.", title="Codes")["id"]
    assert cli("bundle", "Root.Acme.VAT") == admin.get("/bundles/root.acme.vat", format="markdown")
    assert cli.json("bundle", "root.acme", "--type", "note") == admin.get("/bundles/root.acme")
    assert cli("context", "root.acme") == admin.get("/context", path="root.acme", format="markdown")
    for words in (["two", "lines"], []):
        assert cli("search", *words).split("\t")[:4] == [id, "root.acme", "note", "Codes"]
    assert cli("search", "--tags", "absent") == ""


def test_a_memory_cannot_drive_the_terminal(cli, admin, tmp_path):
    id = admin.remember("Before \x1b]0;owned\x07 \x9b2J after.")["id"]
    for arguments in (["bundle", "root.acme"], ["memory", "show", id], ["search"], ["memory", "show", id, "--json"]):
        shown = on_a_terminal(cli, tmp_path, *arguments)
        assert "Before" in shown
        assert not {"\x07", "\x9b"} & set(shown)


def test_an_edit_by_hand_that_loses_a_race_keeps_its_text(cli, admin, tmp_path):
    id = admin.remember("First.")["id"]
    editor = tmp_path / "editor"
    editor.write_text(f'#!/bin/sh\necho Mine. > "$1"\n{shlex.join(PROGRAM)} memory append {id} Theirs.\n')
    editor.chmod(0o700)
    shown = on_a_terminal(cli, tmp_path, "memory", "edit", id, VISUAL=str(editor), TMPDIR=str(tmp_path))
    assert "now at version 2" in shown
    assert [kept.read_text() for kept in tmp_path.glob("estratos-*.md")] == ["Mine.\n"]


def test_the_tree_has_every_page_and_children_follow_their_parent(cli):
    folders.create_missing(OPERATOR, [f"root.client-{number}" for number in range(210)])
    paths = [line.split("\t")[0] for line in cli("tree").splitlines()]
    assert len(paths) == 219
    assert paths.index("root.acme.vat.q1") < paths.index("root.acme-ltd")
    assert len(cli.json("tree", "root.acme", "--depth", "1")["folders"]) == 3


def test_exit_codes_tell_the_kinds_of_failure_apart(site, cli, reader):
    id = cli("remember", "Text.", "--path", "root.acme").strip()
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        away = Cli(f"http://127.0.0.1:{silent.getsockname()[1]}", "token")
        failures = [
            (cli, ["remember", "Text.", "--path", "root.acme", "--importance", "2"], 2, "invalid"),
            (cli, ["search", "text", "--path", ""], 2, "invalid"),
            (Cli("ftp://nowhere", "token"), ["tree"], 2, "bad_setting"),
            (Cli(site, "wrong"), ["tree"], 3, "unauthenticated"),
            (Cli(site, reader.token), ["memory", "archive", id], 3, "forbidden"),
            (cli, ["bundle", "root.acmee"], 4, "unknown_path"),
            (cli, ["memory", "edit", id, "New.", "--version", "7"], 5, "version_conflict"),
            (away, ["tree"], 6, "unreachable"),
        ]
        for caller, arguments, exit_code, code in failures:
            done = caller.run(*arguments, "--json")
            assert (done.exit_code, done.stdout, json.loads(done.stderr)["code"]) == (exit_code, "", code)
    assert "Did you mean root.acme" in cli.run("bundle", "root.acmee").stderr
    for stdin in (b"\xff\xfe", "é" * 600_000):
        assert cli.run("remember", "--stdin", "--path", "root.acme", stdin=stdin).exit_code == 2
    assert cli.run("remember", "--path", "root.acme").exit_code == 2


def test_the_client_keeps_its_connection_and_reads_a_refusal_that_comes_early(site, admin):
    with Client(site, admin.token) as client:
        client.get("/layers")
        first = client._connection.sock
        with pytest.raises(Refused, match="no folder"):
            client.get("/folders/root.absent")
        assert client._connection.sock is first
        pieces = (b" " * 1024**2 for _ in range(40))
        with pytest.raises(Refused, match="at most 32 MB"):
            client.post("/memories", content=pieces, headers={"Content-Length": str(40 * 1024**2)})
        assert client.get("/layers")["results"]


def test_the_shell_completes_commands_and_paths(cli, tmp_path):
    assert "_ESTRATOS_COMPLETE" in cli("completion", "bash")
    for words, offered in [("estratos bun", ["bundle"]), ("estratos bundle root.acme.v", ["root.acme.vat"])]:
        asking = {"_ESTRATOS_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        lines = run(env=environment(tmp_path, **cli.env, **asking)).stdout.split()
        assert [line.removeprefix("plain,") for line in lines] == offered


def test_client_commands_load_nothing_heavy(cli, tmp_path):
    program = (sys.executable, "-X", "importtime", "-m", "estratos")
    for arguments in (["bundle", "root"], ["--help"]):
        done = run(*arguments, env=environment(tmp_path, **cli.env), program=program)
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0
        assert "click" in loaded
        assert not loaded & {"django", "pydantic", "mcp", "psycopg", "numpy"}


def test_each_set_up_works_as_printed(site, cli, admin):
    admin.remember("Firm-wide.", path="root")
    curl = subprocess.run(cli("connect", "curl").strip() + " --noproxy '*'", shell=True, capture_output=True, text=True)
    python = subprocess.run([sys.executable, "-c", cli("connect", "python")], capture_output=True, text=True, env={})
    assert "Firm-wide." in curl.stdout
    assert "Firm-wide." in python.stdout
    desktop = json.loads(cli("connect", "claude-desktop"))["mcpServers"]["estratos"]
    listing = '{"jsonrpc":"2.0","id":1,"method":"tools/list"}\n'
    assert "retrieve" in run(*desktop["args"], env=desktop["env"], stdin=listing, program=[desktop["command"]]).stdout
    authorization = {"Authorization": f"Bearer {admin.token}"}
    cursor = json.loads(cli("connect", "cursor"))["mcpServers"]["estratos"]
    assert cursor == {"url": f"{site}/mcp", "headers": authorization}
    codex = tomllib.loads(cli("connect", "codex"))["mcp_servers"]["estratos"]
    assert codex == {"url": f"{site}/mcp", "http_headers": authorization}
    assert "ESTRATOS_PUBLIC_URL" in cli.json("connect", "chatgpt")["steps"]
    assert admin.token not in cli("connect")
    narrow = shlex.split(cli("connect", "claude-code", "--level", "read", "--path", "root.acme"))[-1].split()[-1]
    assert "remember" not in Mcp(site, narrow).tools()


def test_on_the_servers_machine_the_owner_needs_no_set_up_and_nobody_else_gets_in(start_server, tmp_path):
    server = start_server("serve", ESTRATOS_EMBEDDER="none")
    home = Home(server.home)
    owners = home.read("owner-token")
    assert server.run("remember", "Local.", "--path", "root").returncode == 0
    assert "by operator (system), unverified\n> Local." in server.run("bundle", "root").stdout
    assert wait_for(lambda: server.run("receipts").stdout).count("operator") == 1
    Mcp(server.url, owners).call("remember", path="root", content="A model's.")
    assert "by operator (agent), unverified\n> A model's." in server.run("bundle", "root").stdout
    assert "--path" in server.run("remember", "Nowhere.").stderr
    assert "Warning" in server.run("remember", "Rule.", "--layer", "services", "--restricted-to", "vat").stderr
    assert stat.S_IMODE((home.path / "owner-token").stat().st_mode) == 0o600
    assert owners not in server.run("connect", "cursor").stdout
    assert run("bundle", "root", env=environment(tmp_path / "other", ESTRATOS_URL=server.url)).returncode == 3
    elsewhere = server.url.replace("127.0.0.1", "localhost")
    assert run("bundle", "root", env=server.env | {"ESTRATOS_URL": elsewhere}).returncode == 3
    server.stop()
    assert not home.read("owner-token")
    home.write("server-url", server.url)
    home.write("owner-token", owners)
    assert home.running_server() == ("", "")
