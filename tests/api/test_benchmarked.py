"""The table of the `features` benchmark is complete."""

import re
from urllib.parse import urlsplit

import click
from django.urls import resolve

from benchmarks import tables
from estratos.api import urls as api
from estratos.cli.main import main
from estratos.dashboard import urls as dashboard
from estratos.mcp.tools import TOOLS

LINES = [line for lines in tables.read("features").values() for line in lines]


def words(interface):
    return [line.text.split() for line in LINES if line.interface == interface]


def routes(interface, urls):
    paths = [(verb, urlsplit(re.sub(r"\$\w+", "1", address)).path) for verb, address, *_ in words(interface)]
    return {(verb.lower(), resolve(path, urls).route) for verb, path in paths}


def commands(group, above=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from commands(command, (*above, name)) if isinstance(command, click.Group) else [(*above, name)]


def test_every_rest_route_has_a_line():
    offered = {
        (verb, str(url.pattern))
        for url in api.urlpatterns
        for verb in ("get", "post", "patch", "delete")
        if (hasattr(url.callback.cls, verb) if hasattr(url.callback, "cls") else verb == "get")
    }
    assert routes("rest", api) == offered


def test_every_page_has_a_line():
    assert {route for _, route in routes("page", dashboard)} == {str(url.pattern) for url in dashboard.urlpatterns}


def test_every_tool_has_a_line():
    assert {name for name, *_ in words("mcp")} == set(TOOLS)


def test_every_command_has_a_line():
    assert set(commands(main)) <= {tuple(line[:length]) for line in words("cli") for length in (1, 2)}
