"""The errors that a user can fix. A batch skips the scene that raises one, and the command line prints one line."""

USER_ERRORS = (ValueError, OSError, MemoryError, FloatingPointError)
