"""Digests of values and of source code, for cell keys, fingerprints and the compile cache."""

import ast
import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from altruism.errors import AltruismError

PACKAGE = Path(__file__).parent


def compute_digest(*values: object) -> str:
    """A 64-bit hexadecimal digest of JSON-serializable `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def _normalize_ast(node: object) -> object:
    """Convert a syntax tree to nested lists, without its docstrings.

    Unset fields are omitted, so a Python version that adds a field gives the same result.
    """
    if isinstance(node, list):
        return [_normalize_ast(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _normalize_ast(value) for name, value in ast.iter_fields(node) if value}
    return [type(node).__name__, fields]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def read_sources(paths: Iterable[Path]) -> dict[Path, bytes]:
    # Editors leave hidden lock files, such as `.#rule.py`, beside the file that is open.
    return {path: path.read_bytes() for path in sorted(paths) if path.stem.isidentifier()}


def compute_code_digest(sources: dict[Path, bytes]) -> str:
    """A digest of Python `sources` that ignores formatting, comments and docstrings."""
    try:
        return compute_digest(
            [_normalize_ast(ast.parse(text, path)) for path, text in sources.items()]
        )
    except SyntaxError as error:
        raise AltruismError(f"{error.filename}, line {error.lineno}: {error.msg}") from None


def compute_text_digest(sources: dict[Path, bytes]) -> str:
    """A digest of the exact text of `sources`, which is far quicker than parsing them."""
    return compute_digest([hashlib.sha256(text).hexdigest() for text in sources.values()])


# Read on import, so that a later edit cannot be taken for the code that this process runs.
SIMULATION_SOURCES = read_sources((PACKAGE / "simulation").rglob("*.py"))


@cache
def get_simulation_digest() -> str:
    return compute_code_digest(SIMULATION_SOURCES)
