"""Implements the `schedlog` command. It shows what the API returns and has no logic of its own."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Any, Final, cast

BAD_INPUT: Final = 2
NOT_PROVEN: Final = 3  # Nothing wrong was found, but not everything could be checked.
# As a shell reports a process that SIGINT or SIGPIPE ended.
INTERRUPTED: Final = 130
PIPE_CLOSED: Final = 141

# These load whole states, give one answer and end. Python's cycle collector would only walk the states in vain.
_LOAD_STATES: Final = ("state", "why")
_OBJECTS_PER_COLLECTION: Final = 2_000_000


def execute(arguments: Sequence[str]) -> int:
    """Runs one command line and returns its exit status."""
    try:
        from .app import dispatch  # Here, so that Ctrl-C while typer loads is caught too.

        status = dispatch(list(arguments))
        sys.stdout.flush()
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", file=sys.stderr)
        for note in getattr(interrupt, "__notes__", ()):
            from .output import print_note

            print_note(note)
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except OSError as error:
        from .output import print_error

        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return BAD_INPUT
    return status


def main() -> None:
    cast(Any, sys.stdout).reconfigure(errors="backslashreplace")  # A terminal may not know every name's letters.
    loads_states = len(sys.argv) > 1 and sys.argv[1] in _LOAD_STATES
    if loads_states:
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
    status = execute(sys.argv[1:])
    if loads_states:
        gc.freeze()  # Or Python would free them object by object on the way out.
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more on the way out, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
