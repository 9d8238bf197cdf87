"""Names an option in a message as its reader gives it: a flag on the command line, a keyword argument in Python."""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Final

_ON_COMMAND_LINE: Final = ContextVar("on_command_line", default=False)


@contextmanager
def on_command_line() -> Generator[None]:
    """Within the block, messages name flags."""
    token = _ON_COMMAND_LINE.set(True)
    try:
        yield
    finally:
        _ON_COMMAND_LINE.reset(token)


def option(keyword: str, value: object = None, *, flag: str | None = None) -> str:
    """Gives `--inbox-start end` or `inbox_start='end'`. Pass `flag` if it is not the keyword with dashes.

    A switch has the value True. With no value, only the option is named.
    """
    if not _ON_COMMAND_LINE.get():
        return f"{keyword}={'' if value is None else repr(value)}"
    name = f"--{flag or keyword.replace('_', '-')}"
    return name if value is None or value is True else f"{name} {value}"
