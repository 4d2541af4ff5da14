"""Errors that a user can mend, which get one line and no traceback."""

import sys

USER_ERRORS = (ValueError, OSError, MemoryError, FloatingPointError)


def print_error(error: Exception, subject: str = "") -> None:
    message = subject + getattr(error, "format_message", error.__str__)()
    print("lfrestore: error:", *message.split("\n"), file=sys.stderr)
