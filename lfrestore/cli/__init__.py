"""The `lfrestore` program. Commands import torch when they run, so that help is instant."""

import inspect
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from .. import __version__
from . import bench, demo, disparity, doctor, errors, files, models, refocus, restore, table, view
from .options import with_flag_groups

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    restore.restore,
    refocus.refocus,
    disparity.disparity,
    bench.bench,
    table.table,
    models.train,
    models.models,
    files.degrade,
    view.view,
    files.convert,
    files.info,
    doctor.doctor,
):
    text = inspect.getdoc(command) or ""
    # After \b, a paragraph is not wrapped, so that an example can be copied.
    app.command(help=text.replace("Example:", "\b\nExample:"), short_help=text.split("\n")[0])(
        with_flag_groups(command)
    )


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version")] = False,
    traceback: Annotated[bool, typer.Option("--traceback", help="Show where an error came from.")] = False,
) -> None:
    """Restore 4-D light fields. Start with: lfrestore demo"""
    errors.show_tracebacks = traceback
    if version or context.invoked_subcommand is None:
        print(f"lfrestore {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> None:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # Our own error names the file that it could not read.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not fail a finished job.
        sys.stdout.reconfigure(errors="backslashreplace")
    # A job that a scheduler ends cleans up as after Ctrl-C.
    on_termination = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("always", module="lfrestore")  # For each input, and not the first alone.
            warnings.showwarning = lambda message, *_, **__: print(f"lfrestore: note: {message}", file=sys.stderr)
            status = app(arguments, prog_name="lfrestore", standalone_mode=False)
    except Exception as error:
        errors.print_error(error)
        status = getattr(error, "exit_code", 1)
    finally:
        signal.signal(signal.SIGTERM, on_termination)
    sys.exit(status or 0)
