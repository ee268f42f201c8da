"""The exceptions that are the user's to fix."""


class InputError(Exception):
    """A flag, file or machine cannot be used. The message is one sentence that names the cause."""


class Complaint(ValueError):
    """What is wrong with a value, as a clause that the user may be shown. The caller says whose it was."""
