"""Small studies with input files, which run in the test's process."""

from pathlib import Path

import yaml

from altruism.execution.thread_pool import simulate_into_store
from altruism.store.index import StoreIndex
from altruism.study.definition import read_study
from altruism.tables.aggregation import CSV_TABLES, PARQUET_TABLES, aggregate_scenario

SHORT_RUN = {"agents": 16, "transient": 30, "window": 10, "slope_tolerance": 1}
SHIFT_RULE = """
from typing import Literal

from pydantic import Field

import altruism
from altruism.simulation import rule as paper


class Parameters(altruism.Parameters):
    shift: float = Field(0.0, ge=0, le=0.5)
    period: int = Field(2, gt=0)
    direction: Literal["up", "down"] = "up"
    level: Literal[1, 2] = 1
    enabled: bool = True


def compute_gift(agent, draws, model):
    sign = 1 if model.direction == "up" else -1
    return paper.clip_donation(agent.donation + sign * model.shift, agent)
"""
FILES = {
    "shift.py": SHIFT_RULE,
    "memory.py": (Path(__file__).parents[2] / "studies/rules/reciprocator.py").read_text(),
    "friends.csv": "source,target\nana,ben\nben,cai\ncai,ana\ncai,dee\ndee,eli\n",
    "lab.csv": "given\n2\n2\n2\n5\n",
}
LAB_DATASET = {"lab": {"path": "lab.csv", "donation": "given", "endowment": 10}}


def write_input_files(directory):
    for name, text in FILES.items():
        (directory / name).write_text(text)
    return directory


def read_config_text(directory, text):
    """The study of the YAML `text`, on top of short runs and three replicates."""
    base_path, path = directory / "base.yaml", directory / "study.yaml"
    base_path.write_text(yaml.safe_dump({"replicates": 3, "model": SHORT_RUN}))
    path.write_text(text)
    return read_study([base_path, path], {})


def run_scenario(scenario, results):
    """Simulate and aggregate as the workflow does. Returns the index and the new cell files."""
    index, new_files = StoreIndex(results / "cells"), []
    missing = index.reserve_missing(scenario.required_partitions, 2)
    simulate_into_store(index.root, missing, 1, new_files.append)
    directory = results / "scenarios" / scenario.name
    directory.mkdir(parents=True, exist_ok=True)
    paths = {name: directory / f"{name}.parquet" for name in PARQUET_TABLES}
    paths |= {name: directory / f"{name}.csv" for name in (*CSV_TABLES, "cells")}
    aggregate_scenario(scenario, index, paths | {"design": directory / "design.json"})
    return index, new_files
