"""Commands that make people and tokens. They need no token: whoever can open the database is the operator."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from estratos.accounts.actors import Actor


@contextmanager
def _operator() -> Iterator["Actor"]:
    from estratos.runtime import installation, schema

    with installation.opened():
        from estratos.accounts.actors import OPERATOR

        if not schema.is_current():
            schema.migrate()
        yield OPERATOR


@click.group()
def token() -> None:
    """Make tokens, on the server's machine."""


@token.command("create")
@click.argument("name")
@click.option("--level", required=True, help="read, propose, write, publish or admin.")
@click.option("--path", default="root", show_default=True, help="The folder that the token is narrowed to.")
def create_token(name: str, level: str, path: str) -> None:
    """Make a service account called NAME, and print its token alone."""
    with _operator() as actor:
        from estratos.core.shapes import parse
        from hierarchy.tokens import NewToken, create_service_token

        click.echo(create_service_token(actor, parse(NewToken, {"name": name, "level": level, "path": path}))["token"])


@click.group()
def user() -> None:
    """Make people's accounts and let them back in, on the server's machine."""


@user.command("create")
@click.argument("name")
@click.option("--admin", is_flag=True, help="Let this person manage everything.")
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input instead of asking.")
def create_user(name: str, admin: bool, password_stdin: bool) -> None:
    """Make an account for a person, who signs in as NAME."""
    if password_stdin:
        password = sys.stdin.readline().rstrip("\r\n")
    else:
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    with _operator() as actor:
        from estratos.core.shapes import parse
        from hierarchy import people

        people.create_user(actor, parse(people.NewUser, {"username": name, "password": password, "admin": admin}))
    click.echo(f"Created {'the admin ' if admin else ''}{name}.")


@user.command("link")
@click.argument("name")
def link_user(name: str) -> None:
    """Print a one-time link with which NAME chooses a new password."""
    with _operator() as actor:
        from django.conf import settings

        from hierarchy import people, staff

        code = staff.password_code(actor, people.named(name).pk)
        site = settings.CONFIG.public_url or settings.CONFIG.home.running_server()[0] or "http://127.0.0.1:8000"
    click.echo(f"{site}/join/{code}")


@user.command("reset")
@click.argument("name")
def reset_user(name: str) -> None:
    """Turn off NAME's two-step sign-in, and link their single sign-on afresh."""
    with _operator() as actor:
        from hierarchy import sign_on

        sign_on.reset(actor, name)
    click.echo(f"Reset how {name} signs in.")
