"""The `stream-assess` command."""

import importlib

import click

_COMMANDS = ("report", "watch", "serve", "demo")


class _Commands(click.Group):
    """Imports a command, and what it depends on, only when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        members = vars(importlib.import_module(f".{cmd_name}", __name__)).values()
        return next(member for member in members if isinstance(member, click.Command))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stream-assess")
def main() -> None:
    """How good each model is right now, and which is best, while the data drifts."""
