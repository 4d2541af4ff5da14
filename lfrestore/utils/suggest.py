"""Errors for misspelt names."""

import difflib
from collections.abc import Iterable


def unknown_name(kind: str, name: str, known: Iterable[str]) -> ValueError:
    """Make the error for an unknown `name`, which suggests the closest of the `known` ones, or lists them all."""
    names = sorted(known)
    lowered = {known.lower(): known for known in names}
    close = [lowered[match] for match in difflib.get_close_matches(str(name).lower(), lowered)]
    advice = f"did you mean {' or '.join(map(repr, close))}?" if close else f"choose from: {', '.join(names) or 'none'}"
    return ValueError(f"unknown {kind} {name!r}; {advice}")
