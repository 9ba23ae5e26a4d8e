"""The commands that manage a project's accounts. They work while it is served."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pathfinder_app.cli import options
from pathfinder_app.names import Role

if TYPE_CHECKING:
    from pathfinder_app.storage.accounts import Accounts

users = typer.Typer(help="Add, list, change and remove accounts.", no_args_is_help=True, rich_markup_mode=None)


def _accounts(project: Path) -> "Accounts":
    from pathfinder_app.project import Project
    from pathfinder_app.storage.accounts import Accounts

    return Accounts(Project(project).database)


def _new_password() -> str:
    """Never an argument, which other users of the machine could see."""
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")


@users.command()
def add(
    project: options.ProjectArgument,
    name: str,
    role: Annotated[Role, typer.Option(case_sensitive=False)] = Role.PROOFREADER,
) -> None:
    """Add an account. Its password is asked for, or read from standard input."""
    account = _accounts(project).add(name, role, _new_password())
    typer.echo(f"Added {account.name} as a {account.role}.")


@users.command("list")
def list_accounts(project: options.ProjectArgument) -> None:
    """List the accounts and their roles."""
    lines = [f"{account.role:<12} {account.name}" for account in _accounts(project).all()]
    typer.echo("\n".join(lines) or "There are no accounts; whoever has the server's link is the owner.")


@users.command()
def role(
    project: options.ProjectArgument, name: str, role: Annotated[Role, typer.Argument(case_sensitive=False)]
) -> None:
    """Change someone's role."""
    typer.echo(f"{_accounts(project).change(name, role).name} is now a {role}.")


@users.command()
def password(project: options.ProjectArgument, name: str) -> None:
    """Set a new password, and sign the person out everywhere."""
    accounts = _accounts(project)
    typer.echo(f"Changed the password of {accounts.change(accounts.get(name).name, password=_new_password()).name}.")


@users.command()
def remove(project: options.ProjectArgument, name: str) -> None:
    """Remove an account. The person's edits stay."""
    _accounts(project).remove(name)
    typer.echo(f"Removed {name}.")
