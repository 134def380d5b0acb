"""The command group. Each command is a module, loaded only when it is needed."""

import io
import sys
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from turnscope.cli.options import db_option
from turnscope.display import printable
from turnscope.errors import TurnscopeError
from turnscope.settings import Settings

COMMANDS_BY_AIM = {
    "Get runs in": ("run", "demo", "import", "serve"),
    "See what fails": ("failures", "stats", "tasks", "tools", "costs"),
    "Find out why": ("sessions", "show", "conversation", "judge"),
    "Correct a verdict": ("feedback", "mode", "diagnose"),
    "Test a fix": ("replay", "compare", "check", "cases"),
    "Hand a failure on": ("report", "mcp", "watch", "export"),
    "Look after the store": ("prune", "delete", "doctor"),
}
COMMANDS = tuple(name for names in COMMANDS_BY_AIM.values() for name in names)
_SUMMARY_CHARS = 200  # so that a first sentence is wrapped, and not cut


def _command(name: str) -> click.Command:
    module = "import_" if name == "import" else name
    command: click.Command = import_module(f"turnscope.cli.{module}").command
    command.name = name
    return command


class Commands(click.Group):
    """Turns our errors into one line on stderr."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_mistyped = args[0] not in COMMANDS and not ctx.resilient_parsing
        if is_mistyped and (meant := get_close_matches(args[0], COMMANDS, 1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {meant[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for aim, names in COMMANDS_BY_AIM.items():
            with formatter.section(aim):
                formatter.write_dl(
                    [
                        (it.ljust(width), _command(it).get_short_help_str(_SUMMARY_CHARS))
                        for it in names
                    ]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as after `| head`
        except (TurnscopeError, OSError) as error:
            raise click.ClickException(printable(str(error))) from None
        except UnicodeEncodeError as error:  # an argument that was given in another encoding
            raise click.ClickException(f"{error.object[:200]!a} is not UTF-8 text") from None


@click.group(
    cls=Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="turnscope")
@db_option
@click.pass_context
def main(ctx: click.Context, settings: Settings) -> None:
    """Find out why your LLM agent failed. With no command, open the TUI."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # recorded text may not fit the locale
    if ctx.invoked_subcommand:
        return
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.ClickException("the TUI needs a terminal; try `turnscope failures` or --help")
    from turnscope.tui import run

    run(settings.store_path())
