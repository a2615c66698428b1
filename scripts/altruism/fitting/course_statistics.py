"""The statistics of a course. Real and simulated sessions go through the same functions.

Each statistic is a function of sums over sessions, and exists for gifts and for expectations. A
subject's *run* is her answers between two receipts, and her *base* is the mean of the run before.
"""

from typing import NamedTuple

import numpy as np

from altruism.arrays import Array
from altruism.lab.courses import Course

RESPONSE_BIN_COUNT = 5
_WINDOW_ROUND_COUNT = 3
_RIDGE_PENALTY = 0.01
_MIN_ANSWER_COUNT = 10  # behind a statistic
# The regression's columns: constant, last receipt, base, earlier receipt, kink, and the answer.
_COLUMN_COUNT = 6
# The ends of the parts of the sums: regression, subjects' slopes, repeats, and the two windows.
_SUM_BOUNDARIES = np.cumsum([_COLUMN_COUNT**2, 3, 2, 3])


class CourseSums(NamedTuple):
    """Both arrays start with the axes (sessions, variables): gifts, and then expectations."""

    moments: Array
    curves: Array  # (..., 2, points): the counts and totals by round, and then by the gift received


class _History(NamedTuple):
    """What precedes each answer. The shape is (rounds, variables, sessions, subjects)."""

    has_base: Array
    base: Array
    last_received: Array
    earlier_received: Array  # since the base; or else the base itself
    run_length: Array
    run_mean: Array


def _fill_missing(amounts: Array) -> tuple[Array, Array]:
    """The shares with 0 for NaN, and 1 where there is a share. The rounds become the first axis."""
    values = np.ascontiguousarray(np.moveaxis(amounts, -2, 0), np.float32)
    return np.fmax(values, 0), (values >= 0).astype(np.float32)


def _trace_history(
    answers: Array, has_answer: Array, received: Array, is_recipient: Array
) -> Array:
    """The fields of `_History`. Masks are factors of 0 or 1, which is faster than `np.where`."""
    history = np.zeros((len(answers), len(_History._fields), *answers.shape[1:]), np.float32)
    for index in range(len(answers) - 1):
        old, new = _History(*history[index]), _History(*history[index + 1])
        has_given, has_received = has_answer[index, 0], is_recipient[index]
        length = old.run_length + has_answer[index]
        mean = (old.run_mean * old.run_length + answers[index]) / np.maximum(length, 1)
        ends_run = has_received * np.minimum(length, 1)
        # A round with neither amount may hide a receipt, so the history starts again.
        new.has_base[:] = np.maximum(old.has_base, ends_run) * (has_given + has_received)
        new.base[:] = old.base + ends_run * (mean - old.base)
        new.last_received[:] = old.last_received * has_given + received[index]
        earlier = old.last_received + ends_run * (mean - old.last_received)
        new.earlier_received[:] = old.earlier_received * has_given + earlier * has_received
        new.run_length[:], new.run_mean[:] = length * has_given, mean
    return history.swapaxes(0, 1)


def sum_course(course: Course, round_weights: Array) -> CourseSums:
    """`round_weights`, of shape (rounds, points), assigns each round to a point of the curves."""
    answers, has_answer = _fill_missing(np.stack([course.gave, course.expected], dtype=np.float32))
    received, is_recipient = _fill_missing(course.received)
    past = _History(*_trace_history(answers, has_answer, received, is_recipient))
    is_used = has_answer * past.has_base
    surprise, change = is_used * (past.last_received - past.base), is_used * (answers - past.base)
    # A gift may be capped by what its giver expects, and an expectation may rise faster than fall.
    kink = surprise.copy()
    kink[:, 0] = (past.base + past.last_received)[:, 0] / 2 + answers[:, 1] - 1
    columns = [
        *(is_used, surprise, is_used * (past.base - 0.5)),
        *(is_used * (past.earlier_received - past.base), is_used * np.maximum(kink, 0), change),
    ]
    design = np.stack([column.transpose(2, 1, 0, 3) for column in columns], axis=2)
    design = design.reshape(*design.shape[:3], -1)

    has_run = np.minimum(past.run_length, 1)
    is_first, is_repeat = is_used * (1 - has_run), has_answer * has_run
    deviations = is_repeat * (answers - past.run_mean)
    repeat_squares = deviations**2 * past.run_length / (past.run_length + 1)
    by_round = _sum_subjects(np.stack([has_answer, answers, answers**2]))
    parts = [
        (design @ design.mT).reshape(*design.shape[:2], -1),
        _sum_slope_products(is_first * surprise * change, is_first * surprise**2).T,
        _sum_subjects(np.stack([is_repeat.sum(axis=0), repeat_squares.sum(axis=0)])).T,
        *np.einsum("wrs,mrvs->wsvm", _find_windows(by_round[0, :, 0] > 0), by_round),
    ]
    by_received = _sum_responses(answers, is_first, past.last_received)
    curves = by_round[:2].transpose(3, 2, 0, 1) @ round_weights[: len(answers)]
    return CourseSums(np.concatenate(parts, -1, dtype=float), np.append(curves, by_received, -1))


