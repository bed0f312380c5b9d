"""Commands that read and decide proposals."""

from typing import Any

import click

from estratos.cli import options, output
from estratos.cli.client import connect, route
from estratos.cli.memory_text import anchor, difference, labelled, local, opening
from estratos.cli.output import json_option


@click.group()
def review() -> None:
    """Approve or reject the changes that others have proposed, and follow your own."""


@review.command("list")
@options.path_option("Only those for this folder and all below it.")
@click.option("--status", help="pending (the default), approved, rejected, withdrawn or any.")
@json_option
def list_(**params: Any) -> None:
    """List your own proposals and those that you may review."""
    with connect() as client:
        proposals = list(client.each("/proposals", limit=200, **params))
    if not proposals and not output.wants_json():
        click.echo("No proposals.", err=True)
    output.show({"results": proposals}, lambda _: "\n".join(map(_line, proposals)))


@review.command()
@click.argument("id")
@json_option
def show(id: str) -> None:
    """Print a proposal: what it would change, or how it was decided."""
    with connect() as client:
        output.show(client.get(route("proposals", id)), _in_full)


@review.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--content", help="Approve it with this text instead.")
@options.memory_fields
@click.option("--version", metavar="N", help="If the memory has changed since: approve against this version of it.")
@json_option
def approve(ids: tuple[str, ...], **corrections: Any) -> None:
    """Make the proposed changes. With one ID, options correct it first."""
    if len(ids) > 1 and options.body(corrections):
        raise click.UsageError("Corrections apply to one proposal at a time.")
    _decide(ids, "approve", "Approved", options.body(corrections))


@review.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--reason", help="Shown to whoever proposed it.")
@json_option
def reject(ids: tuple[str, ...], **fields: Any) -> None:
    """Turn proposals down."""
    _decide(ids, "reject", "Rejected", options.body(fields))


def _decide(ids: tuple[str, ...], decision: str, done: str, body: dict[str, Any]) -> None:
    with connect() as client:
        if len(ids) == 1:
            output.show(client.post(route("proposals", ids[0], decision), body), lambda _: f"{done} {ids[0]}.")
            return
        outcome = client.post("/proposals/decide", {"proposals": ids, "decision": decision, **body})
    output.show(outcome, lambda _: "\n".join(f"{done} {id}." for id in outcome["decided"]))
    if outcome["failed"]:
        raise click.ClickException(
            output.harmless("\n".join(f"{failed['proposal']}: {failed['detail']}" for failed in outcome["failed"]))
        )


def _line(proposal: Any) -> str:
    memory = proposal["proposed"]
    cells = (proposal["id"], proposal["status"], proposal["action"], anchor(memory), proposal["actor"], opening(memory))
    return output.styled(output.row(*cells))


def _in_full(proposal: Any) -> str:
    facts = {
        "proposal": proposal["id"],
        "status": proposal["status"] + ", and the memory has changed since" * proposal["stale"],
        "change": proposal["action"],
        "memory": proposal["memory"],
        "applies to": anchor(proposal["proposed"]),
        "proposed by": f"{proposal['actor']} ({proposal['actor_kind']}), {local(proposal['created_at'])}",
        "held because": proposal["why"],
        "decided by": proposal["decided_by"] and f"{proposal['decided_by']}, {local(proposal['decided_at'])}",
        "reason": proposal["reason"],
    }
    return "\n".join([*labelled(facts), "", *difference(proposal["before"], proposal["proposed"])])
