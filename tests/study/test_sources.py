"""`extends`, changes, `python`, and the frozen form of a study."""

import json
import math
import subprocess
import sys

import numpy as np

from inference.outputs.load import load_points, load_study
from inference.study.source import Source

BASE = """
    title: Base
    data:
      runs: {file: runs.csv}
      sigma: 1
    parameters:
      mu: {min: 0, max: 10}
    model:
      y: normal(mu, sigma)
    priors:
      mu: flat
    outputs:
      fit: {kind: estimate}
      range: {kind: interval, level: 0.9}
    """


def test_extends_merges_removes_and_keeps_paths_with_their_file(write):
    write(BASE + "sweep: {data.runs.file: [runs.csv, more.csv]}", "shared/base.yaml")
    write("y\n1\n2\n", "shared/runs.csv")
    write("y\n5\n", "shared/more.csv")
    write("y\n99\n", "mine/runs.csv")
    path = write(
        """
        extends: ../shared/base.yaml
        parameters: {mu: {max: remove}}
        hypotheses: {bare: {priors: {mu: remove}}}
        outputs: {fit: remove, range: {side: upper}}
        """,
        "mine/study.yaml",
    )
    study = load_study(path)
    assert (study.parameters["mu"].min, study.parameters["mu"].max) == (0, math.inf)
    assert [(options.level, options.side) for options in study.outputs.values()] == [([0.9], "upper")]
    assert study.hypotheses["bare"].priors == {"mu": "remove"}
    assert [at.data.values["runs.y"].tolist() for _, at, _ in load_points(path)] == [[1, 2], [5]]


def test_problems_name_the_file_in_which_the_key_is_written(write, refusal):
    write(BASE.replace("sigma)", "sigm)"), "base.yaml")
    write("y\n1\n", "runs.csv")
    problems = refusal(write("extends: base.yaml\noutputs: {fti: remove}")).problems
    assert {(p.file.rpartition("/")[2], p.line) for p in problems} == {("study.yaml", 2), ("base.yaml", 8)}


def test_a_cycle_and_an_absent_base(write, refusal):
    write("extends: study.yaml", "other.yaml")
    assert "study.yaml -> other.yaml -> study.yaml" in str(refusal(write("extends: other.yaml")))
    assert "`other.yaml`" in str(refusal(write("extends: otehr.yaml")))


def test_changes_reach_dotted_keys_and_elements_and_leave_the_study_alone(base):
    base["data"] = {"runs": {"table": {"y": [1, 2]}}, "sigma": [1, 1]}
    base["model"] = {"runs.y": "normal(mu, sigma)"}
    study = load_study(base)
    changed = study.with_changes(
        {"model.runs.y": "poisson(mu)", "data.sigma[1]": 3, "parameters.mu.max": "remove"}
    )
    assert changed.model == {"runs.y": "poisson(mu)"} and changed.parameters["mu"].max == math.inf
    assert changed.data.values["sigma"].tolist() == [1, 3]
    assert study.source.raw == base


def test_a_file_named_in_a_change_may_be_in_the_working_folder(write, tmp_path, monkeypatch, refusal):
    path = write(BASE, "study/base.yaml")
    write("y\n7\n", "new.csv")
    monkeypatch.chdir(tmp_path)
    assert load_study(path, {"data.runs.file": "new.csv"}).data.values["runs.y"].tolist() == [7]
    write("y\n8\n", "study/new.csv")
    assert "both" in str(refusal(path, {"data.runs.file": "new.csv"}))


def test_the_frozen_form_gives_the_same_study(base):
    base["data"] |= {"y": np.array([1.0, 2.0]), "top": np.array([1, np.inf]), "site": np.array(["a", "b"])}
    base["parameters"]["mu"]["max"] = math.inf
    study = load_study(base)
    again = load_study(Source.from_json(json.loads(json.dumps(study.source.to_json(), allow_nan=False))))
    assert (again.parameters, again.outputs) == (study.parameters, study.outputs)
    np.testing.assert_equal(again.data.values, study.data.values)


def test_python_runs_only_under_trust(base, write, refusal, tmp_path):
    mark = tmp_path / "ran"
    code = f"from math import gamma\nopen({str(mark)!r}, 'w').close()\ndef twice(x):\n    return 2 * x\n"
    base |= {"python": str(write(code, "extra.py")), "model": {"y": "normal(twice(mu), sigma)"}}
    (problem,) = refusal(base).problems
    assert "--trust" in problem.remedy and not mark.exists()
    study = load_study(base, {"data.sigma": "twice(2)"}, trust=True)
    assert list(study.functions) == ["twice"] and study.data.values["sigma"] == 4
    write(code.replace("2 *", "3 *"), "extra.py")
    assert load_study(base, trust=True).python_digest != study.python_digest


def test_errors_in_python_are_placed(base, write, refusal):
    base["python"] = str(write("x = 1\ny = x / 0\n", "extra.py"))
    assert refusal(base, trust=True).problems[0].line == 2
    write("def broken(x):\n    return x.nothing\n", "extra.py")
    assert "`broken`" in str(refusal(base, {"data.sigma": "broken(1)"}, trust=True))


def test_loading_imports_nothing_heavy(base):
    code = (
        f"import sys; from inference.outputs.load import load_points; load_points({base});"
        "print({'jax', 'pandas', 'scipy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_frozen_form_of_a_data_frame_keeps_every_digit(base):
    import pandas as pd

    y = [0.1 + 0.2, math.nan, math.inf, 1e-300, 1.234]
    frame = pd.DataFrame({"y": y, "site": ["007", "a", "b", None, "NA"]})
    base["data"] = {"runs": {"table": frame, "missing": "drop"}, "sigma": "1 + (site == '007')"}
    frozen = json.dumps(load_study(base).source.to_json(), allow_nan=False)
    values = load_study(Source.from_json(json.loads(frozen))).data.values
    assert values["runs.y"].tolist() == [0.1 + 0.2, math.inf, 1.234]
    assert values["runs.site"].tolist() == ["007", "b", "NA"]
