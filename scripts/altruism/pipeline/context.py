"""All that the rules read from Snakemake's `workflow` object."""

import copy
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from snakemake.common.configfile import load_configfile
from snakemake.resources import Resource
from snakemake.utils import update_config
from snakemake.workflow import Workflow

from altruism import layout
from altruism.config.sources import Config, check_config_size
from altruism.errors import AltruismError
from altruism.study.definition import Study, read_study

_SINGLE_CORE_TARGETS = {"prune", "prune_confirm", "write_archive"}


class WorkflowContext:
    def __init__(self, workflow: Workflow, config: Config) -> None:
        self._workflow, self._config = workflow, config
        self._config_when_read: Config = {}
        self._resources = workflow.resource_settings
        self._modifier = workflow.modifier  # that of the `module` directive, if there is one

    def resolve_path(self, path: str | Path) -> Path:
        """Apply a module's `prefix:`, as Snakemake does to the inputs and outputs of a rule."""
        return Path(self._modifier.path_modifier.replace_prefix(str(path)))

    @property
    def is_batch_worker(self) -> bool:
        """Whether this is a cluster job of `simulate_batch`, which needs only its manifest."""
        return self._workflow.remote_exec and any(a.endswith("simulate_batch") for a in sys.argv)

    @property
    def is_touch_run(self) -> bool:
        return bool(self._workflow.touch)

    @property
    def core_count(self) -> int | None:
        """The number of local cores, or None if simulation is submitted to a cluster."""
        cores, nodes = self._resources.cores or 1, self._resources.nodes
        if not self._workflow.dryrun:
            return cores if self._workflow.local_exec else None
        # A dry run hides the executor, but only a cluster's sets default resources. It also keeps
        # `-j N` as `nodes`, where a local run reads it as `cores`.
        if nodes and self._resources.default_resources is not None:
            return None
        return int(nodes if nodes and cores == 1 else cores)

    @property
    def max_local_job_count(self) -> int:
        return int(self.core_count or self._resources.local_cores or 1)

    @property
    def latency_seconds(self) -> int:
        return int(self._workflow.execution_settings.latency_wait)

    def get_configured_threads(self, rule_name: str) -> int | None:
        """The `set-threads` of a rule, unless it is an expression."""
        threads = self._resources.overwrite_threads.get(rule_name)
        return threads.value if threads and not threads.is_evaluable() else None

    def get_configured_resources(self, rule_name: str) -> dict[str, object]:
        """The `set-resources` of a rule, as functions that another rule can declare."""
        resources = self._resources.overwrite_resources.get(rule_name, {})
        return {name: _convert_to_function(resource) for name, resource in resources.items()}

    def restart_if_cores_are_missing(self) -> None:
        """Snakemake requires `--cores`, but `snakemake prune` is documented without it."""
        has_cores = self._resources.cores or self._resources.nodes
        if not has_cores and _SINGLE_CORE_TARGETS.intersection(sys.argv):
            os.chdir(self._workflow.rundir)
            os.execv(sys.executable, [sys.executable, "-m", "snakemake", "-c1", *sys.argv[1:]])

    def read_study(self) -> Study:
        """The study of Snakemake's `config`, over the config.yaml beside the Snakefile."""
        check_config_size(config := self._config, "The config")
        self._config_when_read = copy.deepcopy(config)
        snakefile = self._modifier.base_snakefile or self._workflow.main_snakefile
        base_file = Path(str(snakefile)).resolve().with_name("config.yaml")
        files = [base_file if base_file.is_file() else layout.PROJECT / "config.yaml"]
        directories = [Path.cwd(), Path(self._workflow.rundir)]
        if self._modifier.skip_configfile:  # The `module` directive gave the config.
            return read_study(files, config, directories)
        # `--configfile` takes precedence over `configfile:`.
        settings = self._workflow.config_settings
        declared = [Path(f) for f in self._workflow.configfiles if f not in settings.configfiles]
        user_files = [*filter(Path.is_file, declared), *settings.configfiles]
        edits = _find_edits(config, user_files, settings.config)
        return read_study([*files, *user_files], {**settings.config, **edits}, directories)

    def check_config_is_unchanged(self) -> None:
        if _is_different(self._config, self._config_when_read):
            raise AltruismError(
                "`config` was changed after the workflow was included, which has no effect. "
                "In your Snakefile, move `configfile:` and any edit of `config` above `include:`."
            )


def _convert_to_function(resource: Resource) -> Callable[..., object]:
    return lambda wildcards, **arguments: resource.evaluate(wildcards, **arguments).value


def _find_edits(config: Config, files: list[Path], overrides: Mapping[str, Any]) -> Config:
    """The entries of `config` that a Snakefile's own code set.

    The others are read from `files` again, because Snakemake's YAML reader drops duplicate keys
    and reads 010 as 8.
    """
    loaded: Config = {}
    for content in [*map(load_configfile, files), overrides]:
        update_config(loaded, content)
    return {
        key: value for key, value in config.items() if _is_different(value, loaded.get(key, ...))
    }


def _is_different(first: object, second: object) -> bool:
    return first != second and repr(first) != repr(second)  # NaN differs from itself.
