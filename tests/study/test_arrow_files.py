"""Arrow receives no Python file object, since releasing one can hang the process at exit."""

import ast
import io
import re

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import altruism
from altruism.digests import PACKAGE
from altruism.store.tables import read_parquet, write_parquet
from support.study import ROOT

# In some versions of pandas, these functions pass Arrow a Python file object even for a path.
PANDAS_ARROW_CALL = re.compile(
    r"\b(pd|pandas)\.read_(parquet|feather|orc)\b|\.to_(parquet|feather|orc)\b|engine=.pyarrow"
)
ARROW_FUNCTIONS = ("read_table", "read_schema", "write_table", "ParquetFile", "ParquetWriter")


@pytest.fixture
def arrow_arguments(monkeypatch):
    """The positional arguments of each call of a Parquet reader or writer."""
    recorded = []

    def record_calls(function):
        def call_function(*arguments, **options):
            recorded.extend(arguments)
            return function(*arguments, **options)

        return call_function

    for name in ARROW_FUNCTIONS:
        monkeypatch.setattr(pq, name, record_calls(getattr(pq, name)))
    return recorded


def list_python_files(arguments):
    return [
        argument
        for argument in arguments
        if isinstance(argument, io.IOBase | pa.PythonFile)
        and (isinstance(argument, pa.PythonFile) or not isinstance(argument, pa.NativeFile))
    ]


def test_the_source_calls_no_arrow_function_of_pandas():
    paths = [*PACKAGE.rglob("*.py"), *(ROOT / "workflow").rglob("*.smk")]
    assert [path for path in paths if PANDAS_ARROW_CALL.search(path.read_text())] == []


def test_the_source_passes_no_opened_file_to_arrow():
    """A function that calls `pq` neither opens a file nor creates one in memory."""
    checked_count = 0
    for path in PACKAGE.rglob("*.py"):
        if "pyarrow" in (text := path.read_text()):
            for node in ast.walk(ast.parse(text)):
                if isinstance(node, ast.FunctionDef) and "pq." in (code := ast.unparse(node)):
                    checked_count += 1
                    assert not re.search(r"\bopen\(|BytesIO|PythonFile", code), (path, node.name)
    assert checked_count >= 5


def test_a_sweep_and_its_tables_pass_only_paths_and_native_buffers(arrow_arguments, tmp_path):
    options = {"agents": 10, "transient": 5, "window": 5, "max_steps": 10, "replicates": 2}
    altruism.run_sweep(**options)
    sweep = altruism.run_sweep(results=tmp_path / "results", **options)
    write_parquet(sweep.replicates, path := tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(read_parquet(path), sweep.replicates)
    assert len(arrow_arguments) > 10
    assert list_python_files(arrow_arguments) == []

    pd.read_parquet(io.BytesIO(path.read_bytes()))
    assert len(list_python_files(arrow_arguments)) == 1
