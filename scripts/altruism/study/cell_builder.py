"""From parameter values, as a user or a manifest gives them, to cells."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from altruism.config.datasets import BUILT_IN_DATASETS, DatasetSettings
from altruism.config.designs import Varied
from altruism.config.validation import ConfigError, format_errors
from altruism.errors import AltruismError
from altruism.parameters import DEFAULTS, serialize_settings
from altruism.simulation.rules import load_rule
from altruism.store.cells import Cell, Partition, PartitionRecord
from altruism.store.inputs import CellInputs, StartDistribution
from altruism.store.model_version import get_model_version
from altruism.study.input_files import FILE_PARAMETERS, Dataset, InputFiles
lazy from altruism.lab.dataset import read_donation_distribution

# For each parameter that names an input, the setting under which a cell reads it.
_ENABLING_VALUES = {
    "edge_list_path": ("network", "edge_list"),
    "edge_list_settings": ("network", "edge_list"),
    "start_dataset": ("start", "dataset"),
}
_UPDATE_INTERVAL = "population_update_interval"
INPUT_PARAMETERS = ("rule_file", *_ENABLING_VALUES, "network", "start")

InputKey = tuple[object, ...]


class CellBuilder:
    """Makes the cells of scenarios, fits and calls from Python. It reads each input once."""

    def __init__(self, seed: int, files: InputFiles, datasets: Mapping[str, Dataset]) -> None:
        self.seed, self.files = seed, files
        self._datasets = {name: Dataset(name) for name in BUILT_IN_DATASETS} | dict(datasets)
        self._start_distributions: dict[str, StartDistribution] = {}
        self._resolved: dict[InputKey, tuple[CellInputs, dict[str, object]]] = {}

    def build_cell(self, values: Mapping[str, object], other_keys: Sequence[str] = ()) -> Cell:
        """Validate `values`. A parameter that only another rule file declares is ignored.

        An error for an unknown name can also suggest one of `other_keys`.
        """
        inputs, derived_values = self._resolve_inputs(values)
        parameter_class = inputs.rule.parameter_class
        if derived_values:
            values = {**values, **derived_values}
        if own_names := self.files.rule_parameters:
            fields = parameter_class.model_fields
            values = {k: v for k, v in values.items() if k in fields or k not in own_names}
        if _UPDATE_INTERVAL in values and not inputs.rule.population_function:
            values = {**values, _UPDATE_INTERVAL: DEFAULTS[_UPDATE_INTERVAL]}  # It has no effect.
        try:
            return Cell(parameter_class.model_validate(values), self.seed, inputs)
        except ValidationError as error:
            raise ConfigError(format_errors(parameter_class, error, other_keys)) from None

    def build_cells(self, key: str, points: Iterable[Mapping[str, object]]) -> list[Cell]:
        """Build a cell for each point of the config's `key`. The first invalid one is an error."""
        try:
            return [self.build_cell(point) for point in points]
        except ConfigError as error:
            raise ConfigError(f"{key}: {problem}" for problem in error.problems) from None
        except AltruismError as error:
            raise AltruismError(f"{key}: {error}") from None

    def resolve_axes(self, varied: Varied, fixed: Mapping[str, object]) -> Varied:
        """`varied` with labels for paths, and without the parameters of other rule files."""
        rule_files = varied.get("rule_file", [fixed.get("rule_file", "")])
        classes = [self.files.get_rule(value).parameter_class for value in rule_files]
        return self.label_files(
            {k: v for k, v in varied.items() if any(k in cls.model_fields for cls in classes)}
        )

    def label_files(self, varied: Varied) -> Varied:
        """`varied` with each path replaced by its file's label."""
        if "edge_list_settings" in varied:
            raise ConfigError(["edge_list_settings: cannot be varied. Use a scenario for each."])
        return varied | {
            name: [value and self.files.get_file(name, value).label for value in varied[name]]
            for name in FILE_PARAMETERS
            if name in varied
        }

    def list_inputs(self, varied: Varied, fixed: Mapping[str, object]) -> list[CellInputs]:
        """The distinct inputs of all cells that combine `fixed` with values of `varied`."""
        axes = {name: varied[name] for name in INPUT_PARAMETERS if name in varied}
        points = (
            dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())
        )
        return list(dict.fromkeys(self._resolve_inputs({**fixed, **p})[0] for p in points))

    def _resolve_inputs(self, values: Mapping[str, object]) -> tuple[CellInputs, dict[str, object]]:
        """The inputs that `values` name, and the parameter values that follow from them."""
        key = (
            values.get("rule_file"),
            values.get("network") == "edge_list" and values.get("edge_list_path"),
            serialize_settings(values.get("edge_list_settings")),
            values.get("start") == "dataset" and values.get("start_dataset"),
        )
        try:
            return self._resolved[key]
        except KeyError, TypeError:
            names = ("rule_file", *_ENABLING_VALUES)
            resolved = self._resolved[key] = self._read_inputs(
                *map(_convert_to_text, names, key, strict=True)
            )
            return resolved

    def _read_inputs(
        self, rule_file: str, edge_list_path: str, edge_list_settings: str, start_dataset: str
    ) -> tuple[CellInputs, dict[str, object]]:
        inputs = CellInputs(
            self.files.get_rule(rule_file),
            self.files.get_edge_list(edge_list_path, edge_list_settings)
            if edge_list_path
            else None,
            self._get_start_distribution(start_dataset) if start_dataset else None,
        )
        derived_values: dict[str, object] = {
            name: self.files.get_file(name, value).label
            for name, value in zip(FILE_PARAMETERS, (rule_file, edge_list_path), strict=True)
            if value
        }
        if inputs.edge_list:
            derived_values["agents"] = len(inputs.edge_list.node_names)
        return inputs, derived_values

    def _get_start_distribution(self, name: str) -> StartDistribution:
        if name not in self._datasets:
            raise ConfigError(
                [f"start_dataset: found {name}. Allowed: {', '.join(self._datasets)}."]
            )
        if name not in self._start_distributions:
            settings = self._datasets[name].settings
            self._start_distributions[name] = StartDistribution.from_content(
                settings.model_dump_json(exclude_defaults=True) if settings else "",
                *read_donation_distribution(name, settings),
            )
        return self._start_distributions[name]


