"""The README and the manual, read from their own text.

Each `sh` block is run against the sample firm. A block straight after one is its output, with … for what is left out.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from markdown.extensions.toc import slugify

from estratos.cli.main import main
from estratos.cli.serving import serve
from tests.servers import Server

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```sh\n(.*?)^```\n(?:\n```(?:text|json)\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
DEFAULTS = {option.name: option.default for option in serve.params}
USUAL_ADDRESS = f"http://{DEFAULTS['host']}:{DEFAULTS['port']}"


def examples(page):
    return EXAMPLE.findall((CHECKOUT / page).read_text())


def shows(output, shown):
    """Whether `output` is `shown`, apart from spacing and from what each … stands for."""
    parts = "".join(shown.split()).split("…")
    pattern = re.escape(parts[0]) + "".join(f"(?>.*?{re.escape(part)})" for part in parts[1:-1])
    return re.fullmatch(pattern + (f".*{re.escape(parts[-1])}" if parts[1:] else ""), "".join(output.split()))


def steps_of(make_command):
    """What make would run in a fresh clone. The wheel's test covers installing, which is too slow to do again."""
    asked = [*shlex.split(make_command), "--dry-run", "--always-make", "--no-print-directory", "ARGS="]
    return subprocess.run(asked, cwd=CHECKOUT, capture_output=True, text=True, check=True).stdout.splitlines()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Started as the README's first example starts it, but on a free port."""
    first, _ = examples("README.md")[0]
    *_, program, arguments = steps_of(first)[-1].split(maxsplit=2)
    assert program == ".venv/bin/estratos"
    with Server(*arguments.split(), home=tmp_path_factory.mktemp("manual") / "home") as started:
        yield started


@pytest.fixture
def follow(server, tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)

    def follow(commands, shown, **settings):
        script = commands.replace(USUAL_ADDRESS, server.url)
        assert "http://" not in script.replace(server.url, "")
        env = server.env | {"HOME": str(tmp_path), "no_proxy": "*"} | settings
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, f"{commands}\n{done.stdout}\n{done.stderr}"
        assert not shown or shows(done.stdout, shown), f"{commands}\n{done.stdout}"

    return follow


def test_the_readmes_examples_do_what_it_says(server, follow):
    assert f"<{USUAL_ADDRESS}>" in PAGES[0].read_text()
    assert "Welcome" in server.client().get(re.search(r"one-time link: (\S+)", server.output)[1]).text
    assert any(shown for _, shown in examples("README.md"))
    for commands, shown in examples("README.md"):
        if commands.startswith("make "):
            assert all(steps_of(line) for line in commands.splitlines())
        else:
            follow(commands, shown)


@pytest.mark.parametrize("page", ["api", "cli", "writing", "control"])
def test_a_pages_examples_do_what_it_says(page, server, follow):
    settings = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    if page == "api":
        settings |= {"ESTRATOS_URL": server.url, "ESTRATOS_TOKEN": server.token("publish")}
    assert examples(f"docs/{page}.md")
    for commands, shown in examples(f"docs/{page}.md"):
        follow(commands, shown, **settings)


def test_output_that_is_untrue_is_noticed():
    assert shows("a b\nc d", "a … d")
    assert not any(shows("a b\nc d", untrue) for untrue in ("a b", "b …", "… c", "… c … b …", "a … x … d"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_page_and_a_heading(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            assert heading in [slugify(text, "-") for text in re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)]


def test_the_manual_names_every_page_command_and_setting():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in main.list_commands(None) if not re.search(rf"`(estratos )?{name}\b", manual)] == []
    settings = set(re.findall(r'\b_\w+\(\s*"([A-Z_]+)"', (CHECKOUT / "estratos/core/config.py").read_text()))
    assert settings
    assert [name for name in settings if f"ESTRATOS_{name}" not in manual] == []
