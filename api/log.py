"""A log, opened for reading."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..journal import Store, open_store

if TYPE_CHECKING:
    from .analytics import Analytics


class Log:
    def __init__(self, store: Store) -> None:
        self.store = store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.__exit__(None, None, None)

    @cached_property
    def analytics(self) -> "Analytics":
        from .analytics import Analytics

        return Analytics(self.store)


def open_log(location: str | Path) -> Log:
    return Log(open_store(location))
