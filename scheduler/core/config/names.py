"""What queues, users and groups may be called, and the patterns that match users and groups."""

import re
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any, Final

from .bounds import MAX_PATTERN_MEMORY, MAX_RULES

DEFAULT_PARTITION: Final = "default"
ROOT: Final = "root"
DEFAULT_QUEUE: Final = "root.default"
RECOVERY_NAME: Final = "@recovery@"
RECOVERY_QUEUE: Final = f"{ROOT}.{RECOVERY_NAME}"
EVERYONE: Final = "*"

is_queue_name: Final = re.compile(r"[a-zA-Z0-9_:#/@-]{1,64}").fullmatch
is_user_name: Final = re.compile(r"[_a-zA-Z][a-zA-Z0-9:#/_.@-]*[$]?").fullmatch
is_group_name: Final = re.compile(r"[_a-zA-Z][a-zA-Z0-9:_.-]*").fullmatch
IS_NAME_OF: Final = {"user": is_user_name, "group": is_group_name}

NAME_FORMS: Final = {
    "queue": "a queue name has 1 to 64 letters, digits or characters of _:#/@-",
    "user": "a user name starts with a letter or _ and goes on with letters, digits or characters of :#/_.@-",
    "group": "a group name starts with a letter or _ and goes on with letters, digits or characters of :_.-",
}


def is_qualified(path: str) -> bool:
    return path == ROOT or path.startswith("root.")


@lru_cache(maxsize=2 * MAX_RULES)
def pattern_search(pattern: str) -> Callable[[bytes], object]:
    """Returns the unanchored search for an RE2 pattern, which takes linear time. Raises ValueError."""
    re2: Any = import_module("re2")
    options = re2.Options()
    options.log_errors = False
    options.max_mem = MAX_PATTERN_MEMORY
    try:
        return re2.compile(pattern.encode(), options).search
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace").partition(":")[0]) from None