def _sum_subjects(values: Array) -> Array:
    """A product with ones, which is several times as fast as `sum` over a short last axis."""
    sums: Array = values.reshape(-1, values.shape[-1]) @ np.ones(values.shape[-1], np.float32)
    return sums.reshape(values.shape[:-1])


def _sum_slope_products(products: Array, squares: Array) -> Array:
    """Sums over the pairs of different receipts of one subject, for the variance of the slopes."""
    pairs = (products, products), (products, squares), (squares, squares)
    sums = [a.sum(axis=0) * b.sum(axis=0) - np.einsum("r...,r...->...", a, b) for a, b in pairs]
    return _sum_subjects(np.stack(sums))


def _find_windows(is_played: Array) -> Array:
    """Each session's early and late rounds. The first round is left out: agents start from it."""
    rounds = np.arange(len(is_played))[:, None]
    last = (rounds * is_played).max(axis=0)
    is_late = rounds > last - np.minimum((last + 1) // 2, _WINDOW_ROUND_COUNT)
    return np.stack([(rounds > 0) & (rounds <= _WINDOW_ROUND_COUNT) & ~is_late, is_late])


def _sum_responses(answers: Array, is_first: Array, received: Array) -> Array:
    """The count and total of the first answers after a receipt, for each bin of its amount."""
    _, variable_count, session_count, _ = answers.shape
    groups = np.arange(session_count * variable_count, dtype=np.int32).reshape(session_count, -1).T
    bins = np.minimum(received * RESPONSE_BIN_COUNT + 1e-4, RESPONSE_BIN_COUNT - 1).astype(np.int32)
    indices = (bins + RESPONSE_BIN_COUNT * groups[..., None]).ravel().astype(np.intp)
    shape = session_count, variable_count, RESPONSE_BIN_COUNT
    sums = [
        np.bincount(indices, weights.ravel(), groups.size * RESPONSE_BIN_COUNT).reshape(shape)
        for weights in (is_first, is_first * answers)
    ]
    return np.stack(sums, axis=2)


def compute_course_statistics(moments: Array) -> Array:
    """From `moments` that are summed over sessions to an array of shape (..., statistics)."""
    products, slopes, repeats, *windows = np.split(moments, _SUM_BOUNDARIES, axis=-1)
    products = products.reshape(*products.shape[:-1], _COLUMN_COUNT, _COLUMN_COUNT)
    regressors = products[..., :-1, :-1] + _RIDGE_PENALTY * np.eye(_COLUMN_COUNT - 1)
    coefficients = np.linalg.solve(regressors, products[..., :-1, -1:])[..., 0]
    residual_squares = products[..., -1, -1] - np.vecdot(coefficients, products[..., :-1, -1])
    slope = products[..., 1, -1] / regressors[..., 1, 1]
    slope_products = slopes[..., 0] - 2 * slope * slopes[..., 1] + slope**2 * slopes[..., 2]
    statistics = [
        *np.moveaxis(coefficients[..., 1:], -1, 0),
        _compute_spread(residual_squares, products[..., 0, 0]),
        slope_products / (abs(slopes[..., 2]) + _RIDGE_PENALTY),
        _compute_spread(repeats[..., 1], repeats[..., 0]),
    ]
    for window in windows:
        count, total, squares = np.moveaxis(window, -1, 0)
        mean = total / np.maximum(count, 1)
        statistics += [mean, _compute_spread(squares - total * mean, count)]
    return np.stack(statistics, axis=-1).reshape(*moments.shape[:-2], -1)


def _compute_spread(squares: Array, count: Array) -> Array:
    return np.asarray(np.sqrt(np.maximum(squares, 0) / np.maximum(count, 1)))


def find_supported_statistics(moments: Array) -> Array:
    """Whether the data, with these summed `moments`, have enough answers for each statistic."""
    products, _, repeats, early, late = np.split(moments, _SUM_BOUNDARIES, axis=-1)
    count, *regressor_squares, _ = products[:, :: _COLUMN_COUNT + 1].T
    counts = [
        *(count * (squares > 1e-6) for squares in regressor_squares),
        *(count, count, repeats[:, 0]),
        *(window[:, 0] for window in (early, early, late, late)),
    ]
    return np.stack(counts, axis=-1).ravel() >= _MIN_ANSWER_COUNT
