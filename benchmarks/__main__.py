"""Run with `make bench`, or `make bench ARGS="bundles --data DIR --keep DIR"`."""

import os
import platform
import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path

import click

from benchmarks.harness import Bench

# Each is a module here with `run(bench)`.
SUITES = [
    "bundles",
    "writes",
    "handbook",
    "audit",
    "agents",
    "ranking",
    "search",
    "footprint",
    "transfer",
    "features",
    "shapes",
    "million",
]


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
@click.option(
    "--data",
    envvar="ESTRATOS_BENCH_DATA",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder of public data, laid out as docs/benchmarks.md says. Suites that need it are skipped without it.",
)
@click.option("--keep", type=click.Path(resolve_path=True, path_type=Path), help="Keep the firms here, to reuse.")
@click.option("--only", default="", metavar="REGEX", help="In `features` and `shapes`, only the lines that match.")
def main(suites: tuple[str, ...], data: Path | None, keep: Path | None, only: str) -> None:
    click.echo(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as scratch, closing(Bench(Path(scratch), data, keep, only)) as bench:
        for name in suites or SUITES:
            click.secho(f"\n{name}", bold=True)
            import_module(f"benchmarks.{name}").run(bench)


main()
