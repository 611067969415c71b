"""The MISP warning lists, as PyMISPWarningLists bundles them.

The library itself would load all of its lists, which takes seconds, so the files are read here.
"""

from importlib.util import find_spec
from pathlib import Path

import orjson


def listed(pattern: str) -> list[str]:
    """The entries of every list whose name fits this shell pattern."""
    library = find_spec("pymispwarninglists")
    assert library and library.origin
    folder = Path(library.origin).parent / "data/misp-warninglists/lists"
    files = sorted(folder.glob(f"{pattern}/list.json"))
    return [entry for file in files for entry in orjson.loads(file.read_bytes())["list"]]
