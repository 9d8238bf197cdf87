"""Reading and checking queue configs."""

from pathlib import Path

from ..scheduler.core.config import ConfigError, PartitionConfig, parse_config, unwrap_config
from ..scheduler.core.config.bounds import MAX_FILE_BYTES
from ..schemas.errors import SchedlogError


def _load(path: str | Path, partition: str | None) -> tuple[str, PartitionConfig]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SchedlogError(f"cannot read the config {path}: {error.strerror}") from None
    except UnicodeError:
        raise SchedlogError(f"cannot read the config {path}: it is not UTF-8 text; save it as UTF-8") from None
    try:
        return text, parse_config(text, partition)
    except ConfigError as error:
        raise ConfigError(error.problems, str(path)) from None


def read_config(path: str | Path, partition: str | None = None) -> str:
    """The bare text of a valid config file. Raises ConfigError, with the file's name and lines, if it is not valid."""
    return unwrap_config(_load(path, partition)[0])
