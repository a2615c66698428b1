"""What a reader needs to reproduce a study: its provenance, source files and library versions."""

import ast
import tomllib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from altruism.digests import PACKAGE
from altruism.layout import PROJECT
from altruism.report.description import StudyDescription
from altruism.store.cells import FORMAT_VERSION
from altruism.store.files import compute_checksum, describe_commit
from altruism.store.model_version import get_library_versions, get_model_version

# A cluster's profile is left out, since it can name hosts and accounts.
_PROJECT_FILES = ("LICENSE", "pyproject.toml", "profiles/default/config.yaml")


def describe_commits(config_paths: Iterable[Path]) -> dict[str, str]:
    """The software's commit, and that of the config files if they are in another repository."""
    software_commit = describe_commit(PACKAGE / "__init__.py")
    config_commits = {describe_commit(path) for path in config_paths} - {software_commit}
    commits = {"Commit of the software": software_commit or "unknown, since it is not a git clone"}
    if description := "; ".join(sorted(filter(None, config_commits))):
        commits["Commit of the config"] = description
    return commits


def describe_provenance(study: StudyDescription) -> dict[str, str]:
    """Labelled facts. None of them names a user, a host or an absolute path."""
    facts = {"Date": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")}
    facts |= describe_commits(study.config_paths)
    facts["Model version"] = f"{get_model_version()}, cell format {FORMAT_VERSION}"
    for archive_path, path in study.data_files.items():
        facts[f"SHA-256 of {archive_path}"] = compute_checksum(path)
    versions = get_library_versions().items()
    facts["Versions"] = ", ".join(f"{name} {version}" for name, version in versions)
    return facts


def _read_pyproject() -> dict[str, Any]:
    return tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))


def _list_source_files(directory: Path) -> Iterator[Path]:
    """Paths relative to `directory`, less caches, hidden files and editors' backups."""
    for path in sorted(directory.rglob("*")):
        relative_path = path.relative_to(directory)
        is_excluded = path.name.endswith(("~", "#")) or any(
            part.startswith(".") or part in ("__pycache__", "_project")
            for part in relative_path.parts
        )
        if path.is_file() and not is_excluded:
            yield relative_path


def list_software_files() -> dict[str, Path]:
    """The running code, edits included, by its path in the layout of a clone."""
    files = {name: PROJECT / name for name in _PROJECT_FILES}
    directories = {"workflow": PROJECT / "workflow"}
    for prefix in _read_pyproject()["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        directories[prefix] = PACKAGE.with_name(Path(prefix).name)
    for prefix, directory in directories.items():
        for path in _list_source_files(directory):
            files[f"{prefix}/{path.as_posix()}"] = directory / path
    return files


def _find_imported_distributions(paths: Iterable[Path]) -> set[str]:
    """The installed libraries that the Python files `paths` import."""
    modules: set[str] = set()
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                modules.add(node.module)
    packages = {module.partition(".")[0] for module in modules} - {"altruism"}
    distributions = metadata.packages_distributions() if packages else {}
    return {name for package in packages for name in distributions.get(package, ())}


def list_pinned_requirements(user_code_paths: Iterable[Path]) -> list[str]:
    """`name==version` of all that the package and the user's code need, as installed here."""
    project = _read_pyproject()["project"]
    roots = [*project["dependencies"], *_find_imported_distributions(user_code_paths)]
    pending = {(Requirement(text), "") for text in roots}  # with the extra that asked for each
    visited, versions = set(), {}
    while pending:
        requirement, parent_extra = entry = pending.pop()
        visited.add(entry)
        if requirement.marker and not requirement.marker.evaluate({"extra": parent_extra}):
            continue
        try:
            distribution = metadata.distribution(requirement.name)
        except metadata.PackageNotFoundError:  # The results cannot depend on it.
            continue
        versions[canonicalize_name(requirement.name)] = distribution.version
        pending |= {
            (Requirement(text), extra)
            for text in distribution.requires or ()
            for extra in ("", *requirement.extras)
        } - visited
    return [f"{name}=={version}" for name, version in sorted(versions.items())]
