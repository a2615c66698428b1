"""The names that a rule file's parameter cannot have, since a table or the config uses them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from altruism.config.fits import FitSettings
from altruism.config.settings import ScenarioSettings
from altruism.errors import AltruismError

# The columns of the tables that also have columns of parameters, without prefixes and suffixes.
_TABLE_COLUMNS = """
    aspiration_frequency aspirations bin bin_end bin_start cell cells collapsed_share converged
    dataset donation_frequency donations drift drift_p_value drifting edge_correlation gini_bins
    gini_bins_per_run gini_donations idle_share label mean_aspiration mean_donation mean_steps
    other_parameters pool pooled_over replicate running scenario spread steps total_variation
    treatment unconverged wasserstein
""".split()  # noqa: SIM905
_KEYWORD_ARGUMENTS = ("bins", "datasets", "measures", "name", "progress", "results", "threads")
_RESERVED_NAMES = frozenset(_TABLE_COLUMNS).union(_KEYWORD_ARGUMENTS, ScenarioSettings.model_fields)
# These are refused only if a fit uses the rule.
_FIT_NAMES = frozenset(FitSettings.model_fields).union(
    ("cells_tried", "fit", "fixed_share", "log_likelihood", "near_equivalent", "round", "weight")
)
_DERIVED_NAME = re.compile(r"(?:sampling_|pooled_|expectation_)?(.+?)(?:_low|_high|_q05|_q95)?")
_RECORD_NAME = re.compile(
    r"agent_(type|index|degree|learning_rate|habituation|state_.*)"
    r"|tracked_(index|degree|type|aspiration|donation)|trajectory_(steps|mean_.*|spread)"
)


def check_rule_columns(path: Path, names: Sequence[str], count_columns: Sequence[str]) -> None:
    """Refuse a rule file whose parameter `names` or `count_columns` would replace a column."""
    for name in [*names, *count_columns]:
        base_name = _DERIVED_NAME.fullmatch(name)[1]  # type: ignore[index]
        if (
            name in _RESERVED_NAMES
            or base_name in _TABLE_COLUMNS
            or _RECORD_NAME.fullmatch(name)
            or (name in names and name in count_columns)
        ):
            raise AltruismError(
                f"{path}: The name {name} is reserved for an output column or a config key. "
                "Give the parameter or the agent type another name."
            )


def check_fit_columns(key: str, names: Iterable[str]) -> None:
    """Refuse the fit at the config's `key` if it needs one of its rule file's parameter `names`."""
    for name in sorted(_FIT_NAMES.intersection(names)):
        raise AltruismError(
            f"{key}: its rule file has a parameter `{name}`, which is also a key or a column of a "
            "fit. Give the parameter another name."
        )
