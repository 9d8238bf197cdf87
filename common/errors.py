"""The errors that users see. Each message names the cause and the place, and needs no traceback."""


class SchedlogError(Exception):
    """Bad usage, bad input, or a store that cannot be used."""


class BadRequest(SchedlogError):
    """Bytes or values that are not a request. The message starts with the field at fault, if there is one."""


class BadRecord(SchedlogError):
    """Bytes that are not an event."""
