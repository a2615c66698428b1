"""Simulated copies of the data's sessions, with their sizes, starts and missing answers."""

from dataclasses import replace

import numpy as np
from pydantic import ValidationError

from altruism.arrays import Array
from altruism.config.validation import ConfigError, format_errors
from altruism.lab.courses import Course
from altruism.parameters import Parameters
from altruism.simulation.kernel.game_log import DICTATOR
from altruism.simulation.responses import round_to_tokens
from altruism.simulation.seeds import CellSeed
from altruism.simulation.sessions import record_sessions
from altruism.store.cells import Cell

_DONOR_SHARE = 0.1  # of the known answers: the nearest, one of which replaces a missing answer
_MATCHING_STEP_COUNT = 3
_MAX_ASPIRATION = 0.999  # Equation 1 would hold an aspiration of 1 for ever.


class CourseSimulator:
    """`settings` are parameter values that replace those of each cell."""

    def __init__(
        self, courses: list[Course], settings: dict[str, int], *, starts_from_data: bool
    ) -> None:
        self._courses, self._settings = courses, settings
        self._masks = [_build_masks(course) for course in courses]
        pairs = [np.stack([c.expected[:, 0], c.gave[:, 0]], -1).reshape(-1, 2) for c in courses]
        self._starts = StartSampler(np.concatenate(pairs)) if starts_from_data else None
        self._start_boundaries = np.cumsum([len(rows) for rows in pairs])[:-1]

    def simulate_courses(self, cell: Cell, copies: range) -> list[Course]:
        """For each size, the sessions of the first copy, then those of the second, and so on."""
        parameters = [self._build_parameters(cell, course) for course in self._courses]
        starts: list[Array | None] = [None] * len(parameters)
        if self._starts:
            (rng,) = CellSeed(parameters[0], cell.seed).create_generators(copies[:1], 0, 0)
            states = self._starts.draw_states(parameters[0], len(copies), rng)
            starts = [*np.split(states, self._start_boundaries, axis=-1)]
        courses = []
        for values, start, masks in zip(parameters, starts, self._masks, strict=True):
            count, round_count, size = masks.shape[1:]
            names = "aspiration", "donation"
            log = record_sessions(
                replace(cell.model, parameters=values),
                CellSeed(values, cell.seed),
                range(copies.start * count, copies.stop * count),
                {} if start is None else dict(zip(names, start.reshape(2, -1, size), strict=True)),
            )
            shape = len(copies), count, values.rounds, size
            gave, received, expected, role = (
                array.reshape(shape)[:, :, :round_count]
                for array in (log.gave, log.received, log.expected, log.role)
            )
            amount_mask, dictator_mask, recipient_mask = masks
            expected += np.where(role == DICTATOR, dictator_mask, recipient_mask)
            amounts = gave + amount_mask, received + amount_mask, expected
            courses.append(Course(*(array.reshape(-1, round_count, size) for array in amounts)))
        return courses

    def _build_parameters(self, cell: Cell, course: Course) -> Parameters:
        parameter_class, size = type(cell.parameters), course.gave.shape[2]
        values = cell.non_default_values | self._settings | {"agents": size}
        if cell.inputs.edge_list and size != cell.parameters.agents:
            problems = [f"edge_list_path has {cell.parameters.agents} nodes"]
        else:
            try:
                return parameter_class.model_validate(values)
            except ValidationError as error:
                problems = list(format_errors(parameter_class, error, ()))
        raise ConfigError(f"A session has {size} subjects: {problem}" for problem in problems)


def _build_masks(course: Course) -> Array:
    """NaN where the data lack an amount, a dictator's expectation and a recipient's; or else 0.

    A simulated subject may have the other role. Her expectation is then missing if that of most
    subjects with that role is, since an experiment may ask only the recipients.
    """
    has_gift, is_recipient, has_expectation = (~np.isnan(amounts) for amounts in course)
    masks = [has_gift | is_recipient]
    for has_role, has_other_role in ((has_gift, is_recipient), (is_recipient, has_gift)):
        answer_count = (has_role & has_expectation).sum(axis=2, keepdims=True)
        is_asked = 2 * answer_count > has_role.sum(axis=2, keepdims=True)
        masks.append(np.where(has_other_role, is_asked, has_expectation))
    return np.where(masks, 0, np.nan)


