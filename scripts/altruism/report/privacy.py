"""Keeps the user's paths out of the report and the archive: in files, templates and the config."""

import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import cast

import jinja2
import pyarrow.parquet as pq

from altruism.config.datasets import BUILT_IN_DATASETS
from altruism.config.rule_parameters import ParameterSection, iter_parameter_sections
from altruism.config.sources import Config
from altruism.study.input_files import locate_file

_TEXT_SUFFIXES = (".csv", ".txt", ".py", ".smk", ".toml", ".yaml")
# A relative path cannot start with one of these names, which the archive uses itself.
_RESERVED_NAMES = ("inputs", "reproduction", "results", "software")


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


def create_environment() -> jinja2.Environment:
    """The Jinja environment of the report and of the archive's README."""
    redact_cached = cache(redact_home)  # Tables repeat most of their texts.
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        # Each plain text that a template prints. Markup consists of such texts.
        finalize=lambda value: redact_cached(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )


class PortableConfig:
    """A copy of a valid config with the archive's paths, and the files that they stand for."""

    def __init__(self, config: Config, search_path: Sequence[Path]) -> None:
        # Unlike deepcopy, this separates the mappings that YAML aliases share.
        self.config: Config = json.loads(json.dumps(config, default=str))
        self.config.pop("custom", None)  # It changes no result, and can hold anything.
        self.data_files: dict[str, Path] = {}  # by their path in the archive
        self.code_files: dict[str, Path] = {}
        self._search_path = search_path
        self._directory_numbers: dict[Path, int] = {}

        for parameter_section in iter_parameter_sections(self.config):
            section = cast(Config, parameter_section.content)
            self._relocate_entry(section, "rule_file", self.code_files)
            self._relocate_entry(section, "edge_list_path", self.data_files)
        for dataset in (self.config.get("datasets") or {}).values():
            self._relocate_entry(dataset, "path", self.data_files)
        for measure in (self.config.get("measures") or {}).values():
            self._relocate_entry(measure, "path", self.code_files)

    def _relocate_entry(self, section: Config, key: str, files: dict[str, Path]) -> None:
        if isinstance(value := section.get(key), list):
            section[key] = [item and self._relocate_path(key, item, files) for item in value]
        elif value:
            section[key] = self._relocate_path(key, value, files)

    def _relocate_path(self, key: str, typed_path: str, files: dict[str, Path]) -> str:
        """Keep a path that stays below its directory, and move any other to inputs/NUMBER/."""
        path, typed = locate_file(key, typed_path, self._search_path), PurePosixPath(typed_path)
        if (
            typed_path.startswith(("/", "~"))
            or ".." in typed.parts
            or typed.parts[0].casefold() in _RESERVED_NAMES
        ):
            numbers = self._directory_numbers
            typed_path = f"inputs/{numbers.setdefault(path.parent, len(numbers) + 1)}/{typed.name}"
        files[str(PurePosixPath(typed_path))] = path
        return typed_path


def _needs_data_file(section: ParameterSection) -> bool:
    dataset_names = {*section.list_paths("dataset"), *section.list_paths("start_dataset")}
    has_edge_list = any(section.list_paths("edge_list_path"))
    return has_edge_list or not dataset_names <= {"", *BUILT_IN_DATASETS}


def remove_data_files(config: Config) -> Config | None:
    """`config` less its datasets and all that needs a data file, or None if nothing is left."""
    sections = filter(_needs_data_file, iter_parameter_sections(config))
    removed = {section.experiment for section in sections}
    experiments = {
        key: {
            name: experiment
            for name, experiment in (config.get(key) or {}).items()
            if (key, name) not in removed
        }
        for key in ("scenarios", "fits")
    }
    is_shared_section_affected = () in removed
    if is_shared_section_affected or not any(experiments.values()):
        return None
    return config | experiments | {"datasets": {}}
