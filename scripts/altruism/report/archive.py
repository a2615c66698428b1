"""Write the archive: one zip file with a study's results, and all that reproduces them."""

import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from shutil import copyfileobj

from altruism.errors import AltruismError
from altruism.report.description import StudyDescription
from altruism.report.privacy import (
    contains_home,
    create_environment,
    read_redacted_bytes,
    redact_home,
)
from altruism.report.reproducibility import (
    describe_provenance,
    list_pinned_requirements,
    list_software_files,
)
from altruism.store.files import compute_checksum
from altruism.store.model_version import get_library_versions
from altruism.store.tables import read_csv

_CELL_LISTING_SUFFIX = "cells.csv"
_COMPRESSED_SUFFIXES = (".parquet", ".png")
_REGULAR_FILE_MODE = 0o100644


def _list_cell_files(result_paths: Sequence[Path], results_directory: Path) -> list[Path]:
    """The files that the scenarios and fits use. The store may hold those of other configs too."""
    listings = (path for path in result_paths if path.name.endswith(_CELL_LISTING_SUFFIX))
    names = {name for path in listings for name in read_csv(path)["file"]}
    return [results_directory / name for name in sorted(names)]


def _format_checksums(files: Mapping[str, Path]) -> str:
    """The input of `sha256sum --check`."""
    return "".join(f"{compute_checksum(path)}  {name}\n" for name, path in files.items())


def _generate_texts(
    study: StudyDescription, results: Mapping[str, Path]
) -> Iterator[tuple[str, str]]:
    """The name and the content of each file that exists only in the archive."""
    environment = create_environment()
    has_withheld_data = bool(study.data_files) and not study.archive_settings.include_data
    partial_config = study.config_without_data if has_withheld_data else None
    readme = environment.get_template("archive_readme.md.jinja").render(
        study=study,
        has_withheld_data=has_withheld_data,
        has_partial_config=partial_config is not None,
        provenance=describe_provenance(study),
        python_version=get_library_versions()["python"].rpartition(".")[0],
    )
    yield "README.md", readme
    yield "config.yaml", study.config
    if partial_config is not None:
        yield "config_without_data.yaml", partial_config
    requirements = list_pinned_requirements(study.code_files.values())
    yield "requirements.txt", "".join(f"{line}\n" for line in requirements)
    # How a cell's replicates are split into files depends on the history of the store.
    tables = {
        name: path
        for name, path in results.items()
        if path.suffix in (".csv", ".parquet") and not path.name.endswith(_CELL_LISTING_SUFFIX)
    }
    yield "tables.sha256", _format_checksums(tables)
    if study.data_files:
        yield "data.sha256", _format_checksums(study.data_files)
    yield "software/Snakefile", environment.get_template("archive_snakefile.jinja").render()
    yield "software/config.yaml", "# No defaults: the study's own config.yaml is complete.\n{}\n"


def _create_entry(name: str) -> zipfile.ZipInfo:
    """An entry with no trace of the original file's owner, permissions or time zone."""
    entry = zipfile.ZipInfo(name, time.gmtime()[:6])
    entry.external_attr = _REGULAR_FILE_MODE << 16
    is_compressed = name.endswith(_COMPRESSED_SUFFIXES)
    entry.compress_type = zipfile.ZIP_STORED if is_compressed else zipfile.ZIP_DEFLATED
    return entry


def write_archive(
    study: StudyDescription, result_paths: Sequence[Path], archive_path: Path
) -> None:
    """Archive `result_paths`, which are in or below the directory of `archive_path`."""
    results_directory, settings = archive_path.parent, study.archive_settings

    def map_member_names(paths: Sequence[Path]) -> dict[str, Path]:
        return {f"results/{path.relative_to(results_directory).as_posix()}": path for path in paths}

    results = map_member_names(result_paths)
    copied_files = dict(results)
    if settings.include_cells:
        copied_files |= map_member_names(_list_cell_files(result_paths, results_directory))
    for path in copied_files.values():
        if contains_home(path):
            raise AltruismError(
                f"{path} contains your home directory, {Path.home()}, so it is not archived. "
                "Remove that path from `label`, or from the treatment labels, and run again."
            )
    if settings.include_data:
        copied_files |= study.data_files
    software_files = {f"software/{name}": path for name, path in list_software_files().items()}

    with zipfile.ZipFile(archive_path, "w") as archive:
        for name, text in _generate_texts(study, results):
            archive.writestr(_create_entry(name), redact_home(text))
        for name, path in (study.code_files | software_files).items():
            archive.writestr(_create_entry(name), read_redacted_bytes(path))
        for name, path in copied_files.items():
            entry = _create_entry(name)
            entry.file_size = path.stat().st_size  # ZIP64 is chosen by the size.
            with path.open("rb") as source, archive.open(entry, "w") as destination:
                copyfileobj(source, destination)
