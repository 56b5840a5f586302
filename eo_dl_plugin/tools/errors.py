"""The one exception that callers need to tell apart from a bug."""


class InputError(ValueError):
    """Bad input or surroundings. The message names the cause and the remedy."""
