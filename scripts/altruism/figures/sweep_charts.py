"""What the figures of a sweep share: how they get their tables, and how their captions end."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from altruism.config.designs import ScenarioDesign
from altruism.config.figures import FigureSettings
from altruism.figures.chart import Chart
from altruism.figures.labels import describe_sweep, format_name
from altruism.figures.output import save_chart
from altruism.store.tables import read_csv, read_parquet
from altruism.tables.sweep import Sweep, create_sweep


class TableSource(NamedTuple):
    """A scenario's tables by file name, in files or in memory."""

    tables: Mapping[str, Path | pd.DataFrame]

    def read_table(self, file_name: str, **selections: Iterable[int]) -> pd.DataFrame:
        """The rows with the selected values, as in `cell=[0, 4]`. Parquet loads no others."""
        table = self.tables[file_name]
        filters = [(column, "in", list(values)) for column, values in selections.items()]
        if isinstance(table, Path) and table.suffix == ".parquet":
            return read_parquet(table, filters=filters or None)
        rows = read_csv(table) if isinstance(table, Path) else table
        for column, _, values in filters:
            rows = rows[rows[column].isin(values)]
        return rows


type ChartBuilder = Callable[[Sweep, TableSource], Chart | None]


def create_sweep_chart(
    sweep: Sweep, figure: Figure, subject: str, sentences: Iterable[str], data: pd.DataFrame
) -> Chart:
    """Complete the caption, and add each cell's axis values to `data`, the plotted rows."""
    shown_count, cell_count = data["cell"].nunique(), len(sweep.summary)
    coverage = [f"Showing {shown_count:,} of {cell_count:,} cells."] * (shown_count < cell_count)
    return Chart(
        figure,
        f"{format_name(sweep.name)}: {subject}",
        " ".join([*sentences, *coverage, describe_sweep(sweep)]),
        sweep.summary[["cell", *sweep.axis_names]].merge(data, how="right", on="cell"),
    )


def draw_scenario_figures(
    builders: Mapping[str, ChartBuilder],
    design: ScenarioDesign,
    label: str,
    settings: FigureSettings,
    input_paths: Iterable[Path],
    outputs: Mapping[str, Sequence[Path]],
) -> None:
    """Write the files in `outputs` for each builder. One that returns None repeats the first."""
    paths = {path.name: path for path in input_paths}
    sweep = create_sweep(design, read_csv(paths["summary.csv"]))
    for stem, build_chart in builders.items():
        build = partial(build_chart, sweep, TableSource(paths))
        if not save_chart(build, outputs[stem], settings, label):
            for source, copy in zip(outputs[next(iter(builders))], outputs[stem], strict=True):
                shutil.copyfile(source, copy)
