"""The one exception that users are meant to read."""


class UserError(ValueError):
    """A mistake in something the user supplied. The message names the file, the place and the fix."""
