"""Write the report: one HTML file with every table, figure and script inside it."""

import itertools
import json
import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import jinja2
import pandas as pd

from altruism.config.datasets import BUILT_IN_DATASETS
from altruism.figures.labels import describe_range, format_name, format_parameter_label
from altruism.figures.measure_charts import is_constant
from altruism.measures import get_measure
from altruism.paper.claims import NOT_TESTED
from altruism.report import derived_tables
from altruism.report.description import StudyDescription
from altruism.report.explorer import build_explorer_data
from altruism.report.fit_section import build_fit_section
from altruism.report.formatting import (
    format_parameter_columns,
    format_significant,
    format_table,
    italicize_rates,
)
from altruism.report.privacy import create_environment, redact_home
from altruism.report.reproducibility import describe_provenance
from altruism.report.result_files import (
    Downloads,
    ResultDirectory,
    ScenarioResults,
    choose_measure_decimals,
    compress_to_base64,
    encode_table_url,
    encode_text_url,
    group_by_directory,
    list_measures,
    read_directory,
)


def _label_parameters(names: Iterable[str]) -> dict[str, str]:
    return {name: format_parameter_label(name) for name in names}


def _list_paths(directories: Iterable[ResultDirectory], file_name: str) -> list[Path]:
    return [directory.paths[file_name] for directory in directories]


def _merge_mappings(*mappings: dict[str, str]) -> dict[str, str]:
    return {key: value for mapping in mappings for key, value in mapping.items()}


def _split_headers(
    headers: dict[str, str], frame: pd.DataFrame, max_count: int
) -> list[dict[str, str]]:
    """The headers of the columns that have values, in even groups of at most `max_count`."""
    used = [item for item in headers.items() if item[0] in frame and frame[item[0]].notna().any()]
    if not used:
        return []
    group_size = math.ceil(len(used) / math.ceil(len(used) / max_count))
    return [dict(group) for group in itertools.batched(used, group_size, strict=False)]


def _is_constant_measure(summary: pd.DataFrame, stem: str) -> bool:
    """Whether the figure `stem` maps a measure that has no fixed scale and does not vary."""
    return stem in summary and get_measure(stem).upper_limit is None and is_constant(summary, stem)


def _load_template() -> jinja2.Template:
    environment = create_environment()
    environment.filters |= {
        "bind_equals": lambda text: text.replace(" = ", "\N{NBSP}=\N{NBSP}"),
        "build_fit_section": build_fit_section,
        "concatenate_tables": derived_tables.concatenate_tables,
        "describe_range": describe_range,
        "describe_effects": derived_tables.describe_effects,
        "encode_table_url": encode_table_url,
        "encode_text_url": encode_text_url,
        "format_name": format_name,
        "format_parameter_columns": format_parameter_columns,
        "format_significant": format_significant,
        "is_constant": _is_constant_measure,
        "italicize_rates": italicize_rates,
        "label_measure": lambda column: get_measure(column).label,
        "label_names": derived_tables.label_names,
        "label_parameters": _label_parameters,
        "split_headers": _split_headers,
        "list_paths": _list_paths,
        "merge": _merge_mappings,
    }
    return environment.get_template("page.html")


def _build_scenario_context(
    scenarios: Sequence[ScenarioResults], overview: ResultDirectory
) -> dict[str, object]:
    """The template's variables that derive from the scenarios' summaries."""
    summaries = [scenario.summary for scenario in scenarios]
    measures = list_measures(summaries)
    decimals = choose_measure_decimals(measures, summaries)
    headlines = overview.read_table("headlines.csv")
    scenario_table, shared_settings = derived_tables.describe_scenarios(scenarios)
    explorer_data = build_explorer_data(scenarios, measures, decimals) if scenarios else None
    explorer_json = json.dumps(explorer_data, separators=(",", ":"), allow_nan=False)
    return {
        "scenarios": scenarios,
        "scenario_table": scenario_table,
        "shared_settings": shared_settings,
        "measures": measures,
        "measure_headers": {measure.column: measure.label for measure in measures},
        "headlines": derived_tables.describe_headlines(headlines, scenarios) if scenarios else None,
        "explorer_data": compress_to_base64(redact_home(explorer_json).encode()),
        "format_table": partial(format_table, decimals=decimals),
    }


def write_report(
    study: StudyDescription,
    *,
    overview_paths: Sequence[Path],
    scenario_paths: Sequence[Path],
    dataset_paths: Sequence[Path],
    comparison_paths: Sequence[Path],
    fit_paths: Sequence[Path],
    report_path: Path,
) -> None:
    """Write `report_path` from the given tables and figures, and from no other file.

    `overview_paths` are the files about the whole study, such as claims.csv. Each other file is
    in a directory named after its scenario, dataset or fit, or in SCENARIO/DATASET.
    """

    def read_directories(paths: Sequence[Path]) -> dict[Path, ResultDirectory]:
        groups = group_by_directory(paths).items()
        return {parent: read_directory(files, study.figure_settings) for parent, files in groups}

    overview = read_directory(overview_paths, study.figure_settings)
    scenario_directories, datasets, fits = (
        {parent.name: directory for parent, directory in read_directories(paths).items()}
        for paths in (scenario_paths, dataset_paths, fit_paths)
    )
    comparisons = {
        (parent.parent.name, parent.name): directory
        for parent, directory in read_directories(comparison_paths).items()
    }
    scenarios = [
        ScenarioResults(study.scenarios[name], directory.read_table("summary.csv"), directory)
        for name, directory in scenario_directories.items()
    ]
    datasets = dict(sorted(datasets.items(), key=lambda item: item[0] in BUILT_IN_DATASETS))
    distances = {
        name: derived_tables.rank_distances(
            name,
            dataset,
            [(scenario, comparisons[scenario.design.name, name]) for scenario in scenarios],
            fits,
        )
        for name, dataset in datasets.items()
    }
    claims = overview.read_table("claims.csv").astype(object).fillna("").to_dict("records")

    downloads = Downloads(report_path.parent)
    page = _load_template().render(
        study=study,
        overview=overview,
        claims=claims,
        tested_claims=[claim for claim in claims if claim["verdict"] != NOT_TESTED],
        datasets=datasets,
        comparisons=comparisons,
        distances=distances if scenarios or fits else {},
        fits=fits,
        provenance=describe_provenance(study),
        downloads=downloads,
        **_build_scenario_context(scenarios, overview),
    )
    report_path.write_text(page, encoding="utf-8")
