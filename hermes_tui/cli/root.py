"""The top-level command, and the options that name a store."""

import gc
import io
import sys
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from hermes_tui import __version__
from hermes_tui.cli.commands import GROUPS, TopLevel
from hermes_tui.cli.invocation import warn_of_a_stopped_gateway
from hermes_tui.errors import HermesTuiError, os_failure, out_of_memory
from hermes_tui.text import printable

_ANY_PATH = click.Path(path_type=Path, readable=False)  # we say better what is wrong with it


class _Root(TopLevel):
    """Turns every expected failure into one message, which is in the JSON too if that is wanted."""

    def invoke(self, ctx: click.Context) -> Any:
        wants_json = "--json" in takewhile(lambda word: word != "--", ctx.args)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except click.UsageError as error:
            clearer = self._about_misplaced_option(error) or error
            if wants_json:
                _print_as_json(clearer)
            raise clearer from None
        except HermesTuiError as error:
            raise _failure(error, wants_json) from error
        except OSError as error:
            raise _failure(os_failure(error), wants_json) from error
        except (MemoryError, RuntimeError) as error:
            # A limit on memory can also leave no room for the stack of a thread.
            if isinstance(error, RuntimeError) and "start new thread" not in str(error):
                raise
            raise _failure(out_of_memory(), wants_json) from error

    def _about_misplaced_option(self, error: click.UsageError) -> click.UsageError | None:
        own_options = [name for parameter in self.params for name in parameter.opts]
        if isinstance(error, click.NoSuchOption) and error.option_name in own_options:
            return click.UsageError(f"{error.option_name} goes before the command.", error.ctx)
        return None


def _failure(error: HermesTuiError, wants_json: bool) -> click.ClickException:
    if wants_json and not error.is_in_json:
        _print_as_json(error)
    return click.ClickException(printable(str(error)))


def _print_as_json(error: Exception) -> None:
    from hermes_tui.cli.output import emit_json, error_json

    emit_json(error_json(error))


@click.group(
    cls=_Root,
    commands=GROUPS,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option("--home", type=_ANY_PATH, metavar="DIR", help="Use this Hermes home.")
@click.option("-p", "--profile", metavar="PROFILE", help="Use this Hermes profile.")
@click.option("--db", type=_ANY_PATH, metavar="FILE", help="Use this store.")
@click.option("--read-only", is_flag=True, help="Refuse every change.")
@click.version_option(__version__, prog_name="hermes-tui")
@click.pass_context
def main(
    ctx: click.Context, home: Path | None, profile: str | None, db: Path | None, read_only: bool
) -> None:
    if db is not None and (home is not None or profile is not None):
        raise click.UsageError("--db names the store, so it cannot go with --home or --profile.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    tune_interpreter()
    warn_of_a_stopped_gateway()
    if ctx.invoked_subcommand is None:
        from hermes_tui.cli.start import browse

        browse()


def tune_interpreter() -> None:
    # A scan makes millions of short-lived objects, and no cycles.
    gc.set_threshold(50_000)
    # A key press, or a connection between two statements, waits this long for the GIL.
    sys.setswitchinterval(0.001)
