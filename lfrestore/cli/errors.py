"""An error as one line."""

import sys
import traceback

import typer

from ..utils.errors import USER_ERRORS

show_tracebacks = False  # Set by `lfrestore --traceback`.


def print_error(error: Exception, subject: str = "") -> None:
    """Print it. One that was not foreseen, as from a model of the user's own, also says where it was raised."""
    if show_tracebacks:
        traceback.print_exception(error)
    message = subject + getattr(error, "format_message", error.__str__)()
    if not isinstance(error, (typer.TyperException, *USER_ERRORS)):
        place = traceback.extract_tb(error.__traceback__)[-1]
        message += f" ({type(error).__name__} at {place.filename}:{place.lineno}; see `lfrestore --traceback ...`)"
    print("lfrestore: error:", *message.split("\n"), file=sys.stderr)
