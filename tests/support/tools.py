"""Loads a script of `tools/`, which is not a package."""

import runpy
from types import SimpleNamespace

from support.data import REPOSITORY


def load_tool(name):
    """Call it on import, so that downloads stay in the user's cache folder when the tests get one of their own."""
    return SimpleNamespace(**runpy.run_path(str(REPOSITORY / "tools" / f"{name}.py")))
