"""The datasets of a study, and where their files are."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from altruism.config.datasets import DatasetSettings
from altruism.errors import AltruismError
from altruism.store.files import compute_checksum


@dataclass(frozen=True)
class Dataset:
    name: str
    settings: DatasetSettings | None = None  # None for a built-in dataset; the path is absolute
    checksum: str = ""  # the SHA-256 of the file


def locate_file(key: str, path: str, directories: Iterable[Path]) -> Path:
    """Resolve the value `path` of the config's `key` against the one directory that has it."""
    try:
        expanded = Path(path).expanduser()
        candidates = dict.fromkeys((directory / expanded).resolve() for directory in directories)
    except RuntimeError, ValueError:  # An unknown `~user`, or a null character.
        raise AltruismError(f"{key}: {path!r} is not a valid path.") from None
    matches = [candidate for candidate in candidates if candidate.is_file()]
    if not matches:
        raise AltruismError(f"{key}: no file at {' or '.join(map(str, candidates))}.")
    if len(matches) > 1:
        raise AltruismError(
            f"{key}: could be {' or '.join(map(str, matches))}. Give the full path."
        )
    return matches[0]


def compute_input_checksum(key: str, path: Path) -> str:
    """The SHA-256 of the file that the config's `key` names."""
    try:
        return compute_checksum(path)
    except OSError as error:
        raise AltruismError(f"{key}: cannot read {path}: {error.strerror}.") from None


def locate_dataset(name: str, settings: DatasetSettings, directories: Iterable[Path]) -> Dataset:
    key = f"datasets.{name}.path"
    path = locate_file(key, settings.path, directories)
    checksum = compute_input_checksum(key, path)
    return Dataset(name, settings.model_copy(update={"path": str(path)}), checksum)
