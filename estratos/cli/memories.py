"""Commands that write, show and change one memory."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from estratos.cli import attachments, options, output
from estratos.cli.client import Client, Refused, connect, route
from estratos.cli.memory_text import heading, in_full, revision_line
from estratos.cli.output import json_option


@click.command()
@click.argument("text", required=False)
@options.from_stdin
@options.memory_fields
@click.option("--create-folders", is_flag=True, help="Make the folders that --path lacks.")
@click.option("--file", "files", multiple=True, type=attachments.FILE, help="Attach this file. May be repeated.")
@options.retriable
@json_option
def remember(
    text: str | None, stdin: bool, files: tuple[Path, ...], idempotency_key: str | None, **fields: Any
) -> None:
    """Save TEXT as a memory, in a folder (--path) or as a rule for a layer (--layer)."""
    if fields["path"] is None and fields["layer"] is None:
        raise click.UsageError("Say where it applies: --path root.client (or root, for the whole firm), or --layer.")
    attachments.check_sizes(files)
    if files and text is None and not stdin:
        text = attachments.mention(files)
    new = {"content": options.text(text, stdin), **options.body(fields)}
    with connect() as client:
        written = client.post("/memories", new, headers=options.key_header(idempotency_key))
        if files:
            written = attachments.attach_to_new(client, written, files)
    done = "Remembered" if written.get("created") else "Already known:" if written.get("duplicate") else "Updated"
    output.show(written, _confirmation(done))
    if "warning" in written and not output.wants_json():
        click.echo(f"Warning: {written['warning']}", err=True)


@click.group()
def memory() -> None:
    """Show or change one memory."""


for _command in (attachments.attach, attachments.list_files, attachments.download, attachments.detach):
    memory.add_command(_command)


@memory.command()
@click.argument("id")
@click.option("--version", metavar="N", type=click.IntRange(1), help="As it was at this version.")
@json_option
def show(id: str, version: int | None) -> None:
    """Print a memory."""
    with connect() as client:
        output.show(client.get(route("memories", id, *(["revisions", version] if version else []))), in_full)


@memory.command()
@click.argument("id")
@click.argument("text", required=False)
@click.option("--content", help="The same as TEXT.")
@options.from_stdin
@options.memory_fields
@options.at_version
@json_option
def edit(id: str, text: str | None, stdin: bool, **fields: Any) -> None:
    """Change what is named and keep the rest. With nothing named, open the text in your editor.

    An empty value clears a title, the tags or a date.
    """
    change = options.body(fields)
    change |= {name: None for name in ("valid_from", "valid_until") if change.get(name) == ""}
    if text is not None or stdin:
        if "content" in change:
            raise click.UsageError("Give the text once.")
        change["content"] = options.text(text, stdin)
    with connect() as client:
        if change.keys() - {"version"}:
            edited = client.call("PATCH", route("memories", id), change)
        elif output.on_terminal():
            edited = _edit_by_hand(client, id, change)
        else:
            raise click.UsageError("Name something to change.")
    output.show(edited, _confirmation("Saved"))


@memory.command()
@click.argument("id")
@click.argument("text", required=False)
@options.from_stdin
@options.at_version
@options.retriable
@json_option
def append(id: str, text: str | None, stdin: bool, **fields: Any) -> None:
    """Add TEXT as a paragraph at the end."""
    _act(id, "append", "Appended to", content=options.text(text, stdin), **fields)


@memory.command()
@click.argument("id")
@options.at_version
@json_option
def archive(id: str, **fields: Any) -> None:
    """Take a memory out of bundles and search. It can be restored."""
    _act(id, "archive", "Archived", **fields)


@memory.command()
@click.argument("id")
@click.option("--revision", metavar="N", type=click.IntRange(1), help="Instead, go back to what it said at version N.")
@options.at_version
@json_option
def restore(id: str, revision: int | None, **fields: Any) -> None:
    """Bring back an archived or superseded memory."""
    _act(id, f"revisions/{revision}/restore" if revision else "restore", "Restored", **fields)


@memory.command()
@click.argument("id")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@json_option
def delete(id: str, yes: bool) -> None:
    """Delete an archived memory and its history for good."""
    if not yes and options.may_ask():
        click.confirm(f"Delete {id} and its history for good?", abort=True, err=True)
    with connect() as client:
        client.call("DELETE", route("memories", id))
    output.show({"id": id, "deleted": True}, lambda _: f"Deleted {id}." if output.on_terminal() else id)


@memory.command()
@click.argument("id")
@click.option("--evidence", help="What was checked.")
@click.option("--confidence", metavar="0..1")
@click.option("--valid-until", metavar="DATE")
@options.at_version
@json_option
def verify(id: str, **fields: Any) -> None:
    """Vouch for a memory."""
    _act(id, "verify", "Verified", **fields)


@memory.command()
@click.argument("id")
@click.option("--by", required=True, metavar="ID", help="The memory that takes its place.")
@options.at_version
@json_option
def supersede(id: str, **fields: Any) -> None:
    """Retire a memory in favour of another."""
    _act(id, "supersede", "Superseded", **fields)


@memory.command()
@click.argument("id")
@json_option
def history(id: str) -> None:
    """List a memory's versions, the newest first."""
    with connect() as client:
        revisions = list(client.each(route("memories", id, "revisions"), limit=200))
    output.show({"results": revisions}, lambda _: "\n".join(map(revision_line, revisions)))


def _act(id: str, action: str, done: str, idempotency_key: str | None = None, **fields: Any) -> None:
    with connect() as client:
        headers = options.key_header(idempotency_key)
        answer = client.post(f"{route('memories', id)}/{action}", options.body(fields), headers=headers)
    output.show(answer, _confirmation(done))


def _confirmation(done: str) -> Callable[[Any], str]:
    """A sentence on a terminal, and the id alone in a pipe."""

    def as_text(memory: Any) -> str:
        return f"{done} {heading(memory)} (version {memory['version']})" if output.on_terminal() else memory["id"]

    return as_text


def _edit_by_hand(client: Client, id: str, change: dict[str, Any]) -> Any:
    current = client.get(route("memories", id))
    content = click.edit(current["content"], extension=".md")
    if content is None or content.rstrip("\n") == current["content"].rstrip("\n"):
        raise click.Abort
    try:
        return client.call(
            "PATCH", route("memories", id), {"version": current["version"], **change, "content": content}
        )
    except Refused:
        from tempfile import NamedTemporaryFile

        with NamedTemporaryFile("w", encoding="utf-8", prefix="estratos-", suffix=".md", delete=False) as kept:
            kept.write(content)
        click.echo(f"Your text is kept in {kept.name}", err=True)
        raise
