"""The manual's notebook runs in a real kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

NOTEBOOK = Path(__file__).parents[2] / "docs/notebook.ipynb"
QUICK_BARS = "import wayfolk.progress; wayfolk.progress.DELAY_S = 0"
CHECK = "assert len(scored) == 1000 and gains['By score'].iloc[300] > 0.45"


def test_the_notebook_shows_bars_a_report_a_scored_frame_and_a_chart(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "MPLCONFIGDIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    notebook = nbformat.read(NOTEBOOK, 4)
    notebook.cells = [new_code_cell(QUICK_BARS), *notebook.cells, new_code_cell(CHECK)]
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    pages = [one.get("text/html", "") for one in shown]
    assert any(page.startswith("<iframe") and "Strongest features" in page for page in pages)
    assert any("<th>reason_1</th>" in page for page in pages)
    assert "image/png" in shown[-1]
    printed = "".join(output.get("text", "") for output in outputs)
    assert "fit stack:" in printed + str(shown) and "Task run" not in printed
