"""What the report and the archive know of a study, apart from its results."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from altruism.config.designs import ScenarioDesign
from altruism.config.figures import FigureSettings
from altruism.config.settings import ArchiveSettings
from altruism.config.sources import format_config
from altruism.digests import PACKAGE
from altruism.paper.experiments import is_shipped_model
from altruism.report.privacy import PortableConfig, remove_data_files
from altruism.simulation.rules import Rule, SourceFile
from altruism.study.definition import Study
from altruism.study.user_measures import UserMeasure, load_measures


class RuleUsage(NamedTuple):
    rule: Rule
    label: str  # as in the tables, where it tells apart two files with one name
    scenario_names: list[str]
    fit_names: list[str]


@dataclass(frozen=True)
class StudyDescription:
    label: str
    config: str  # YAML, with the archive's paths
    config_without_data: str | None  # the part that runs without `data_files`, if any
    config_paths: tuple[Path, ...]
    scenarios: dict[str, ScenarioDesign]
    rules: list[RuleUsage]
    edge_lists: list[str]  # what was read from each network file
    measures: tuple[UserMeasure, ...]
    is_shipped_model: bool  # whether rule.py and the engine are unedited
    data_files: dict[str, Path]  # by their path in the archive
    code_files: dict[str, Path]  # the user's own, by their path in the archive
    figure_settings: FigureSettings
    archive_settings: ArchiveSettings


def _list_rule_usages(study: Study) -> list[RuleUsage]:
    usages: dict[Path | None, RuleUsage] = {}

    def get_usage(rule: Rule, label: str = "") -> RuleUsage:
        return usages.setdefault(rule.path, RuleUsage(rule, label or rule.sources[0].name, [], []))

    for name, scenario in study.scenarios.items():
        rules = {cell.parameters.rule_file: cell.inputs.rule for cell in scenario.cells}
        for label, rule in rules.items():
            get_usage(rule, label).scenario_names.append(name)
    for name, fit in study.fits.items():
        for rule in fit.rules:
            get_usage(rule).fit_names.append(name)
    return list(usages.values())


def _load_measures(study: Study) -> tuple[UserMeasure, ...]:
    return load_measures(study.settings.measures, study.search_path, errors=[])


def _list_sources(study: Study) -> list[tuple[SourceFile, ...]]:
    """For each rule and each measure, its file followed by the files that it imports."""
    rule_sources = [usage.rule.sources for usage in _list_rule_usages(study)]
    return rule_sources + [measure.sources for measure in _load_measures(study)]


def list_source_texts(study: Study) -> list[str]:
    """The source that the report shows. A new comment changes it, although no table changes."""
    return [source.text for sources in _list_sources(study) for source in sources]


def _list_imported_files(study: Study, code_files: dict[str, Path]) -> dict[str, Path]:
    """The user's modules, by their path beside each file of `code_files` that imports them."""
    return {
        str(PurePosixPath(archive_path).parent / source.name): source.path
        for main_source, *imported_sources in _list_sources(study)
        for archive_path, path in code_files.items()
        if path == main_source.path
        for source in imported_sources
        if not source.path.is_relative_to(PACKAGE)
    }


def describe_study(study: Study) -> StudyDescription:
    portable = PortableConfig(study.merged_config, study.search_path)
    config_without_data = remove_data_files(portable.config)
    return StudyDescription(
        label=study.settings.label,
        config=format_config(portable.config),
        config_without_data=format_config(config_without_data) if config_without_data else None,
        config_paths=study.config_paths,
        scenarios={name: scenario.design for name, scenario in study.scenarios.items()},
        rules=_list_rule_usages(study),
        edge_lists=study.describe_edge_lists(),
        measures=_load_measures(study),
        is_shipped_model=is_shipped_model(),
        data_files=portable.data_files,
        code_files=portable.code_files | _list_imported_files(study, portable.code_files),
        figure_settings=study.settings.figures,
        archive_settings=study.settings.archive,
    )
