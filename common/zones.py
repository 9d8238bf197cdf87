"""Time zones as people name them."""

from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from .errors import SchedlogError


def find_zone(name: str | tzinfo) -> tzinfo:
    if isinstance(name, tzinfo):
        return name
    wanted = name.strip().lower()
    if wanted == "utc":
        return UTC
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        if found := next((zone for zone in available_timezones() if zone.lower() == wanted), None):
            return ZoneInfo(found)
    raise SchedlogError(f"There is no time zone {name[:60]!r}; give a name such as Europe/Stockholm or UTC.")
