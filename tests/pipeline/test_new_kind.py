"""A kind of output is one folder and one line in the registry."""

import json
import os
import re
import shutil

import pandas as pd
import pytest

STUDY = """
data: {y: [1, 2, 6]}
parameters: {mu: {}}
model: {y: "normal(mu, 1)"}
outputs:
  largest: {kind: largest_value, column: y, times: len(y)}
"""


@pytest.fixture
def extended(root, tmp_path):
    """The environment for a copy of the source with the manual's example added, as the manual says."""
    copy = tmp_path / "source"
    for name in ("inference", "workflow"):
        shutil.copytree(root / name, copy / name)
    manual = (root / "docs" / "architecture.md").read_text(encoding="utf-8")
    files = re.findall(r"```text title=\"(inference/outputs/\S+)\"\n(.*?)```", manual, re.DOTALL)
    assert len(files) == 2
    for name, text in files:
        (copy / name).parent.mkdir(exist_ok=True)
        (copy / name).write_text(text)
    registry = copy / "inference" / "outputs" / "registry.py"
    registry.write_text(registry.read_text().replace("KINDS = (", 'KINDS = (\n    "largest_value",'))
    (tmp_path / "study.yaml").write_text(STUDY)
    return {**os.environ, "PYTHONPATH": str(copy)}


def test_a_new_kind_is_validated_run_and_reported(command, extended, tmp_path):
    assert "largest_value" in json.dumps(json.loads(command("schema", env=extended).stdout))
    refused = command("check", "study.yaml", "--set", "outputs.largest.time=2", status=2, env=extended)
    assert "`times`" in refused.stderr

    command("run", "study.yaml", "--cores", "1", env=extended)
    results = tmp_path / "results" / "study"
    (row,) = pd.read_csv(results / "summary.csv").itertuples()
    assert (row.kind, row.quantity, row.of, row.value, row.status) == (
        "largest_value",
        "largest",
        "y",
        18,
        "ok",
    )
    assert "The largest value of y, times 3." in (results / "report.html").read_text(encoding="utf-8")

    # Its wording belongs to the report, so adding that rewrites the page and computes nothing.
    (tmp_path / "source" / "inference" / "outputs" / "largest_value" / "wording.py").write_text(
        "from inference.report.outputs import Wording\n"
        "WORDING = Wording(lambda output, lines: [f'It peaks at {lines[0].value(\"largest\"):g}.'])\n"
    )
    stored = {path: path.stat().st_mtime_ns for path in (results / ".store" / "tasks").rglob("*")}
    command("run", "study.yaml", "--cores", "1", env=extended)
    assert "It peaks at 18." in (results / "report.html").read_text(encoding="utf-8")
    assert stored and stored == {path: path.stat().st_mtime_ns for path in stored}
