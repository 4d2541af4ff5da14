"""The errors that a user can mend. One of them costs a batch one scene, and gets no traceback on the command line."""

USER_ERRORS = (ValueError, OSError, MemoryError, FloatingPointError)
