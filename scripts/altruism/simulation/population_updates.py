"""Call a rule's `update_population` between phases, and check its result. Not from the paper."""

import os
import reprlib
import site
import sys
import threading
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.simulation.agents import enforce_types
from altruism.simulation.compiler.program import MAX_EXTRA_STATE, RuleProgram
from altruism.simulation.kernel.population import AgentFields
from altruism.simulation.model import Model
from altruism.simulation.networks import Adjacency, build_checked_adjacency, list_groups

# A share from +0.0 to 1 has at most these bits. A NaN or a negative number has more.
_BITS_OF_ONE = np.float64(1).view(np.uint64)
# Each replicate's first call is made twice and compared, and then one call in this many.
_REPEAT_INTERVAL = 32
_thread_state = threading.local()


class Population:
    """The argument of `update_population`: one replicate, as arrays by agent index."""

    __slots__ = (
        "aspirations",
        "donations",
        "edges",
        "groups",
        "habituations",
        "learning_rates",
        "state",
        "types",
    )
    edges: Array | None
    groups: Array
    state: dict[str, Array]


class PopulationUpdater:
    """Applies `update_population` to a batch, in which each replicate has its own generator."""

    def __init__(
        self, model: Model, replicates: range, generators: Iterable[np.random.Generator]
    ) -> None:
        rule = model.rule
        assert rule.population_function
        self._model, self._replicates, self._generators = model, replicates, list(generators)
        self._function, _, is_suspect = rule.population_function
        self._repeat_interval = 1 if is_suspect else _REPEAT_INTERVAL
        self._type_names = np.array([*rule.agent_types], object)
        self._groups = list_groups(model.parameters)
        self._groups.flags.writeable = False
        self._share_fields = ("aspiration", "donation", *model.own_rates)
        self._has_types = rule.can_update("types")
        self._has_edges = model.can_rewire
        # The attribute of `Population` for each field that is not in its `state`.
        self._attributes = {name: f"{name}s" for name in self._share_fields}
        self._attributes |= {"type": "types"} if self._has_types else {}
        self._row = 0  # the replicate that an error is about
        _install_file_guard()

    def update_replicates(
        self,
        program: RuleProgram,
        step: int,
        agents: AgentFields,
        graphs: list[Adjacency],
        rows: Iterable[int],
    ) -> None:
        """Change the given `rows` of `agents`, and replace those of `graphs` that are rewired."""
        parameters = program.specialization.parameters.model_copy(update={"step": step})
        call_number = step // parameters.population_update_interval
        names = (*self._attributes, *self._model.rule.state_fields)
        _thread_state.is_updating = True
        try:
            for row in rows:
                self._row, fields = row, {name: agents[name][row] for name in names}
                is_repeated = (
                    call_number == 1
                    or (call_number + self._replicates[row]) % self._repeat_interval == 0
                )
                edges = graphs[row].list_edges() if self._has_edges else None
                call = self._call_twice if is_repeated else self._call_function
                new_edges = call(fields, edges, self._generators[row], parameters)
                if edges is not None and not np.array_equal(new_edges, edges):
                    graphs[row] = build_checked_adjacency(new_edges, parameters.agents)
            enforce_types(agents, program)
            self._check_ranges(agents)
        except (Exception, SystemExit) as error:
            _thread_state.is_updating = False
            replicate, importer = self._replicates[self._row], self._model.rule.importer
            raise AltruismError(
                f"update_population failed after step {step} of replicate {replicate}.\n"
                f"{importer.describe_exception(error)}\n{program.specialization.describe_cell()}"
            ) from None
        finally:
            _thread_state.is_updating = False

    def _call_twice(
        self,
        fields: AgentFields,
        edges: Array | None,
        generator: np.random.Generator,
        parameters: Parameters,
    ) -> Any:
        """As `_call_function`, but a result that the arguments do not determine is an error."""
        copies = {name: values.copy() for name, values in fields.items()}
        seed = generator.bit_generator.state
        first_edges = np.array(self._call_function(copies, edges, generator, parameters))
        generator.bit_generator.state = seed
        second_edges = self._call_function(fields, edges, generator, parameters)
        changed = [name for name in fields if copies[name].tobytes() != fields[name].tobytes()]
        if first_edges.tobytes() != np.array(second_edges).tobytes():
            changed.append("edges")
        if changed:
            raise ValueError(
                f"{self._format_attribute(changed[0])} differs between two calls with the same "
                "population and seed. Take all random numbers from `rng`, and keep values between "
                "calls only in `population.state`."
            )
        return second_edges

    def _call_function(
        self,
        fields: AgentFields,
        edges: Array | None,
        generator: np.random.Generator,
        parameters: Parameters,
    ) -> Any:
        """Update the arrays of `fields`. Return the function's edges, which are not yet checked."""
        state_fields = self._model.rule.state_fields
        arrays = fields | {"type": self._type_names[fields["type"]]} if self._has_types else fields
        population = Population()
        for name, attribute in self._attributes.items():
            setattr(population, attribute, arrays[name])
        population.state = {name: arrays[name] for name in state_fields}
        population.edges = None if edges is None else edges.copy()
        population.groups = self._groups

        result = self._function(population, generator, parameters)
        if result is not None and result is not population:
            raise ValueError("The function returns a value. Assign to `population` instead.")
        if population.state.keys() != state_fields.keys():
            raise ValueError(
                f"population.state has the keys {[*population.state]}, but AGENT_STATE declares "
                f"{[*state_fields]}."
            )
        if population.groups is not self._groups:
            raise ValueError("population.groups is read-only. Keep your own in AGENT_STATE.")
        if edges is None and population.edges is not None:
            raise ValueError("population.edges is set, but network is well_mixed. Set `network`.")

        results = {name: getattr(population, key) for name, key in self._attributes.items()}
        results |= population.state
        # All are converted first, since one result may be the array that another overwrites.
        assigned = {
            name: self._convert_result(name, values, fields[name])
            for name, values in results.items()
            if values is not fields[name]
        }
        for name, values in assigned.items():
            fields[name][:] = values
        return population.edges

    def _convert_result(self, name: str, result: object, old_values: Array) -> Array:
        """A new array with the values that the function has given to the field `name`."""
        values = np.array(result, object if name == "type" else np.float64)
        if values.shape not in ((), old_values.shape):
            raise ValueError(
                f"{self._format_attribute(name)} has the shape {values.shape}, but should have one "
                f"value for each of the {len(old_values)} agents."
            )
        if name != "type":
            return values
        indices = {type_name: index for index, type_name in enumerate(self._type_names)}
        try:
            return np.fromiter(map(indices.__getitem__, values.flat), np.uint8)
        except KeyError as error:
            raise ValueError(
                f"population.types has {reprlib.repr(error.args[0])}, but the types are "
                f"{', '.join(indices)}."
            ) from None

    def _check_ranges(self, agents: Mapping[str, Array]) -> None:
        for name in self._share_fields:
            if agents[name].view(np.uint64).max() > _BITS_OF_ONE:
                agents[name][...] += 0.0  # This clears the sign of -0.0, where a type is stored.
                self._check_range(name, agents[name], 0, 1)
        for name in self._model.rule.state_fields:
            self._check_range(name, agents[name], -MAX_EXTRA_STATE, MAX_EXTRA_STATE)

    def _check_range(self, name: str, values: Array, minimum: float, maximum: float) -> None:
        if not minimum <= values.min() <= values.max() <= maximum:
            self._row, agent = np.argwhere(~((values >= minimum) & (values <= maximum)))[0].tolist()
            raise ValueError(
                f"{self._format_attribute(name)}[{agent}] is {values[self._row, agent]}, which is "
                f"outside {minimum:g} to {maximum:g}."
            )

    def _format_attribute(self, name: str) -> str:
        if name in self._model.rule.state_fields:
            return f'population.state["{name}"]'
        return f"population.{self._attributes.get(name, name)}"


@cache
def _install_file_guard() -> None:
    """Make it an error to read a data file during a call, since its content is in no cell key."""
    libraries = (sys.prefix, sys.base_prefix, site.getusersitepackages(), "/proc/", "/sys/")

    def check_opened_file(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and getattr(_thread_state, "is_updating", False):
            path, _, flags = arguments
            name = str(path)
            is_code = name.startswith(libraries) or name.endswith((".py", ".pyc"))
            if not (is_code or flags & os.O_WRONLY or isinstance(path, int)):
                raise ValueError(
                    f"The function reads {name}. Read it at the top level of the rule file, so "
                    "that a change of its content gives new cells."
                )

    sys.addaudithook(check_opened_file)
