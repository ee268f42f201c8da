"""The one exception that is the user's to fix."""


class InputError(Exception):
    """A flag, file or machine cannot be used. The message is one sentence that names the cause."""
