"""The model version: the part of a cell key that stands for the code, and the libraries' versions.

model_version.json records the digest of the shipped source, which a test has shown to give the
released values. That source maps to one constant version, so a refactor or a new Python renames
no cell. Any other source, such as a user's edit, is identified by its own digest.
"""

import json
import platform
from functools import cache
from pathlib import Path
lazy from importlib import metadata

from altruism.digests import SIMULATION_SOURCES, compute_text_digest, get_simulation_digest

RECORD_PATH = Path(__file__).with_name("model_version.json")
_RECORD = json.loads(RECORD_PATH.read_bytes())
_LIBRARIES = (
    "altruism",
    "llvmlite",
    "rustworkx",
    "numpy",
    "pyarrow",
    "pandas",
    "scipy",
    "snakemake",
)


@cache
def is_shipped_source() -> bool:
    """Whether simulation/ is unedited, apart from formatting, comments and docstrings."""
    return bool(
        compute_text_digest(SIMULATION_SOURCES) == _RECORD["text_digest"]
        or get_simulation_digest() == _RECORD["source_digest"]
    )


@cache
def list_model_versions() -> tuple[str, ...]:
    """The version for new cells, followed by those of existing cells with the same values."""
    return tuple(_RECORD["versions"]) if is_shipped_source() else (get_simulation_digest(),)


def get_model_version() -> str:
    return list_model_versions()[0]


def has_recorded_default(name: str, value: object) -> bool:
    """Whether the parameter `name`, at `value`, is known to leave a cell's values unchanged."""
    if name in _RECORD["defaults"]:
        return bool(value == _RECORD["defaults"][name])
    return is_shipped_source()  # The shipped source cannot read a parameter that a user added.


@cache
def get_library_versions() -> dict[str, str]:
    """The versions of Python and of the libraries that the results depend on, by name."""
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        try:
            versions[library] = metadata.version(library)
        except metadata.PackageNotFoundError:  # A clone runs without being installed.
            versions[library] = "not installed"
    return versions
