"""The `heatproof` command: builds it from the tables of commands and flags, and reports errors."""

import inspect
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from heatproof import __version__
from heatproof.cli.commands import Command, commands
from heatproof.cli.options import converted
from heatproof.cli.process import collect_less, keep_freed_memory, yield_to_other_work
from heatproof.errors import OUT_OF_MEMORY, HeatproofError, UsageError, first_line
from heatproof.flags import Flag, dashed

_FAILED, _WRONG_USE, _INTERRUPTED = 1, 2, 130


def _parameter(flag: Flag, panel: str | None) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    if panel is None:
        argument = typer.Argument(help=flag.help, show_default=False)
        return inspect.Parameter(flag.name, keyword, annotation=Annotated[flag.kind, argument])
    option = typer.Option(
        dashed(flag.name),
        help=flag.help,
        metavar=flag.metavar,
        show_default=False,
        rich_help_panel=panel,
    )
    kind, default = (bool, False) if flag.kind is bool else (flag.kind | None, None)
    return inspect.Parameter(
        flag.name, keyword, default=default, annotation=Annotated[kind, option]
    )


def _callback(command: Command) -> Callable[..., int]:
    placed: list[tuple[Flag, str | None]] = [(command.argument, None)] if command.argument else []
    placed += [(flag, panel) for panel, flags in command.panels.items() for flag in flags]

    def callback(**values: Any) -> int:
        given = {
            flag.name: converted(flag, value)
            for flag, _ in placed
            if (value := values[flag.name]) is not None and value is not False and value != []
        }
        try:
            return command.run(**given)
        except KeyboardInterrupt:
            return _fail("stopped. Finished work is kept: the same command resumes.", _INTERRUPTED)

    parameters = [_parameter(flag, panel) for flag, panel in placed]
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return callback


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"heatproof {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Audit a PyTorch image classifier and its heatmaps. A research tool, not a medical device."""


def _application(named: str = "") -> typer.Typer:
    """With only the command that is `named`, if one is: Typer is slow to build them all."""
    application = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    application.callback()(_root)
    every = commands()
    for command in [one for one in every if one.name == named] or every:
        application.command(command.name, help=command.help)(_callback(command))
    return application


def _fail(message: str, status: int) -> int:
    from heatproof.terminal import printable

    print(printable(f"heatproof: {' '.join(message.splitlines())}"), file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    yield_to_other_work()
    keep_freed_memory()
    collect_less()
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        application = _application(words[0])
        return int(application(words, prog_name="heatproof", standalone_mode=False) or 0)
    except HeatproofError as error:
        return _fail(str(error), _WRONG_USE if isinstance(error, UsageError) else _FAILED)
    except MemoryError:
        return _fail(OUT_OF_MEMORY, _FAILED)
    except Exception as error:
        # The parser's errors have another class in each release of Typer.
        if hasattr(error, "format_message"):
            return _fail(f"{error.format_message().rstrip('.')}. See --help.", _WRONG_USE)
        if os.environ.get("HEATPROOF_TRACEBACK"):
            raise
        cause = f"{type(error).__name__}: {first_line(error)}"
        return _fail(f"{cause}. Set HEATPROOF_TRACEBACK=1 to see where it arose.", _FAILED)
