"""Absurd input is refused at once, under a cap on memory and CPU time."""

import resource
import subprocess
import sys

import pytest

from support.study import SUMMARY, Study


def limit_resources():
    if sys.platform == "linux":  # macOS is reported to reject this limit.
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def build_alias_bomb(template):
    """Ten levels, each of which repeats the level below nine times."""
    levels = [f"&a{k} " + template(f"*a{k - 1}") for k in range(1, 11)]
    return f"label: [&a0 {{x: y}}, {', '.join(levels)}]\n"


LIST_BOMB = build_alias_bomb(lambda alias: f"[{', '.join([alias] * 9)}]")
MERGE_BOMB = build_alias_bomb(lambda alias: f"{{<<: [{', '.join([alias] * 9)}]}}")
HUGE_STUDY = "replicates: 100000\nmodel: {agents: 10000000}\ngrid: {noise: 0}\nscenarios: {a: {}}"
MANY_FILES = "replicates: 20000\nreplicates_per_job: 1\nmodel: {agents: 2}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LIST_BOMB, "more than 1,000,000 items"),
        (MERGE_BOMB, "more than 1,000,000 items"),
        ("label: &a {b: *a}", "alias inside its own anchor"),
        ("label: " + "[" * 10_000 + "]" * 10_000, "nested more than 30 levels"),
        (HUGE_STUDY, "1,000,000,000,000 stored states"),
        (MANY_FILES, "12,100,000 cell files"),
    ],
    ids=["aliases", "merges", "recursive", "deep", "states", "files"],
)
def test_an_absurd_configfile_is_refused(study, text, message):
    study.config.write_text(text)
    assert message in study.run_snakemake(SUMMARY, fails=True, preexec_fn=limit_resources)
    assert not study.results.exists()


def test_an_absurd_config_yaml_is_refused(tmp_path):
    (tmp_path / "Snakefile").write_text("from altruism.layout import WORKFLOW\ninclude: WORKFLOW")
    (tmp_path / "config.yaml").write_text(MERGE_BOMB)
    study = Study(tmp_path, project=tmp_path)
    assert "1,000,000 items" in study.run_snakemake(SUMMARY, fails=True, preexec_fn=limit_resources)


def test_simulate_refuses_an_absurd_size():
    script = (
        "import altruism\n"
        "try: altruism.simulate(agents=10_000_000, replicates=100_000)\n"
        "except altruism.AltruismError as error: print(error)"
    )
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, text=True, preexec_fn=limit_resources)
    assert "The limit is 1,000,000,000" in output
