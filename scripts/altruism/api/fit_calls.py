"""Fits in Python, on the code of the workflow."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

from altruism.api.runs import (
    PathArgument,
    RunOptions,
    build_own_study,
    fill_store,
    iter_simulated_cells,
    open_datasets,
)
from altruism.arrays import Records
from altruism.config.validation import validate_settings
from altruism.execution.progress import open_progress_bar
from altruism.fitting.course_likelihood import iter_replicate_numbers
from altruism.fitting.inference import start_inference
from altruism.fitting.posterior import FitResult
from altruism.fitting.results import tabulate_fit
from altruism.parameters import DEFAULT_SEED
from altruism.store.cells import Partition
from altruism.store.tables import read_csv, write_csv
from altruism.tables.stored_cells import iter_records

_DATASET_NAME = "data"


def run_fit(
    dataset: str | Mapping[str, object],
    free: Mapping[str, object],
    *,
    seed: int = DEFAULT_SEED,
    results: PathArgument | None = None,
    name: str = "fit",
    threads: int | None = None,
    progress: bool | None = None,
    **settings: object,
) -> FitResult:
    """Fit the model to a dataset, and return the tables that the workflow would write.

    Example: `run_fit({"table": frame, "donation": "gave", "endowment": 10}, {"noise": [0, 1]})`.

    Args:
        dataset: "engel", "moblab", or a dataset's keys as in the config, where `table` can give a
            DataFrame in place of `path`. The tables and `start_dataset` call the latter "data".
        free: The range of each free parameter, or its list of choices.
        seed: The source of every random number.
        results: A results directory, as for `run_sweep`. An interrupted fit resumes from it.
            The fit of a dataset with `round_column` stores nothing, and uses one thread.
        name: The fit's name, which figures show.
        threads: Defaults to every core. It changes no value.
        progress: Whether to show a progress bar. By default, only in a terminal or a notebook.
        **settings: The other keys of a fit, such as `budget` and `treatment`, and the values of
            the parameters that are held fixed.

    Raises:
        AltruismError: If a setting is invalid, before anything is simulated.
    """
    options = validate_settings(
        RunOptions, {"name": name, "threads": threads, "progress": progress}
    )
    own = {
        **settings,
        "free": free,
        "dataset": dataset if isinstance(dataset, str) else _DATASET_NAME,
    }
    with open_datasets({} if isinstance(dataset, str) else {_DATASET_NAME: dataset}) as datasets:
        study = build_own_study("fits", options.name, own, {"seed": seed, "datasets": datasets})
        fit = study.fits[options.name]
        inference = start_inference(fit)
        with open_progress_bar("Fitting", 1, options.progress) as bar:

            def read_cells(partitions: Sequence[Partition]) -> Iterator[Iterable[Records]]:
                """The bar's total grows, since the number of rounds is not known in advance."""
                bar.total = bar.n + sum(len(partition.replicates) for partition in partitions)
                if fit.is_course:
                    for row_groups in iter_replicate_numbers(partitions):
                        yield row_groups
                        bar.update(fit.settings.replicates)
                    return
                if results is None:
                    yield from iter_simulated_cells(partitions, options.thread_count, bar.update)
                    return
                per_file = study.settings.replicates_per_job
                for files in fill_store(results, partitions, options, per_file, bar.update):
                    yield iter_records(files, "tracked_", "trajectory_")

            while inference.pending:
                bar.set_postfix_str(f"round {inference.round + 1}", refresh=False)
                inference.complete_round(read_cells)
            bar.set_postfix_str("")
            tables = tabulate_fit(inference, read_cells, study.datasets.values())
    for table_name, table in tables.items():  # The types become those of the workflow's files.
        write_csv(table, buffer := io.BytesIO())
        tables[table_name] = read_csv(io.BytesIO(buffer.getvalue()))
    return FitResult(**tables)
