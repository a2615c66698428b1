"""What a cell reads besides its parameters, and the copies that the store keeps of it."""

import hashlib
import zipfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from altruism.arrays import Array
from altruism.digests import compute_digest
from altruism.errors import AltruismError
from altruism.simulation.rules import Rule, load_rule
from altruism.store.files import write_atomically

# Parquet readers skip a name that starts with an underscore or a dot.
RULE_DIRECTORY, EDGE_LIST_DIRECTORY = "_rules", "_edge_lists"


def compute_array_digest(values: Array, dtype: str) -> str:
    return hashlib.sha256(np.ascontiguousarray(values, dtype)).hexdigest()[:16]


@dataclass(frozen=True)
class EdgeList:
    """The content of an edge list. Only `digest` is compared and shown."""

    digest: str
    path: Path = field(repr=False, compare=False)
    node_names: list[str] = field(repr=False, compare=False)
    edges: Array = field(repr=False, compare=False)  # node indices, of shape (edges, 2)
    settings: str = field(default="", repr=False, compare=False)  # `edge_list_settings`, as JSON
    left_out: dict[str, int] = field(default_factory=dict, repr=False, compare=False)  # by reason

    @classmethod
    def from_content(cls, path: Path, node_names: list[str], edges: Array) -> EdgeList:
        digest = compute_digest(node_names, compute_array_digest(edges, "<i4"))
        return cls(digest, path, node_names, edges)

    @cached_property
    def description(self) -> str:
        """What was read, so that a user can compare it with what the file should hold."""
        node_count, edge_count = len(self.node_names), len(self.edges)
        matrix = coo_array((np.ones(edge_count), tuple(self.edges.T)), (node_count, node_count))
        counts = {
            "node": node_count,
            "edge": edge_count,
            "isolate": node_count - np.count_nonzero(np.bincount(self.edges.ravel())),
            "component": csgraph.connected_components(matrix, connection="weak")[0],
        }
        sizes = ", ".join(
            f"{count:,} {noun}{'s' * int(count != 1)}" for noun, count in counts.items()
        )
        left_out = ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
        return f"{self.path.name} has {sizes}. Left out: {left_out or 'no rows'}."


@dataclass(frozen=True)
class StartDistribution:
    """The donations of a dataset, for `start: dataset`. Only `digest` is compared and shown."""

    digest: str
    # The dataset's entry in the config, as JSON with an absolute path. Empty if it is built in.
    settings: str = field(repr=False, compare=False)
    shares: Array = field(repr=False, compare=False)
    weights: Array = field(repr=False, compare=False)

    @classmethod
    def from_content(cls, settings: str, shares: Array, weights: Array) -> StartDistribution:
        # In float32, so that a machine's last bit of rounding does not change the digest.
        return cls(
            compute_array_digest(np.stack([shares, weights]), "<f4"), settings, shares, weights
        )


@dataclass(frozen=True, repr=False)
class CellInputs:
    """Content that was read once, so that a later edit of a file changes no key and no value."""

    rule: Rule = field(default_factory=load_rule)
    edge_list: EdgeList | None = None
    start: StartDistribution | None = None

    @cached_property
    def digests(self) -> dict[str, str]:
        """The digest that stands in the cell key for each parameter that names an input."""
        inputs = {
            "rule_file": None if self.rule.is_paper_rule else self.rule,
            "edge_list_path": self.edge_list,
            "start_dataset": self.start,
        }
        digests = {name: content.digest for name, content in inputs.items() if content}
        if self.start and not self.rule.has_paper_code:  # Such a rule reads the shares in float64.
            shares_digest = compute_array_digest(self.start.shares, "<f8")
            digests["start_dataset"] = compute_digest(self.start.digest, shares_digest)
        return digests

    @cached_property
    def locations(self) -> dict[str, str]:
        """Where a job finds the same inputs. These are private paths, for manifests only."""
        locations = {
            "rule_file": self.rule.path,
            "edge_list_path": self.edge_list and self.edge_list.path,
            "edge_list_settings": self.edge_list and self.edge_list.settings,
            "start_dataset": self.start and self.start.settings,
        }
        return {name: str(location) for name, location in locations.items() if location}

    @cached_property
    def file_stems(self) -> dict[str, str]:
        return {name: Path(location).stem for name, location in self.locations.items()}

    def __repr__(self) -> str:
        return f"CellInputs({self.digests})"


def write_inputs(store: Path, inputs: CellInputs) -> None:
    """Copy the rule's source files and the edge list into `store`, unless it has them."""
    for source in inputs.rule.sources:
        if not (path := store / RULE_DIRECTORY / inputs.rule.digest / source.name).exists():
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(source.text, encoding="utf-8")
    edge_list = inputs.edge_list
    if edge_list and not (path := _get_edge_list_path(store, edge_list.digest)).exists():
        names = np.frombuffer("\n".join(edge_list.node_names).encode(), np.uint8)
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
            np.savez(stream, node_names=names, edges=edge_list.edges)


def read_stored_edge_list(store: Path, digest: str) -> EdgeList | None:
    """Return None if `store` has no copy. That of an archive has none, since names are private."""
    if not (path := _get_edge_list_path(store, digest)).exists():
        return None
    try:
        with path.open("rb") as stream, np.load(stream) as arrays:
            names = arrays["node_names"].tobytes().decode().split("\n")
            return EdgeList(digest, path, names, arrays["edges"])
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise AltruismError(f"{path} is damaged ({error}). Delete it.") from None


def _get_edge_list_path(store: Path, digest: str) -> Path:
    return store / EDGE_LIST_DIRECTORY / f"{digest}.npz"
