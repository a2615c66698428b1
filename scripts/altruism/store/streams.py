"""The part of a cell key that stands for the random streams of other libraries.

NumPy, rustworkx and Python's `random` may change the values that a seed gives. So each stream is
sampled when a cell first needs it. A checksum that differs from the released one enters the key.
"""

import random
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
lazy import rustworkx

from altruism.arrays import Array
from altruism.simulation.model import Model
from altruism.store.inputs import compute_array_digest
from altruism.store.model_version import is_shipped_source

type Samples = list[np.typing.ArrayLike]


def _sample_selections(generator: np.random.Generator) -> Samples:
    """The sizes reach each algorithm that NumPy chooses among."""
    return [
        generator.random(8),
        _shuffle_range(generator, 50),
        *(generator.integers(limit, size=8) % 2**24 for limit in (9, 2**24, 2**63)),
        generator.choice(5, 8),
        generator.choice(3, 16, p=[0.2, 0.3, 0.5]),
        *(
            generator.choice(total, count, replace=False, shuffle=shuffle) % 2**24
            for total, count in ((20, 8), (20_000, 2000), (2**40, 8))
            for shuffle in (True, False)
        ),
        generator.binomial([[20], [5000]], [0.1, 0.5, 0.9]).ravel(),
    ]


def _shuffle_range(generator: np.random.Generator, length: int) -> Array:
    generator.shuffle(values := np.arange(length))
    return values


def _sample_betas(generator: np.random.Generator) -> Samples:
    return [generator.beta(a, b, 32) for a, b in ((0.3, 0.6), (0.5, 4), (1, 2), (8, 3), (1e-3, 1))]


def _sample_normals(generator: np.random.Generator) -> Samples:
    return [generator.standard_normal(20_000)]  # Enough to reach the ziggurat's tail.


def _sample_distributions(generator: np.random.Generator) -> Samples:
    """The other methods, any of which `update_population` may call."""
    calls = [
        ("exponential gumbel laplace logistic lognormal normal rayleigh uniform", ()),
        ("standard_cauchy standard_exponential", ()),
        ("gamma geometric logseries poisson", (0.2,)),
        ("chisquare pareto poisson power standard_gamma standard_t weibull zipf", (14,)),
        ("f noncentral_chisquare vonmises wald", (3, 4)),
        ("hypergeometric noncentral_f", (30, 40, 20)),
        ("triangular", (0, 1, 3)),
        ("negative_binomial", (5, 0.4)),
        ("multinomial", (20, [0.2, 0.3, 0.5])),
        ("dirichlet", ([0.05, 0.5, 2],)),
        ("multivariate_hypergeometric", ([5, 10, 15], 12)),
    ]
    return [generator.permutation(16), generator.permuted(np.arange(16))] + [
        getattr(generator, name)(*arguments, size=8).ravel()
        for names, arguments in calls
        for name in names.split()
    ]


def _sample_python_integers(generator: np.random.Generator) -> Samples:
    draw_integer = random.Random(2**62 + 1).randrange
    return [[draw_integer(limit) for limit in (3, 64, 1000, 10**7) for _ in range(16)]]


def _sample_barabasi_albert(generator: np.random.Generator) -> Samples:
    star = rustworkx.generators.directed_star_graph(4)
    graph = rustworkx.directed_barabasi_albert_graph(60, 3, seed=2**62 + 1, initial_graph=star)
    return [np.ravel(sorted(graph.edge_list()))]


# For each stream, its sampler and the checksum that all released cells have. Never edit one.
STREAMS: dict[str, tuple[Callable[[np.random.Generator], Samples], str]] = {
    "numpy.selection": (_sample_selections, "76e2a86bffa2f0f7"),
    "numpy.beta": (_sample_betas, "a087dbefb27ef852"),
    "numpy.normal": (_sample_normals, "bdb53b05406a9e4c"),
    "numpy.distributions": (_sample_distributions, "e236a4c3ab31191f"),
    "random.randrange": (_sample_python_integers, "16a88d70ecd61490"),
    "rustworkx.barabasi_albert": (_sample_barabasi_albert, "4c3d9b529bd2eb32"),
}


@cache
def compute_stream_checksum(name: str) -> str:
    samples = STREAMS[name][0](np.random.Generator(np.random.PCG64(0)))
    # In float32, so that the last bit of a machine's logarithm does not change the checksum.
    return compute_array_digest(np.concatenate(samples), "<f4")


def _iter_used_streams(model: Model) -> Iterator[str]:
    """The paper's model uses none. The kernel has its own generators, and NumPy only seeds them."""
    parameters = model.parameters
    has_own_code = not (model.rule.is_paper_rule and is_shipped_source())
    if (
        has_own_code
        or model.has_network
        or model.dispersed_rates
        or parameters.schedule
        or parameters.start_dataset
        or parameters.tracked_agent_count
    ):
        yield "numpy.selection"
    if model.dispersed_rates or model.rule.population_function:
        yield "numpy.beta"
    if model.rule.population_function:
        yield "numpy.distributions"
    if has_own_code:
        yield "numpy.normal"
    if parameters.network == "watts_strogatz":
        yield "random.randrange"
    if parameters.network == "barabasi_albert":
        yield "rustworkx.barabasi_albert"


def find_changed_streams(model: Model) -> dict[str, str]:
    """The checksum of each stream that `model` uses and that is not as it was released."""
    return {
        name: checksum
        for name in _iter_used_streams(model)
        if (checksum := compute_stream_checksum(name)) != STREAMS[name][1]
    }
