"""A copy that pip installed in an environment of its own, far from the checkout."""

import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from altruism.cli import write_study_directory
from support.study import ROOT, Study, copy_project

NOTEBOOK_TOOLS = ("nbclient", "ipykernel", "ipywidgets")


def test_init_never_overwrites(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    write_study_directory(tmp_path)
    assert (tmp_path / "config.yaml").read_text() == "mine"
    assert (tmp_path / "studies/quick.yaml").read_bytes() == (
        ROOT / "studies/quick.yaml"
    ).read_bytes()


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("environment")
    venv.create(directory, with_pip=True)
    return directory / "bin"


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_does_the_whole_job(environment, tmp_path, source):
    def run_command(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    checkout = tmp_path / "checkout"
    copy_project(checkout)
    shutil.copy(ROOT / ".gitignore", checkout)
    if source == "wheel":
        run_command(sys.executable, "-m", "build", "--outdir", tmp_path, checkout)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            run_command(
                "git",
                "-c",
                "user.name=test",
                "-c",
                "user.email=test@example.com",
                *arguments,
                cwd=checkout,
            )
        requirement = f"git+file://{checkout}"
    run_command(environment / "pip", "uninstall", "-y", "altruism")
    run_command(environment / "pip", "install", "-c", ROOT / "constraints.txt", requirement)
    shutil.rmtree(checkout)

    directory = tmp_path / "Ana's study"
    run_command(environment / "altruism", "init", directory)
    study = Study(directory, directory, [environment / "snakemake"])
    shutil.copy(study.config, directory / "config.yaml")
    assert "Report:" in run_command(environment / "snakemake", "--cores", "2", cwd=directory)
    study.run_snakemake("--report", "snakemake.html")
    assert (
        run_command(
            environment / "python",
            "-c",
            "import altruism; print(len(altruism.load('results', 'noisy')))",
            cwd=directory,
        )
        == "16\n"
    )

    run_command(environment / "snakemake", "write_archive", cwd=directory)
    assert zipfile.ZipFile(directory / "results/archive.zip").testzip() is None

    # The kernel of the notebook is the environment's Python, which has only the installed copy.
    run_command(environment / "pip", "install", "-c", ROOT / "constraints.txt", *NOTEBOOK_TOOLS)
    run_command(environment / "jupyter", "execute", "studies/example.ipynb", cwd=directory)

    in_clone = Study(tmp_path / "clone")
    assert in_clone.list_new_cells() == sorted(study.list_cell_files())
    assert in_clone.read_replicates().equals(study.read_replicates())
