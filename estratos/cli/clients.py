"""Commands for admins that guard a client's folder, or end it."""

import shlex
from typing import Any

import click

from estratos.cli import options, output
from estratos.cli.client import connect, route
from estratos.cli.memory_text import labelled
from estratos.cli.output import json_option, row, styled

_BACKUPS = "Backups and exports that were made earlier still hold it."

_folder = click.argument("path", shell_complete=options.complete_path)


@click.command()
@_folder
@json_option
def who(path: str) -> None:
    """List who can see the folder at PATH, and why."""
    with connect() as client:
        output.show(client.get(route("folders", path, "audience")), _audience)


@click.command()
@click.argument("way", type=click.Choice(["up", "down"]))
@_folder
@json_option
def wall(way: str, path: str) -> None:
    """Put up or take down a wall around the folder at PATH. Grants above a wall stop at it."""
    with connect() as client:
        folder = client.call("PATCH", route("folders", path), {"restricted": way == "up"})
    output.show(folder, lambda _: f"The wall around {folder['path']} is {way}.")


@click.command()
@_folder
@click.option("--confirm", metavar="PATH", help="The path again, in full. Without it, this only counts or asks.")
@json_option
def erase(path: str, confirm: str | None) -> None:
    """Erase the folder at PATH, all below it and all their history, for good. Export it first."""
    with connect() as client:
        target = route("folders", path, "erasure")
        if confirm is None:
            output.show(counted := client.get(target), _counts)
            click.echo(f"To keep a copy first: estratos export DIR --path {shlex.quote(counted['path'])}", err=True)
            if not options.may_ask():
                click.echo("Nothing was erased. Give the path again with --confirm.", err=True)
                return
            confirm = click.prompt("This cannot be undone. Type the path to erase it", err=True)
        output.show(client.post(target, {"confirm": confirm}), _erased)


def _audience(audience: Any) -> str:
    def reach(viewer: Any) -> str:
        return viewer["level"] or ("inherits" if viewer["inherits"] else "nothing")

    lines = [row("wall", audience["wall"])] if audience["wall"] else []
    for user in audience["users"]:
        why = "; ".join(map(_reason, user["reasons"]))
        lines.append(row("service" if user["service"] else "person", user["user"], reach(user), why))
    lines += [row("token", t["name"], reach(t), f"id {t['id']}, acts for {t['user']}") for t in audience["tokens"]]
    return styled("\n".join(lines))


def _reason(grant: Any) -> str:
    through = f" through the group {grant['group']}" if grant["group"] else ""
    stopped = f", stopped by the wall at {grant['stopped_at']}" if grant["stopped_at"] else ""
    return f"{grant['level']} on {grant['path']}{through}{stopped}"


def _counts(counted: Any) -> str:
    facts = {name: str(counted[name]) for name in ("path", "folders", "memories", "files", "tokens")}
    facts["moved out"] = f"{counted['moved_out']} (these stay, and lose their earlier versions)"
    return "\n".join([*labelled(facts), *_namesakes(counted, "goes too")])


def _erased(erased: Any) -> str:
    return "\n".join([f"Erased {erased['path']}. {_BACKUPS}", *_namesakes(erased, "went too")])


def _namesakes(counted: Any, going: str) -> list[str]:
    return [
        f"The {one['kind']} '{one['name']}' is named after it, and {going if one['erased'] else 'stays'}."
        for one in counted["namesakes"]
    ]
