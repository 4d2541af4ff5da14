"""An error as one line."""

import sys


def print_error(error: Exception, subject: str = "") -> None:
    message = subject + getattr(error, "format_message", error.__str__)()
    print("lfrestore: error:", *message.split("\n"), file=sys.stderr)
