"""The one exception that tools show without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the file or flag, and the cause."""
