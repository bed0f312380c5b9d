"""The import command."""

import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from estratos.cli import options, output
from estratos.cli.attachments import send_file
from estratos.cli.client import Client, Refused, connect
from estratos.cli.output import json_option
from estratos.core.errors import EstratosError, TooLarge

if TYPE_CHECKING:
    from memories.transfer.protocol import BatchResult

_OUTCOMES = ("created", "updated", "unchanged", "skipped", "failed")
_CLIENTS_SHOWN = 20


class OverRest:
    def __init__(self, client: Client) -> None:
        self._client = client

    def layers(self) -> list[Any]:
        return self._client.get("/layers")["results"]  # type: ignore[no-any-return]

    def send(self, batch: dict[str, Any]) -> "BatchResult":
        while True:
            try:
                return self._client.post("/import", batch)  # type: ignore[no-any-return]
            except Refused as refusal:
                _wait_out(refusal)

    def upload(self, file: IO[bytes], size: int) -> str:
        while True:
            try:
                return str(send_file(self._client, "/import/uploads", file, size)["id"])
            except Refused as refusal:
                if refusal.status == TooLarge.status:
                    raise TooLarge(refusal.detail) from None
                _wait_out(refusal)
                file.seek(0)


@click.command("import")
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@options.path_option("The folder that it goes under. An export needs none.")
@click.option("--create-folders", is_flag=True, help="Make the folders that --path, or a row of memories, lacks.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@click.option("--type", help="For what names no type of its own. Default: note up to 4 KB, else document.")
@click.option("--tags", multiple=True, help="Added to every memory. Separated by commas.")
@click.option("--flat", is_flag=True, help="Subfolders become tags, not folders.")
@click.option("--overwrite", is_flag=True, help="Update a memory even if someone has edited it since its import.")
@click.option("--format", help="documents, obsidian, context-vault, table or export. Default: as it looks.")
@click.option("--name", help="The name that the source had when it was first imported, if it has been renamed.")
@click.option("--encoding", help="For text that is not Unicode. Default: windows-1252.")
@click.option("--date-order", metavar="dmy|mdy", help="How to read a date such as 01/02/2027.")
@json_option
def import_(source: Path, name: str | None, tags: tuple[str, ...], **given: Any) -> None:
    """Bring in a folder or zip of documents, a table, or an export. Running it again adds only what has changed."""
    from estratos.core.shapes import parse
    from memories.transfer.driver import Import, Report
    from memories.transfer.protocol import Options
    from memories.transfer.sources import source_at

    report = Report(dict.fromkeys(_OUTCOMES, 0))
    with connect() as client:
        try:
            chosen = parse(Options, options.body({**given, "source": name, "tags": list(tags)}))
            work = Import(source_at(source), chosen, OverRest(client))
            with progress_bar(work.count(), "Checking" if chosen.dry_run else "Importing") as bar:
                for steps, batch in work.run():
                    report.add(batch)
                    bar.update(steps)
        except (EstratosError, KeyboardInterrupt) as error:
            if any(report.counts.values()) and not output.wants_json():
                click.echo(f"Stopped after {_counts(report.counts)}. Run it again to carry on.", err=True)
            if isinstance(error, Refused | KeyboardInterrupt):
                raise
            helps = {"field": error.field, "hint": error.hint}
            raise Refused(error.status, error.code, error.detail, **options.body(helps)) from None
    report.notes = list(work.notes)
    answer = {"dry_run": chosen.dry_run, "format": work.options.format, "path": chosen.path, **asdict(report)}
    answer |= answer.pop("counts") | {"new_clients": report.new_clients}
    output.show(answer, _as_text)
    if report.counts["failed"]:
        raise click.exceptions.Exit(1)


def progress_bar(length: int, label: str) -> Any:
    return click.progressbar(length=length, label=label, show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty())


def _wait_out(refusal: Refused) -> None:
    if refusal.status != 429:
        raise refusal
    time.sleep(refusal.extra.get("retry_after", 1))


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[name]:,} {name}" for name in _OUTCOMES if counts[name] or name != "skipped")


def _as_text(report: Any) -> str:
    lines = [f"{one['outcome']:<9} {one['name']!r}: {one['reason']}" for one in report["remarks"]]
    lines += report["notes"]
    will = "would be" if report["dry_run"] else "were"
    if report["new_folders"]:
        lines.append(f"Folders that {will} made: {len(report['new_folders']):,}.")
    if (clients := report["new_clients"]) and report["format"] != "export":
        more = f" and {len(clients) - _CLIENTS_SHOWN:,} more" if len(clients) > _CLIENTS_SHOWN else ""
        lines.append(f"New clients ({len(clients):,}): {', '.join(clients[:_CLIENTS_SHOWN])}{more}.")
        if report["dry_run"] and report["format"] != "table" and report["path"] == "root":
            lines.append("Warning: these would become new clients. If they are not, name a new folder in --path.")
    lines.append(f"{'Dry run, nothing was changed: ' if report['dry_run'] else ''}{_counts(report)}.")
    return output.harmless("\n".join(lines))
