"""The error that a user can act on."""


class InputError(Exception):
    """A file, setting or interface cannot be used. The message is one line: the place, the cause, the fix."""
