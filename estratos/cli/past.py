"""Commands about what has happened: who retrieved what, what changed, and taking a token's work back."""

import json
import shlex
from typing import Any
from urllib.parse import parse_qs, urlsplit

import click

from estratos.cli import options, output
from estratos.cli.client import Client, Refused, connect, route
from estratos.cli.memory_text import difference, local, opening
from estratos.cli.output import json_option, row, styled


@click.command()
@click.argument("id", required=False, type=click.IntRange(1))
@options.path_option("Only retrievals of this folder and those below it.")
@click.option("--actor", metavar="NAME")
@click.option("--token", metavar="ID")
@click.option("--digest")
@click.option("--since", metavar="DATE")
@click.option("--until", metavar="DATE")
@click.option("--limit", metavar="N")
@click.option("--cursor", help="Go on from an earlier page.")
@json_option
def receipts(id: int | None, **params: Any) -> None:
    """List which agent retrieved which bundle, the newest first. With ID, print that very bundle again."""
    if id and options.body(params):
        raise click.UsageError("Filters are for the list. Give them, or an ID.")
    with connect() as client:
        if id:
            _replay(client, id)
        else:
            output.show(client.get("/receipts", **params), _receipt_lines)


@click.command()
@click.argument("path", shell_complete=options.complete_path)
@click.option("--since", required=True, metavar="DATE")
@click.option("--until", metavar="DATE", help="Now, if left out.")
@json_option
def changes(path: str, **params: Any) -> None:
    """Show what entered, left or changed in the bundle of the folder at PATH between two times."""
    with connect() as client:
        output.show(client.get(route("folders", path, "changes"), **params), _differences)


@click.command()
@click.argument("token")
@click.option("--since", required=True, metavar="DATE")
@click.option("--yes", "-y", is_flag=True, help="Carry it out without asking.")
@json_option
def undo(token: str, since: str, yes: bool) -> None:
    """Take back all that TOKEN, a name or an id, did since a time. It shows the plan and asks first."""
    with connect() as client:
        target = route("tokens", _token_id(client, token), "undo")
        plan = client.get(target, since=since)
        if not yes:
            output.show(plan, _steps)
            if not (options.may_ask() and (plan["steps"] or plan["proposals"])):
                click.echo("Nothing was changed. With --yes, the plan is carried out.", err=True)
                return
            click.confirm("Carry this out?", abort=True, err=True)
        output.show(client.post(target, {"since": plan["since"], "preview": plan["preview"]}), _steps)


def _receipt_lines(page: Any) -> str:
    if page["next"]:
        click.echo(f"For older ones, add --cursor {shlex.quote(_cursor(page['next']))}", err=True)
    return "\n".join(
        styled(row(one["id"], local(one["at"]), _caller(one), one["via"], one["path"], one["digest"]))
        for one in page["results"]
    )


def _cursor(url: str) -> str:
    return parse_qs(urlsplit(url).query)["cursor"][0]


def _replay(client: Client, id: int) -> None:
    asked = {"format": "json" if output.wants_json() else "markdown"}
    with client.stream("GET", route("receipts", id, "bundle"), params=asked) as answer:
        exact, text = answer.headers["Estratos-Exact"] == "true", client.read(answer).decode()
    output.show(json.loads(text) if output.wants_json() else text, styled)
    if not exact:
        click.echo("This is not exact: part of it has since been deleted for good, or is hidden from you.", err=True)


def _differences(found: Any) -> str:
    lines = []
    for one in found["differences"]:
        before, after = (one[side] and one[side]["memory"] for side in ("before", "after"))
        memory = after or before
        lines += [styled(row(one["change"], memory["id"], opening(memory)), bold=True), *difference(before, after), ""]
    lines += [row("deleted for good", gone["id"]) for gone in found["deleted"]]
    return "\n".join([*lines, f"Unchanged: {found['unchanged']}."])


def _token_id(client: Client, token: str) -> str:
    if token.isdecimal():
        return token
    listed = (one for revoked in (None, "true") for one in client.each("/tokens", limit=200, revoked=revoked))
    ids = [str(one["id"]) for one in listed if one["name"] == token]
    if not ids:
        raise Refused(404, "not_found", "There is no such token.")
    if len(ids) > 1:
        raise click.UsageError(f"Several tokens have that name. Give one's id: {', '.join(ids)}.")
    return ids[0]


def _caller(receipt: Any) -> str:
    token, owner = receipt["token_name"], receipt["actor"]
    return f"{token} (for {owner})" if token else str(owner)


def _steps(plan: Any) -> str:
    lines = [
        row(step["step"], step["memory"], step["title"], step["reason"] or _back_to(step["to_version"]))
        for step in plan["steps"]
    ]
    lines += [row("withdraw", f"pending proposals: {plan['proposals']}")] * bool(plan["proposals"])
    lines += [row("leave", change) for change in plan["left"]]
    return styled("\n".join(lines) or "There is nothing to undo.")


def _back_to(version: int | None) -> str:
    return f"to version {version}" if version else ""