def _convert_to_text(name: str, value: object) -> str:
    if value is None or value is False:
        return ""
    if not isinstance(value, str | os.PathLike):
        raise ConfigError([f"{name}: found {value!s:.100}. Allowed: text."])
    return os.fspath(value)


def check_unread_inputs(own_values: Mapping[str, object], names: Iterable[str]) -> Iterator[str]:
    """Yield an error if `own_values` name an input, and `names` lack the parameter that enables it.

    Such an input would be ignored, and the results would be the paper's.
    """
    for name, (parameter, value) in _ENABLING_VALUES.items():
        if own_values.get(name) and parameter not in names:
            yield f"{name}: has no effect unless {parameter} is {value}. Set that too."
    has_rule = "rule_file" in names or load_rule().population_function
    if _UPDATE_INTERVAL in own_values and not has_rule:
        yield f"{_UPDATE_INTERVAL}: has no effect without a rule_file that has update_population."


def build_partitions(records: Sequence[PartitionRecord]) -> list[Partition]:
    """The inverse of `Partition.to_json`. It reads the inputs again, and refuses edited ones."""
    files, builders = InputFiles([Path.cwd()]), dict[tuple[object, ...], CellBuilder]()
    partitions = []
    for record in records:
        values, locations = record["parameters"], record["locations"]
        dataset_name, settings = str(values.get("start_dataset")), locations.get("start_dataset")
        if (key := (record["seed"], dataset_name, settings)) not in builders:
            dataset = Dataset(
                dataset_name, DatasetSettings.model_validate_json(settings) if settings else None
            )
            builders[key] = CellBuilder(record["seed"], files, {dataset_name: dataset})
        paths = {name: locations[name] for name in locations if name != "start_dataset"}
        partitions.append(_build_partition(record, builders[key], paths))
    return partitions


def _build_partition(
    record: PartitionRecord, builder: CellBuilder, paths: dict[str, str]
) -> Partition:
    values = record["parameters"]
    (inputs,) = builder.list_inputs({}, values | paths)
    edited = [
        str(values.get(name, "rule.py"))
        for name in record["inputs"] | inputs.digests
        if record["inputs"].get(name) != inputs.digests.get(name)
    ]
    if not edited:
        cell = Cell(inputs.rule.parameter_class.model_validate(values), record["seed"], inputs)
        partition = Partition(cell, range(*record["replicates"]))
        if partition.name == record["name"]:
            return partition
    subject = " and ".join(edited) or (
        f"The model's code (version {record['code_digest']} then, {get_model_version()} now)"
    )
    raise AltruismError(
        f"{subject} was edited after this job was queued. Nothing was simulated; run the command "
        "again."
    )
