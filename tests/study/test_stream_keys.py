"""A library that draws other random numbers gives new keys to the cells that use them."""

import random
import tarfile

import numpy as np
import pytest
import rustworkx

import altruism
from altruism.simulation.replicates import simulate_replicates
from altruism.store import streams
from altruism.study.cell_builder import CellBuilder
from altruism.study.input_files import InputFiles
from support.study import ROOT

SMALL = {"agents": 36, "noise": 0.1, "transient": 8, "window": 2, "max_steps": 10}
CELLS = {
    "paper": {"free_rider_share": 0.1},
    "lattice": {"network": "lattice", "free_rider_share": 0.1},
    "erdos_renyi": {"network": "erdos_renyi"},
    "watts_strogatz": {"network": "watts_strogatz", "rewiring_probability": 0.5},
    "barabasi_albert": {"network": "barabasi_albert"},
    "groups": {"network": "groups", "group_count": 3, "between_group_share": 0.5},
    "dispersed": {"habituation_dispersion": 0.2},
    "schedule": {"schedule": [{"step": 4, "free_rider_share": 0.2}]},
    "tracked": {"tracked_agent_count": 3},
    "rule_file": {"rule_file": "normal_start.py"},
}
NORMAL_START = """
def initialize_agent(agent, draws, model):
    return 0.5, min(abs(draws.noise), 1)
"""


@pytest.fixture(autouse=True)
def clear_checksums():
    yield
    streams.compute_stream_checksum.cache_clear()


def change_stream(monkeypatch, name):
    """Make the function `name` of a library give other values for the same seed."""
    streams.compute_stream_checksum.cache_clear()
    if name == "randrange":
        monkeypatch.setattr(random.Random, name, lambda self, stop: int(self.random() * stop))
    elif name == "directed_barabasi_albert_graph":
        original = getattr(rustworkx, name)
        monkeypatch.setattr(
            rustworkx, name, lambda *sizes, seed, **rest: original(*sizes, seed=seed + 1, **rest)
        )
    else:
        base = np.random.Generator

        def draw_after_skipping(self, *arguments, **options):
            self.bit_generator.advance(1)
            return getattr(base, name)(self, *arguments, **options)

        monkeypatch.setattr(
            np.random, "Generator", type("Changed", (base,), {name: draw_after_skipping})
        )


def simulate_cells(directory):
    """The key and the values of each of CELLS."""
    builder, results = CellBuilder(1, InputFiles([directory]), {}), {}
    for name, values in CELLS.items():
        cell = builder.build_cell(SMALL | values)
        records = simulate_replicates(cell.model, cell.seed, range(2))
        results[name] = cell.key, b"".join(array.tobytes() for array in records.values())
    return results


@pytest.mark.parametrize("name", streams.STREAMS)
def test_the_installed_libraries_give_the_released_streams(name):
    assert streams.compute_stream_checksum(name) == streams.STREAMS[name][1]


@pytest.mark.parametrize(
    ("function", "expected_cells"),
    [
        ("randrange", {"watts_strogatz"}),
        ("directed_barabasi_albert_graph", {"barabasi_albert"}),
        ("beta", {"dispersed"}),
        ("standard_normal", {"rule_file"}),
        *((name, CELLS.keys() - {"paper"}) for name in ("choice", "shuffle", "binomial")),
        *((name, CELLS.keys() - {"paper"}) for name in ("integers", "random")),
    ],
)
def test_a_changed_stream_changes_the_key_of_each_cell_whose_values_change(
    monkeypatch, tmp_path, function, expected_cells
):
    (tmp_path / "normal_start.py").write_text(NORMAL_START)
    before = simulate_cells(tmp_path)
    change_stream(monkeypatch, function)
    after = simulate_cells(tmp_path)
    new_keys, new_values = ({n for n in CELLS if before[n][k] != after[n][k]} for k in (0, 1))
    assert new_keys == expected_cells
    assert new_values and new_values <= new_keys


def test_stored_cells_open_after_their_stream_has_changed(monkeypatch, tmp_path):
    with tarfile.open(ROOT / "tests/data/released_study_0_2.tar.gz") as archive:
        archive.extractall(tmp_path)
    results = tmp_path / "results"
    expected = altruism.load_agents(results, "hubs")
    change_stream(monkeypatch, "directed_barabasi_albert_graph")
    assert altruism.load_agents(results, "hubs").equals(expected)
    assert len(altruism.load(results, "hubs")) == len(
        altruism.load_sweep(results, "hubs").replicates
    )
    with pytest.raises(altruism.AltruismError, match=r"now gives another graph.* rustworkx"):
        altruism.load_graph(results, "hubs")
