"""Resolves the names that people type, and suggests what a misspelt one was meant to be."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Final

from .errors import SchedlogError

_MOST_COMPARED: Final = 500


def close_matches(word: str, choices: Iterable[str], count: int, cutoff: float) -> list[str]:
    """Returns the choices that are most like the word, best first. Logged refusals depend on this ranking."""
    from difflib import get_close_matches  # Only errors need it, so it is kept out of start-up.

    return get_close_matches(word, choices, count, cutoff)


def _sharing_most(names: list[str], pieces: Iterable[str], shares: Callable[[str, str], bool]) -> list[str]:
    """Narrows the names by ever longer pieces of the typed one, until few are left or none shares the next."""
    for piece in pieces:
        if len(names) <= _MOST_COMPARED or not (fewer := [name for name in names if shares(name, piece)]):
            break
        names = fewer
    return names[:_MOST_COMPARED]


def likely_meant(name: str, known: Iterable[str], prefix: str = "") -> list[str]:
    """Returns the few known names that are most like this one. Case and a common `prefix` do not count as likeness."""
    typed = name[:100].lower().removeprefix(prefix)
    spelling = {each.lower().removeprefix(prefix): each for each in known if each}
    # A log may have millions of names, too many to compare. A slip leaves the start or the end of a name intact.
    names, lengths = list(spelling), range(1, len(typed) + 1)
    same_start = _sharing_most(names, (typed[:length] for length in lengths), str.startswith)
    same_end = _sharing_most(names, (typed[-length:] for length in lengths), str.endswith)
    return [spelling[each] for each in close_matches(typed, {*same_start, *same_end}, 3, 0.5)]


def offering(names: Sequence[str]) -> str:
    """Returns a sentence with a space before it, or nothing."""
    return f" Did you mean {' or '.join(names)}?" if names else ""


def did_you_mean(name: str, known: Iterable[str], prefix: str = "") -> str:
    return offering(likely_meant(name, known, prefix))


def unknown(problem: str, name: str, known: Iterable[str], prefix: str = "") -> SchedlogError:
    """Returns the error for a name that is not among the known ones. `problem` is the words before the name."""
    return SchedlogError(f"{problem} {name[:100]!r}.{did_you_mean(name, known, prefix)}")


def is_pod_name(name: str) -> bool:
    """Tells whether a name has the form NAMESPACE/NAME, which is short for the keys NAMESPACE/NAME/UID."""
    return name.count("/") == 1


def queue_path(name: str) -> str:
    """Returns a queue's full path in lower case. Case does not matter, nor does a first `root.` or a last dot."""
    path = name.lower().removesuffix(".")
    return path if path == "root" or path.startswith("root.") else f"root.{path}"


def find_queue(name: str, paths: Collection[str], problem: str = "The log has no queue") -> str:
    """Returns the path that a typed queue name stands for, or raises an error with a hint."""
    wanted = queue_path(name)
    if found := next((path for path in paths if path.lower() == wanted), None):
        return found
    raise unknown(problem, name, paths, "root.")
