"""The archive: it reproduces its tables elsewhere, and reveals nothing about its author."""

import hashlib
import os
import shlex
import socket
import subprocess
import zipfile
from dataclasses import replace

import pandas as pd
import pytest
import yaml

from altruism.config.settings import ArchiveSettings
from altruism.errors import AltruismError
from altruism.report.archive import write_archive
from altruism.report.description import describe_study
from altruism.report.privacy import PortableConfig, contains_home, redact_home, remove_data_files
from altruism.store.files import describe_commit
from altruism.study.definition import read_study
from support.study import SNAKEMAKE, Study

USER_NAME = "ana_example"
LAB_DATA = "participant,gave\nfirst_participant,3\nsecond_participant,5\nthird_participant,0\n"
RULE_FILE = """# From {home}/notes.txt
from constants import GIFT_FACTOR


def compute_gift(agent, draws, model):
    return GIFT_FACTOR * agent.donation
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A home directory with a data file, and a rule file that imports another file."""
    directory = tmp_path_factory.mktemp("archive") / USER_NAME
    (directory / "rules").mkdir(parents=True)
    (directory / "lab.csv").write_text(LAB_DATA)
    (directory / "rules/stingy.py").write_text(RULE_FILE.format(home=directory))
    (directory / "rules/constants.py").write_text("GIFT_FACTOR = 0.99\n")
    with pytest.MonkeyPatch.context() as monkeypatch:
        # Matplotlib would rebuild its font cache in a new home directory.
        monkeypatch.setenv("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # noqa: PTH111
        monkeypatch.setenv("HOME", str(directory))
        yield directory


@pytest.fixture(scope="module")
def study(home):
    study = Study(home / "study").write_config(
        grid={"habituation": 0.5},
        scenarios={"stingy": {"noise": 0.1, "rule_file": str(home / "rules/stingy.py")}},
        datasets={"lab": {"path": "~/lab.csv", "donation": "gave", "endowment": 10}},
        figures={"formats": "pdf"},
    )
    (study.results / "scenarios/removed").mkdir(parents=True)
    (study.results / "scenarios/removed/summary.csv").write_text("cell\n0\n")
    assert "Archive: " in study.run_snakemake("write_archive", cores=1)
    return study


def read_members(archive_path):
    with zipfile.ZipFile(archive_path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite_archive(study, **settings):
    """Write the archive again with other settings, which needs no run of Snakemake."""
    members = read_members(study.results / "archive.zip")
    paths = [study.directory / name for name in members if name.startswith("results/")]
    description = describe_study(read_study([study.config], {}))
    description = replace(description, archive_settings=ArchiveSettings(**settings))
    write_archive(description, paths, study.results / "other.zip")
    return study.results / "other.zip"


def test_default_content(study):
    members = read_members(study.results / "archive.zip")
    assert {
        "results/report.html",
        "results/scenarios/stingy/summary.csv",
        "results/scenarios/stingy/histograms.pdf",
        "inputs/1/stingy.py",
        "inputs/1/constants.py",
        "software/scripts/altruism/simulation/rule.py",
        "software/scripts/snakemake_logger_plugin_altruism/__init__.py",
        "software/LICENSE",
    } <= members.keys()
    excluded = ("results/cells/", "results/logs/", "results/scenarios/removed/", "inputs/2/")
    assert not [name for name in members if name.startswith(excluded)]
    assert not [name for name, content in members.items() if b"first_participant" in content]
    assert f"pandas=={pd.__version__}" in members["requirements.txt"].decode().split()
    checksum = hashlib.sha256(LAB_DATA.encode()).hexdigest()
    assert members["data.sha256"].decode() == f"{checksum}  inputs/2/lab.csv\n"
    assert checksum in members["results/report.html"].decode()
    assert yaml.safe_load(members["config_without_data.yaml"])["datasets"] == {}


def test_nothing_names_the_user_or_the_host(study, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "host_example")
    monkeypatch.setattr("platform.node", lambda: "host_example")
    archive_path = rewrite_archive(study, include_data=True, include_cells=True)
    members = read_members(archive_path)
    assert members["inputs/2/lab.csv"].decode() == LAB_DATA
    assert {f"results/{name}" for name in study.list_cell_files()} <= members.keys()
    assert b"From ~/notes.txt" in members["results/report.html"]
    for name, content in (members | {"zip": archive_path.read_bytes()}).items():
        assert USER_NAME.encode() not in content, name
        assert b"host_example" not in content, name
    with zipfile.ZipFile(archive_path) as archive:
        assert not any(entry.extra or entry.comment for entry in archive.infolist())


def test_the_readmes_commands_reproduce_the_tables_elsewhere(study, home, tmp_path):
    with zipfile.ZipFile(study.results / "archive.zip") as archive:
        archive.extractall(tmp_path)
    (tmp_path / "inputs/2").mkdir()
    (tmp_path / "inputs/2/lab.csv").write_text(LAB_DATA)  # As the README asks.
    lines = (tmp_path / "README.md").read_text().splitlines()
    export, command = [line for line in lines if line.startswith(("export ", "snakemake "))][:2]
    checksums = [line.split("  ") for line in (tmp_path / "tables.sha256").read_text().splitlines()]
    # Without the figures, which take most of the time.
    expected = {name: checksum for checksum, name in checksums if not name.endswith(".data.csv")}
    assert len(expected) > 20

    command = command.replace("snakemake", shlex.join([SNAKEMAKE, *expected]), 1)
    hidden_home = home.rename(home.with_name("hidden"))
    try:
        process = subprocess.run(
            ["sh", "-c", f"{export}; {command}"], cwd=tmp_path, capture_output=True, text=True
        )
    finally:
        hidden_home.rename(home)
    assert process.returncode == 0, process.stderr
    actual = {
        name: hashlib.sha256((tmp_path / "reproduction" / name).read_bytes()).hexdigest()
        for name in expected
    }
    assert actual == expected


def test_a_table_with_the_home_directory_is_refused(study, home, tmp_path):
    description = describe_study(read_study([study.config], {}))
    table = pd.DataFrame({"label": ["a", f"see {home}/notes", "z"]})
    table.to_csv(tmp_path / "table.csv")
    table.to_parquet(tmp_path / "table.parquet", compression="zstd")
    assert contains_home(tmp_path / "table.parquet")
    with pytest.raises(AltruismError, match=r"table\.csv contains your home directory"):
        write_archive(description, [tmp_path / "table.csv"], tmp_path / "archive.zip")
    assert not (tmp_path / "archive.zip").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'/home/ana/a.csv' in /home/ana.", "'~/a.csv' in ~."),
        ("file:///home/ana/a", "file://~/a"),
        ("/home/anabel/a.csv", "/home/anabel/a.csv"),
    ],
)
def test_redaction(monkeypatch, text, expected):
    monkeypatch.setenv("HOME", "/home/ana")
    assert redact_home(text) == expected


