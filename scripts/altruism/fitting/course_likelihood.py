"""The likelihood of the course of sessions: a synthetic likelihood (Wood, 2010) of its statistics.

A trial simulates copies of the whole experiment, and is summarized by one row: the mean of the
statistics, their covariance, and the curves of the predictive figure. The covariance is stored as
a modified Cholesky factor, which remains valid when the emulator shifts it.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.special import digamma, gammaln

from altruism.arrays import Array, Records
from altruism.errors import AltruismError
from altruism.fitting.course_simulation import CourseSimulator
from altruism.fitting.course_statistics import (
    RESPONSE_BIN_COUNT,
    CourseSums,
    compute_course_statistics,
    find_supported_statistics,
    sum_course,
)
from altruism.lab.courses import Course
from altruism.lab.observations import Observations
from altruism.simulation.responses import round_to_tokens
from altruism.statistics.distributions import PAPER_BINS, get_bin_index
from altruism.store.cells import Cell, Partition, split_range
from altruism.study.fits import Fit
from altruism.tables.gifts import TokenCount

_MAX_SUBJECT_ROUNDS, _MAX_ROUNDS = 200_000, 1000
_MIN_SPARE_SESSIONS = 70  # the degrees of freedom of a trial's covariance
_MIN_STANDARD_ERROR = 5e-4  # A model without noise makes some statistics constant.
_TAIL_DEGREES_OF_FREEDOM = 50  # The statistics have heavier tails than the normal distribution.
_MAX_CURVE_POINTS = 30
_VARIABLES = "donation", "expectation"


def iter_replicate_numbers(partitions: Iterable[Partition]) -> Iterator[list[Records]]:
    """The `CellReader` of a course fit, whose likelihood simulates each replicate itself."""
    for partition in partitions:
        yield [{"replicate": np.array(partition.replicates)}]


class CourseLikelihood:
    """It is its own summarizer, since the statistics depend on the design of the data."""

    def __init__(self, fit: Fit, data: Observations) -> None:
        _check_courses(data.courses)
        self.summarizer = self
        round_count = max(course.gave.shape[1] for course in data.courses)
        configured = fit.fixed | fit.free
        settings = {"rounds": round_count}
        if "token_count" not in configured:
            settings["token_count"] = data.token_count or 0
        self._simulator = CourseSimulator(
            data.courses, settings, starts_from_data="start" not in configured
        )
        session_count = sum(len(course.gave) for course in data.courses)
        self._replicate_count = fit.settings.replicates
        self._copy_count = max(
            fit.settings.replicates, 1 + math.ceil(_MIN_SPARE_SESSIONS / session_count)
        )
        points = np.arange(round_count) // math.ceil(round_count / _MAX_CURVE_POINTS)
        self._round_weights = np.eye(points[-1] + 1, dtype=np.float32)[points]

        moments, curves = (sums[0].sum(axis=0) for sums in self._sum_courses(data.courses, 1))
        self._is_supported = find_supported_statistics(moments)
        if not self._is_supported.any():
            raise AltruismError("the sessions have too few answers after their first round.")
        self._observed = compute_course_statistics(moments)[self._is_supported]
        self._has_point = curves[:, 0] > 0
        self._observed_curves = self._compute_curves(curves)
        count = len(self._observed)
        # The noise of the log likelihood has a variance of about `count` over the copies.
        self.replicates_per_row = self._copy_count / count
        self._lower_indices = np.tril_indices(count, -1)
        lengths = count, count, count * (count - 1) // 2, len(self._observed_curves)
        self._boundaries = np.cumsum(lengths)

    def _sum_courses(self, courses: list[Course], copy_count: int) -> CourseSums:
        """The sums of all sizes, with a first axis for the copies."""
        parts = zip(*(sum_course(course, self._round_weights) for course in courses), strict=True)
        return CourseSums(
            *(
                np.concatenate([sums.reshape(copy_count, -1, *sums.shape[1:]) for sums in part], 1)
                for part in parts
            )
        )

    def _compute_curves(self, sums: Array) -> Array:
        """The mean answer at each point that the data have. NaN where `sums` has no answer."""
        with np.errstate(invalid="ignore"):
            return np.asarray((sums[..., 1, :] / sums[..., 0, :])[..., self._has_point])

    def compute_statistics(self, cell: Cell, records: Records) -> Array:
        first = int(records["replicate"][0]) // self._replicate_count * self._copy_count
        courses = self._simulator.simulate_courses(cell, range(first, first + self._copy_count))
        moments, curve_sums = self._sum_courses(courses, self._copy_count)
        means = compute_course_statistics(moments.sum(axis=1)).mean(axis=0)[self._is_supported]
        curves = self._compute_curves(curve_sums.sum(axis=1))
        # A point that no copy reaches gets the distribution of a uniform draw.
        counts = (~np.isnan(curves)).sum(axis=0)
        centres = np.where(counts, np.nansum(curves, axis=0) / np.maximum(counts, 1), 0.5)
        squares = np.nansum((curves - centres) ** 2, axis=0)
        variances = np.where(counts > 1, squares / np.maximum(counts - 1, 1), 1 / 12)
        row = np.concatenate(
            [means, *self._compute_covariance_factors(moments), centres, variances]
        )
        return row[None].astype(np.float32)

    def _compute_covariance_factors(self, moments: Array) -> tuple[Array, Array]:
        """Regress each statistic on those before it: the log variances, and the coefficients.

        Sessions are independent, so the covariance is the sum of each one's effect on the
        statistics of the average copy. That needs far fewer copies than their own covariance would.
        """
        copy_count, session_count = moments.shape[:2]
        average = moments.mean(axis=0)
        statistics = compute_course_statistics(average.sum(axis=0) + moments - average)
        effects = (statistics - statistics.mean(axis=0)).reshape(copy_count * session_count, -1)
        effects = effects[:, self._is_supported]
        floor = _MIN_STANDARD_ERROR**2 * np.eye(len(self._observed))
        factor = np.linalg.cholesky(effects.T @ effects / (copy_count - 1) + floor)
        # The log of a residual variance is biased by the degrees of freedom that it has lost.
        degrees_of_freedom = session_count * (copy_count - 1)
        bias = digamma((degrees_of_freedom - np.arange(len(factor))) / 2)
        log_variances = 2 * np.log(factor.diagonal()) - bias + math.log(degrees_of_freedom / 2)
        return log_variances, np.linalg.inv(factor / factor.diagonal())[self._lower_indices]

    def _compute_data_distances(self, statistics: Array) -> tuple[Array, Array]:
        """The data's squared Mahalanobis distance, and the covariance's log determinant."""
        row = statistics[..., : self._boundaries[2]].mean(axis=1, dtype=np.float64)
        _, log_variances, coefficients = np.split(row, self._boundaries[:2], axis=1)
        count = len(self._observed)
        factors = np.tile(np.eye(count), (len(statistics), 1, 1))
        factors[:, *self._lower_indices] = coefficients
        residuals = (self._observed - statistics[..., :count]) @ factors.mT
        # Trials that disagree by more than their sampling error show an error of the emulator.
        variances = np.exp(log_variances.clip(2 * math.log(_MIN_STANDARD_ERROR), 0))
        variances += np.maximum(residuals.var(axis=1) - variances / self._copy_count, 0)
        distances = (residuals.mean(axis=1) ** 2 / variances).sum(axis=1)
        return distances, np.log(variances).sum(axis=1)

    def compute_log_likelihoods(self, statistics: Array) -> Array:
        log_densities = -self.compute_distances(statistics)
        return np.broadcast_to(log_densities[:, None], statistics.shape[:2])

    def compute_distances(self, statistics: Array) -> Array:
        """The negative log density of the multivariate Student distribution."""
        distances, log_determinants = self._compute_data_distances(statistics)
        count, degrees = len(self._observed), _TAIL_DEGREES_OF_FREEDOM
        constant = gammaln(degrees / 2) - gammaln((degrees + count) / 2)
        constant += count / 2 * math.log(degrees * math.pi)
        tails = (degrees + count) * np.log1p(distances / degrees)
        return np.asarray(constant + (log_determinants + tails) / 2)

    def draw_predictions(self, statistics: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each point of a curve is drawn by itself, from a normal distribution."""
        *_, centres, variances = np.split(statistics.mean(axis=1), self._boundaries, axis=1)
        curves = rng.normal(centres, np.sqrt(abs(variances))).clip(0, 1)
        count = len(self._observed)
        distances = count * rng.f(count, _TAIL_DEGREES_OF_FREEDOM, len(statistics))
        return curves, distances >= self._compute_data_distances(statistics)[0]

    def tabulate_data(self) -> pd.DataFrame:
        round_numbers = np.arange(1, len(self._round_weights) + 1)
        rounds = round_numbers @ self._round_weights / self._round_weights.sum(axis=0)
        received = (np.arange(RESPONSE_BIN_COUNT) + 0.5) / RESPONSE_BIN_COUNT
        points = pd.concat([pd.DataFrame({"round": rounds}), pd.DataFrame({"received": received})])
        table = pd.concat(points.assign(variable=name) for name in _VARIABLES)
        table = table.loc[self._has_point.ravel(), ["variable", "round", "received"]]
        return table.assign(data=self._observed_curves)

    def measure_gifts(
        self, partition: Partition, token_counts: set[TokenCount]
    ) -> tuple[Array, dict[TokenCount, Array]]:
        """Each copy's mean gift over all rounds, and its histogram for each of `token_counts`."""
        means = []
        histograms: dict[TokenCount, list[Array]] = {count: [] for count in token_counts}
        for copies in split_range(partition.replicates, self._copy_count):
            courses = self._simulator.simulate_courses(partition.cell, copies)
            for row in np.hstack([course.gave.reshape(len(copies), -1) for course in courses]):
                gifts = row[~np.isnan(row)]
                means.append(gifts.mean())
                for count, rows in histograms.items():
                    bins = get_bin_index(round_to_tokens(gifts, count))
                    rows.append(np.bincount(bins, minlength=PAPER_BINS) / len(gifts))
        return np.array(means), {count: np.array(rows) for count, rows in histograms.items()}


def _check_courses(courses: list[Course]) -> None:
    round_count = max(course.gave.shape[1] for course in courses)
    row_count = round_count * sum(course.gave[:, 0].size for course in courses)
    if round_count > _MAX_ROUNDS or row_count > _MAX_SUBJECT_ROUNDS:
        raise AltruismError(
            f"the sessions have {round_count:,} rounds and {row_count:,} subject-rounds, but a fit "
            f"is limited to {_MAX_ROUNDS:,} and {_MAX_SUBJECT_ROUNDS:,}. Select fewer with `where`."
        )
    if courses[0].gave.shape[2] < 2:
        raise AltruismError(
            "a session has a single subject. Check `session_column` and `subject_column`."
        )
    if not any(
        ((course.gave >= 0).any(axis=1) & (course.received >= 0).any(axis=1)).any()
        for course in courses
    ):
        raise AltruismError(
            "no subject both gives and receives, but the model draws the roles again in each "
            "round. If `where` selects the dictators, replace it with `dictator_where`."
        )
