"""Keeps the user's home directory out of the report and the archive."""

import re
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq

_TEXT_SUFFIXES = (".csv", ".txt", ".py", ".smk", ".toml", ".yaml")


def compile_home_pattern() -> re.Pattern[bytes]:
    """Matches the home directory, with or without its symbolic links resolved."""
    return _compile_directory_pattern(Path.home())


@cache
def _compile_directory_pattern(directory: Path) -> re.Pattern[bytes]:
    directories = {directory, directory.resolve()} - {Path("/")}
    alternatives = b"|".join(re.escape(bytes(path)) for path in sorted(directories, reverse=True))
    return re.compile(rb"(?<![\w.~-])(?:%b)(?![\w-])" % alternatives if directories else rb"(?!)")


def redact_home(text: str) -> str:
    """`text` with `~` in place of the home directory."""
    return compile_home_pattern().sub(b"~", text.encode()).decode()


def read_redacted_bytes(path: Path) -> bytes:
    """The file's content, with `~` in place of the home directory if it is a text file."""
    content = path.read_bytes()
    return compile_home_pattern().sub(b"~", content) if path.suffix in _TEXT_SUFFIXES else content


def contains_home(path: Path) -> bool:
    """Whether the home directory occurs in a text file, or in a Parquet file's text or metadata.

    A figure is covered by its caption and its data, which are text files.
    """
    if path.suffix == ".parquet":
        schema = pq.read_schema(path)
        text_columns = [field.name for field in schema if "string" in str(field.type)]
        columns = pq.read_table(path, columns=text_columns).columns
        values = [str(value).encode() for column in columns for value in column.unique()]
        content = b"\n".join([*values, *(schema.metadata or {}).values()])
    else:
        content = path.read_bytes() if path.suffix in _TEXT_SUFFIXES else b""
    return compile_home_pattern().search(content) is not None
