import signal

import pytest
from hypothesis import settings

from support.study import Study

# A background job inherits an ignored SIGINT, and the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def study(tmp_path):
    """An empty working directory, run by this clone's Snakefile."""
    return Study(tmp_path)


@pytest.fixture
def clone(tmp_path):
    """A copy of the project that a test may edit, in an awkward path."""
    return Study.clone_project(tmp_path / "Ana's own study")
