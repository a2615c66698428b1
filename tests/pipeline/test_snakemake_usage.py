"""The workflow behaves as a Snakemake user expects."""

import os
import pty
import re
import shutil
import termios

import pytest
import yaml

from support.study import HEADLINES, ROOT, SMALL, SUMMARY, Study, parse_job_counts, replace_text

INCLUDE = "from altruism.layout import WORKFLOW\ninclude: WORKFLOW\n"
DOWNSTREAM_RULE = """
rule scale:
    input: "results/scenarios/noisy/summary.csv"
    output: "scaled.txt"
    params: factor=config["custom"]["factor"]
    run:
        Path(output[0]).write_text(str(2 * params.factor))
"""


@pytest.fixture
def project(tmp_path):
    """A directory for a Snakefile of the user's own."""
    shutil.copytree(ROOT / "profiles", tmp_path / "profiles")
    return Study(tmp_path, project=tmp_path)


def write_snakefile(project, text):
    (project.directory / "Snakefile").write_text(text)


@pytest.mark.slow
def test_a_module_takes_its_config_with_renamed_rules_and_a_prefix(project):
    fits = {"own": {"dataset": "engel", "free": {"noise": [0, 1]}, "budget": 16}}
    first = SMALL | {"seed": 5, "grid": {"habituation": 0.5}, "fits": fits}
    second = SMALL | {"seed": 6, "cells_per_job": 2}
    write_snakefile(
        project,
        f"""from altruism.layout import WORKFLOW
module first:
    snakefile: str(WORKFLOW)
    config: {first!r}
    prefix: "one"
use rule * from first as first_*
module second:
    snakefile: {str(ROOT / "Snakefile")!r}
    config: {second!r}
    prefix: "two"
use rule * from second as second_*
rule both:
    default_target: True
    input: rules.first_write_report.output, rules.second_collect_headlines.output
""",
    )
    counts = parse_job_counts(project.run_snakemake(use_configfile=False))
    assert (counts["first_simulate"], counts["second_simulate_batch"]) == (1, 2)
    assert not project.results.exists()
    for prefix, seed in (("one", 5), ("two", 6)):
        assert set(Study(project.directory / prefix).read_replicates()["seed"]) == {seed}
    assert "Nothing to be done" in project.run_snakemake(use_configfile=False)


@pytest.mark.slow
def test_a_configfile_directive_and_an_edit_of_config_are_used(project):
    project.write_config(seed=5)
    replace_text(project.config, "agents: 20", "agents: 020")
    write_snakefile(project, f'configfile: "study.yaml"\nconfig["replicates"] = 3\n{INCLUDE}')
    project.run_snakemake(SUMMARY, use_configfile=False)
    rows = project.read_replicates()
    assert (set(rows["seed"]), set(rows["agents"]), len(rows)) == ({5}, {20}, 12)

    write_snakefile(project, f'{INCLUDE}configfile: "study.yaml"\n')
    output = project.run_snakemake(HEADLINES, "-n", use_configfile=False, fails=True)
    assert "move `configfile:` and any edit of `config` above `include:`" in output


@pytest.mark.slow
def test_a_downstream_rule_reruns_after_its_params_or_its_code_change(project):
    def run_and_read():
        project.run_snakemake("scaled.txt")
        return (project.directory / "scaled.txt").read_text()

    write_snakefile(project, INCLUDE + DOWNSTREAM_RULE)
    project.write_config(custom={"factor": 3})
    assert run_and_read() == "6"
    project.write_config(custom={"factor": 4})
    assert run_and_read() == "8"
    replace_text(project.directory / "Snakefile", "2 * params", "10 * params")
    assert run_and_read() == "40"


def test_a_missing_cell_file_is_a_target_and_its_log_is_kept(study):
    name = re.search(r"output: results/(cells/\S+)", study.run_snakemake(SUMMARY, "-n"))[1]
    assert study.list_new_cells(f"results/{name}") == [name]
    log = study.results / "logs/simulate" / name.removeprefix("cells/").replace(".parquet", ".log")
    assert name.removeprefix("cells/") in log.read_text()
    assert len(study.list_new_cells(SUMMARY, "--forceall")) == 3


@pytest.mark.slow
def test_reasons_name_what_changed_and_touch_accepts_the_outputs(study):
    study.run_snakemake(HEADLINES)
    expected = (study.directory / HEADLINES).read_bytes()
    output = study.write_config(label="changed").run_snakemake(HEADLINES, "-n")
    assert "noisy: 4 cells stored, 0 to simulate\n" in output
    assert re.search(r"reason: .*\.fingerprints/collect_headlines/settings-", output)
    assert parse_job_counts(output) == {"collect_headlines": 1, "total": 1}
    study.run_snakemake(HEADLINES, "--touch")
    assert "Nothing to be done" in study.run_snakemake(HEADLINES)
    assert (study.directory / HEADLINES).read_bytes() == expected

    # --touch cannot stand in for a simulation.
    study.write_config(seed=1, cells_per_job=2).run_snakemake(HEADLINES, "--touch")
    assert len(study.list_new_cells()) == 4
    assert set(study.read_replicates()["seed"]) == {1}


@pytest.mark.parametrize("option", ["--rulegraph", "--dag"])
def test_graphs_are_stable(study, option):
    study.write_config(cells_per_job=3)
    first, second = (study.run_snakemake(option, cores=None) for _ in range(2))
    assert "simulate_batch" in first
    # Snakemake prints the edges of a rule graph in arbitrary order.
    assert sorted(first.splitlines()) == sorted(second.splitlines())


def test_the_default_run_has_a_job_for_each_cell_under_either_option(study):
    study.config.write_text("seed: 2017")
    for option in ("-c4", "-j4"):
        output = study.run_snakemake("-n", option, cores=None)
        assert parse_job_counts(output)["simulate"] == 605
        assert len(set(re.findall(r"output: (results/cells/\S+\.parquet)", output))) == 605
        preview = re.findall(
            r"^(\w+): 0 cells stored, 121 to simulate, about .+ on 4 cores$", output, re.M
        )
        assert preview == list(yaml.safe_load((ROOT / "config.yaml").read_text())["scenarios"])


def test_a_terminal_gets_one_progress_bar(study):
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with study.start_snakemake(SUMMARY, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        output = b""
        with os.fdopen(controller, "rb", buffering=0) as stream, pytest.raises(OSError):
            while chunk := stream.read(4096):
                output += chunk
        assert process.wait() == 0
    text = output.decode()
    assert re.search(r"\r +\d+%\|.*\| \d of 5 jobs, about \d+ s left", text)
    assert "% done" not in text
    assert "localrule" not in text


def test_a_relative_data_path_is_also_sought_in_the_start_directory(study, tmp_path_factory):
    start_directory = tmp_path_factory.mktemp("start")
    (start_directory / "lab.csv").write_text("given\n2\n4\n")
    study.write_config(datasets={"lab": {"path": "lab.csv", "donation": "given", "endowment": 10}})
    target = "results/datasets/lab/summary.csv"
    study.run_snakemake(target, "--snakefile", ROOT / "Snakefile", cwd=start_directory)
    assert study.read_table("datasets/lab/summary.csv")["mean_donation"][0] == pytest.approx(0.3)
