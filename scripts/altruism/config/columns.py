"""The columns of the tables, and so the names that a user's parameter or measure cannot have."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from altruism.config.fit_settings import FitSettings
from altruism.config.settings import ScenarioSettings
from altruism.errors import AltruismError
from altruism.layout import TEXT_COLUMNS
from altruism.measures import DISTANCE_MEASURES, MEASURES, RUN_COLUMNS, TRAJECTORY_MEASURES
from altruism.parameters import PARAMETER_NAMES, TypeCounts

# What a row is about, in any table that has parameters or measures.
KEY_COLUMNS = ("scenario", "label", "dataset", "treatment", "cell", "cells", "seed", "replicates")
POOL_COLUMNS = ("pool", "pooled_over")
HISTOGRAM_COLUMNS = ("bin", "bin_start", "bin_end", "donation_frequency", "aspiration_frequency")
TRAJECTORY_COLUMNS = ("step", "running")

_COLUMNS_BESIDE_MEASURES = frozenset(KEY_COLUMNS + POOL_COLUMNS + RUN_COLUMNS).union(
    *((measure.column, *measure.other_columns) for measure in MEASURES + DISTANCE_MEASURES)
)
_COLUMNS_BESIDE_PARAMETERS = _COLUMNS_BESIDE_MEASURES.union(
    HISTOGRAM_COLUMNS, TRAJECTORY_COLUMNS, TRAJECTORY_MEASURES
)
# A parameter is also a key of a scenario, and a keyword argument of `run_sweep`.
_SCENARIO_KEYS = frozenset(ScenarioSettings.model_fields).union(
    ("bins", "datasets", "measures", "name", "progress", "results", "threads")
)
# These are refused only if a fit uses the rule.
_FIT_NAMES = frozenset(FitSettings.model_fields).union(
    ("cells_tried", "fit", "fixed_share", "log_likelihood", "round", "weight")
)
_DERIVED_NAME = re.compile(r"(?:sampling_|pooled_|expectation_)?(.+?)(?:_low|_high|_q05|_q95)?")
_RECORD_NAME = re.compile(
    r"donations|aspirations|other_parameters|final_edges|gift_\d+_tokens_frequency"
    r"|agent_(type|index|degree|learning_rate|habituation|state_.*)"
    r"|tracked_(index|degree|type|aspiration|donation)|trajectory_(steps|mean_.*|spread)"
)


def check_rule_columns(path: Path, names: Sequence[str], count_columns: Sequence[str]) -> None:
    """Refuse a rule file whose parameter `names` or `count_columns` would replace a column."""
    for name in [*names, *count_columns]:
        base_name = _DERIVED_NAME.fullmatch(name)[1]  # type: ignore[index]
        if (
            name in _COLUMNS_BESIDE_PARAMETERS | _SCENARIO_KEYS
            or base_name in _COLUMNS_BESIDE_PARAMETERS - {"seed", "step", "replicates"}
            or _RECORD_NAME.fullmatch(name)
            or (name in names and name in count_columns)
        ):
            raise AltruismError(
                f"{path}: The name {name} is reserved for an output column or a config key. "
                "Give the parameter or the agent type another name."
            )


def check_measure_name(name: object) -> Iterator[str]:
    """Yield an error if `name` cannot be the name of a user's measure."""
    reserved_names = _COLUMNS_BESIDE_MEASURES.union(
        PARAMETER_NAMES, TypeCounts._fields, TEXT_COLUMNS
    )
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,59}", name)):
        yield (
            f"measures.{name}: the name becomes a column and a file name. Use a lowercase letter "
            "followed by at most 59 lowercase letters, digits or underscores."
        )
    elif name in reserved_names or name.endswith(("_low", "_high")):
        yield (
            f"measures.{name}: the name is reserved for a built-in column, as are all that "
            "end in _low or _high. Choose another."
        )


def check_fit_columns(key: str, names: Iterable[str]) -> None:
    """Refuse the fit at the config's `key` if it needs one of its rule file's parameter `names`."""
    for name in sorted(_FIT_NAMES.intersection(names)):
        raise AltruismError(
            f"{key}: its rule file has a parameter `{name}`, which is also a key or a column of a "
            "fit. Give the parameter another name."
        )