class StartSampler:
    """Initial states, from each subject's expectation and gift in her session's first round."""

    def __init__(self, answers: Array) -> None:
        """`answers` is (subjects, 2). A recipient of that round has no gift."""
        self._is_known = ~np.isnan(answers).all(axis=0)
        self._answers = answers[:, self._is_known]
        is_missing = np.isnan(self._answers)
        is_complete = ~is_missing.any(axis=1)
        # For each subject and answer, the range of `donors` that she draws from if hers is missing.
        self._donors = []
        for own, other in zip(self._answers.T, self._answers.T[::-1], strict=True):
            is_donor = is_complete if is_complete.any() else ~np.isnan(own)
            order = np.argsort(other[is_donor], stable=True)
            keys, donors = other[is_donor][order], own[is_donor][order]
            low, high = keys.searchsorted(other), keys.searchsorted(other, "right")
            margin = np.maximum(_DONOR_SHARE * len(keys) - (high - low), 1e-9) / 2
            is_matched = ~np.isnan(other) & is_complete.any()
            low = np.where(is_matched, np.maximum(low - margin, 0), 0)
            high = np.where(is_matched, np.minimum(high + margin, len(keys)), len(keys))
            self._donors.append((donors, low, high))

    def draw_states(self, parameters: Parameters, count: int, rng: np.random.Generator) -> Array:
        """Aspirations and donations, as (2, count, subjects). NaN leaves one to the rule.

        An answer is a state plus response noise and rounding. A state is drawn from its normal
        posterior given the answers, so that the simulation does not add that noise a second time.
        """
        shape = count, len(self._answers)
        states = np.full((2, *shape), np.nan)
        if not self._is_known.any():
            return states
        columns = []
        for own, (donors, low, high) in zip(self._answers.T, self._donors, strict=True):
            indices = np.minimum(rng.uniform(low, high, shape).astype(int), len(donors) - 1)
            columns.append(np.where(np.isnan(own), donors[indices], own).ravel())
        answers = np.array(columns)
        mean = answers.mean(axis=1, keepdims=True)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(answers)))
        error_variance = parameters.response_noise**2
        if parameters.token_count:
            error_variance += 1 / (12 * parameters.token_count**2)
        reliabilities = np.maximum(1 - error_variance / np.maximum(variances, 1e-12), 0)[:, None]
        components = reliabilities * (axes.T @ (answers - mean))
        components += np.sqrt(reliabilities * error_variance) * rng.standard_normal(answers.shape)
        matched = _match_answers(mean + axes @ components, answers, parameters, rng)
        states[self._is_known] = matched.reshape(-1, *shape)
        states[0] = np.minimum(states[0], _MAX_ASPIRATION)
        return states


def _match_answers(
    states: Array, answers: Array, parameters: Parameters, rng: np.random.Generator
) -> Array:
    """Shift and scale each row of `states`, until its reports have the moments of `answers`.

    The normal posterior ignores that answers are clipped to 0 and 1, and so has too little spread.
    """
    errors = parameters.response_noise * rng.standard_normal(states.shape)
    mean, spread = answers.mean(axis=1, keepdims=True), answers.std(axis=1, keepdims=True)
    for _ in range(_MATCHING_STEP_COUNT):
        reports = round_to_tokens((states.clip(0, 1) + errors).clip(0, 1), parameters.token_count)
        centre = states.mean(axis=1, keepdims=True)
        scale = spread / np.maximum(reports.std(axis=1, keepdims=True), spread / 2 + 1e-9)
        states = centre + scale * (states - centre) + mean - reports.mean(axis=1, keepdims=True)
    return states.clip(0, 1)
