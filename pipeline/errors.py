"""The error that users see."""


class RarepathError(Exception):
    """A mistake that the user can mend. The message says what, where, and what to do."""
