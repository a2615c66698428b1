"""The manifest that a `simulate_batch` job reads, and the marker that it writes."""

import json
import time
import uuid
from collections.abc import Iterable
from pathlib import Path

from altruism.execution.jobs import JobSize
from altruism.store.cells import Partition
from altruism.study.cell_builder import build_partitions


def get_manifest_path(batch: str) -> Path:
    return Path(".snakemake", "altruism", f"{batch}.json")


def get_marker_path(batch: str, part: int = 0) -> Path:
    return get_manifest_path(batch).with_suffix(f".{part}.done")


def write_manifest(path: Path, size: JobSize, parts: Iterable[Iterable[Partition]]) -> None:
    """Write the partitions of each job that reads `path`. Such a job needs no config."""
    records = [[partition.to_json() for partition in part] for part in parts]
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(uuid.uuid4().hex)
    temporary_path.write_text(json.dumps({"size": size, "parts": records}))
    temporary_path.replace(path)


def read_job_size(manifest: Path) -> JobSize:
    return JobSize(*json.loads(manifest.read_bytes())["size"])


def wait_for_cells(markers: Iterable[Path], store: Path, timeout: float) -> None:
    """Wait for the cell files of finished batches, which `latency-wait` does not cover."""
    deadline = time.monotonic() + timeout
    for marker in markers:
        batch, part, _ = marker.name.split(".")
        manifest = json.loads(marker.with_name(f"{batch}.json").read_bytes())
        for path in (store / record["name"] for record in manifest["parts"][int(part)]):
            while not path.exists() and time.monotonic() < deadline:
                time.sleep(0.2)


def read_partitions(manifest: Path, part: int) -> list[Partition]:
    return build_partitions(json.loads(manifest.read_bytes())["parts"][part])
