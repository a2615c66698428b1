"""A fit whose only state is the store. A replay from the seed finds its first incomplete round."""

import functools

import numpy as np

from altruism.arrays import Array, Records
from altruism.errors import AltruismError
from altruism.execution import cancellation
from altruism.fitting.inference import Inference
from altruism.lab.dataset import read_dataset
from altruism.lab.labels import select_treatment
from altruism.lab.observations import Observations
from altruism.statistics.measures import compute_histograms
from altruism.store.cell_files import read_records
from altruism.store.cells import Partition
from altruism.store.index import StoreIndex
from altruism.study.fits import Fit


class Search(Inference):
    def complete_stored_rounds(self, index: StoreIndex) -> None:
        """Complete each round whose cells are all in the store."""
        while self.pending and not any(index.find_coverage(each).gaps for each in self.pending):
            self.complete_round(functools.partial(read_state_histograms, index))


def read_treatments(fit: Fit) -> dict[str, Observations]:
    """The treatment that `fit` names, or else all those of its dataset."""
    treatments = read_dataset(fit.dataset.name, fit.dataset.settings)
    if fit.settings.treatment is None:
        return treatments
    try:
        name = select_treatment(treatments, fit.settings.treatment)
    except AltruismError as error:
        raise AltruismError(f"fits.{fit.name}.treatment: {error}") from None
    return {name: treatments[name]}


def compute_state_histograms(records: Records) -> Array:
    """The frequencies of donations and of aspirations, as (2, replicates, bins)."""
    return np.array([compute_histograms(records[state]) for state in ("donations", "aspirations")])


def read_state_histograms(index: StoreIndex, partition: Partition) -> Array:
    groups = []
    for path, replicates in index.find_files(partition):
        for records in read_records(path, replicates):
            cancellation.raise_if_cancelled()
            groups.append(compute_state_histograms(records))
    return np.concatenate(groups, axis=1)
