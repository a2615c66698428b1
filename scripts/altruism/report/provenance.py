"""The provenance that the report and the archive's README state."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from altruism.digests import PACKAGE
from altruism.report.description import StudyDescription
from altruism.store.cells import FORMAT_VERSION
from altruism.store.files import compute_checksum, describe_commit
from altruism.store.model_version import get_library_versions, get_model_version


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
