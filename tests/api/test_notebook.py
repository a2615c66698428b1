"""The example notebook, as `altruism init` writes it."""

import nbformat
from nbclient import NotebookClient

from altruism.cli import write_study_directory


def test_the_notebook_runs_and_shows_progress_and_each_figure_once(tmp_path):
    write_study_directory(tmp_path)
    paths_before = set(tmp_path.rglob("*"))
    notebook = nbformat.read(tmp_path / "studies" / "example.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit it without outputs"

    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path / "studies")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    (widgets,) = notebook.metadata.widgets.values()
    for widget in widgets["state"].values():  # The sliders' figure, or its error, is kept here.
        outputs += widget["state"].get("outputs", ())
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 6
    assert any("180/180" in output.get("text", "") for output in outputs)
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    assert set(tmp_path.rglob("*")) == paths_before