def test_paths_become_relative(tmp_path):
    for name in ("study/data/a.csv", "study/results/b.csv", "one/edges.csv", "two/edges.csv"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    shared_grid = {"edge_list_path": ["../one/edges.csv", str(tmp_path / "two/edges.csv")]}
    config = {
        "scenarios": {"rule_file": None, "a": {"grid": shared_grid}, "b": {"grid": shared_grid}},
        "datasets": {
            "a": {"path": "data/a.csv", "where": {"path": "/x"}},
            "b": {"path": "results/b.csv"},
        },
        "custom": {"token": "secret"},
        "fits": {"own": {"dataset": "a"}, "built_in": {"dataset": "engel"}},
    }
    portable = PortableConfig(config, [tmp_path / "study"])
    assert portable.data_files == {
        "inputs/1/edges.csv": tmp_path / "one/edges.csv",
        "inputs/2/edges.csv": tmp_path / "two/edges.csv",
        "data/a.csv": tmp_path / "study/data/a.csv",
        "inputs/3/b.csv": tmp_path / "study/results/b.csv",
    }
    assert (
        portable.config["scenarios"]["b"]["grid"]["edge_list_path"] == list(portable.data_files)[:2]
    )
    assert portable.config["datasets"]["a"] == config["datasets"]["a"]
    assert remove_data_files(portable.config) == {
        "scenarios": {"rule_file": None},
        "datasets": {},
        "fits": {"built_in": {"dataset": "engel"}},
    }


def test_commit_of_a_tracked_file(tmp_path):
    def run_git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        command = ["git", "-C", tmp_path, *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    tracked, untracked = tmp_path / "config.yaml", tmp_path / "installed.py"
    tracked.touch()
    run_git("init")
    run_git("add", ".")
    run_git("commit", "--message", "Start")
    untracked.touch()
    commit = run_git("rev-parse", "HEAD")
    assert (describe_commit(tracked), describe_commit(untracked)) == (commit, None)
    tracked.write_text("seed: 1\n")
    assert describe_commit(tracked) == f"{commit}, with uncommitted changes"
