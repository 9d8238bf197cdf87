"""What programs call. Each name is imported on first use, so that a command loads only what it needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from ..schemas.errors import SchedlogError as SchedlogError
    from ..schemas.events import Event as Event
    from ..schemas.quantities import format_amount as format_amount
    from ..schemas.quantities import format_resources as format_resources
    from ..schemas.quantities import parse_amount as parse_amount
    from ..schemas.rendering import event_json as event_json
    from ..schemas.times import iso_time as iso_time
    from .log import Log as Log
    from .log import open_log as open_log

_EXPORTS: Final = {
    "..schemas.errors": ["SchedlogError"],
    "..schemas.events": ["Event"],
    "..schemas.quantities": ["format_amount", "format_resources", "parse_amount"],
    "..schemas.rendering": ["event_json"],
    "..schemas.times": ["iso_time"],
    ".log": ["Log", "open_log"],
}
_MODULE_OF: Final = {name: module for module, names in _EXPORTS.items() for name in names}


def __dir__() -> list[str]:
    return sorted(_MODULE_OF)


if not TYPE_CHECKING:  # Hidden, so that a type checker still catches a misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(_MODULE_OF[name], __name__), name)
        return value
