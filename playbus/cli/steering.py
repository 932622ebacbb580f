"""Commands by which a person changes a playbook."""

import sys
from typing import Annotated

import typer

from playbus.cli import output
from playbus.cli.output import Json, Name, open_parts, say
from playbus.cli.reading import Version
from playbus.errors import InputError
from playbus.learning.words import count


def rollback(name: Name, version: Version, as_json: Json = False) -> None:
    """Make a new version with an old one's text and statuses. Learning does not undo it."""
    from playbus.service import playbooks

    with open_parts() as parts:
        result = playbooks.rollback(parts, name, version)
    if as_json:
        output.print_json(result)
    elif result["changed"]:
        changed = count(result["changed"], "strategy")
        say(
            f"Version {result['version']} of {result['name']} restores version {result['restored']}; {changed} changed."
        )
    else:
        say(f"{result['name']} already has the text and statuses of version {result['restored']}.")


def promote(
    name: Name,
    version: Annotated[str | None, typer.Argument(help="A number or a label. Default: the latest.")] = None,
    label: Annotated[str, typer.Option(help="The label to move.")] = "stable",
    as_json: Json = False,
) -> None:
    """Move a label to a version, for the readers that follow the label."""
    from playbus.service import playbooks

    with open_parts() as parts:
        result = playbooks.promote(parts, name, version, label)
    output.print_json(result) if as_json else say(f"{label} is now version {result['version']} of {result['name']}.")


def policy(
    name: Name,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Such as min_support=3.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show or set when a learned strategy is served, and what learning may cost."""
    from playbus.service import playbooks

    pairs = [setting.partition("=") for setting in settings or []]
    if broken := [key for key, sign, _ in pairs if not sign]:
        raise InputError(f"--set takes KEY=VALUE, not {broken[0]!r}")
    with open_parts() as parts:
        result = playbooks.policy(parts, name, {key.strip(): value.strip() for key, _, value in pairs})
    output.print_json(result) if as_json else output.table(
        ["Policy", "Value"], [(k, str(v).lower()) for k, v in result.items()]
    )


def delete(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Only a terminal is asked.")] = False,
    as_json: Json = False,
) -> None:
    """Delete a playbook with its runs and versions. Events still on their way to it are dropped."""
    from playbus.service import playbooks

    with open_parts() as parts:
        playbook = parts.playbook(name)
        if not yes and sys.stdin.isatty() and sys.stdout.isatty():
            typer.confirm(f"Delete {playbook.name}, with all its runs and versions?", abort=True, err=True)
        result = playbooks.delete(parts, playbook.id)
    if result["warning"]:
        output.note(f"warning: {result['warning']}")
    output.print_json(result) if as_json else say(f"Deleted {result['name']}.")
