"""The tables and figures that the report shows, read from the input files of its rule."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from altruism.config.designs import ScenarioDesign
from altruism.config.figures import FigureSettings
from altruism.measures import Measure, get_measure
from altruism.report.assets import EmbeddedFigure, read_figure
from altruism.report.formatting import choose_decimals
from altruism.store.tables import read_csv


@dataclass(frozen=True)
class ResultDirectory:
    """The declared files of one directory. Other files in that directory are never read."""

    paths: dict[str, Path]  # by file name
    figures: dict[str, EmbeddedFigure]  # by stem, in the order of the rule's input

    def read_table(self, file_name: str) -> pd.DataFrame:
        return read_csv(self.paths[file_name])


class ScenarioResults(NamedTuple):
    design: ScenarioDesign
    summary: pd.DataFrame
    directory: ResultDirectory


def read_directory(paths: Sequence[Path], figure_settings: FigureSettings) -> ResultDirectory:
    figures = {}
    for path in paths:
        stem = path.name.partition(".")[0]
        files = figure_settings.get_files(path.with_name(stem))
        if path == files.caption:
            figures[stem] = read_figure(files)
    return ResultDirectory({path.name: path for path in paths}, figures)


def group_by_directory(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[path.parent].append(path)
    return groups


def list_measures(summaries: Iterable[pd.DataFrame]) -> list[Measure]:
    """Every column that has an interval in some summary, a user's own too, with drift last.

    The learners' mean is left out if it equals the mean donation in every cell.
    """
    columns = dict.fromkeys(
        column
        for summary in summaries
        for column in summary
        if f"{column}_low" in summary and summary[column].notna().any()
        if column != "mean_learner_donation" or not summary[column].equals(summary["mean_donation"])
    )
    return sorted(map(get_measure, columns), key=lambda measure: not measure.is_pooled)


def choose_measure_decimals(
    measures: Iterable[Measure], summaries: Sequence[pd.DataFrame]
) -> dict[str, int]:
    """The number of decimals of each measure, which is the same throughout the report."""
    cells = pd.concat(summaries) if summaries else pd.DataFrame()
    return {
        measure.column: measure.decimals or choose_decimals(cells[measure.column])
        for measure in measures
    }
