import numpy as np
import pandas as pd
import pytest

import inference
from inference.answers import Answers
from inference.records import Draws, Result
from inference.store import Task


def estimates(answers):
    return [row["value"] for row in answers.rows if row["quantity"] == "estimate"]


def test_compute_takes_new_numbers_for_one_call(bench):
    study = inference.load(bench.study)
    assert estimates(study.compute("fit", data={"x": np.array([2.0, 3, 5])})) == pytest.approx([7 / 3])
    assert estimates(study.compute("fit", set={"data.shift": 1})) == pytest.approx([1 / 3])
    assert estimates(study.compute("fit")) == pytest.approx([4 / 3])
    with pytest.raises(inference.InvalidStudy, match="sigma"):
        study.compute("fit", data={"sigma": -1})
    with pytest.raises(inference.InvalidStudy, match="Did you mean `fit`"):
        study.compute("fitt")


def test_a_data_frame_is_a_table_and_a_result_shows_as_one(bench):
    frame = pd.DataFrame({"x": [1.0, 3, 10], "group": ["<b>", "<b>", "c"]})
    study = bench.study | {
        "data": {"t": frame},
        "model": {"x": "normal(mu, 1)"},
        "sweep": {"each": "t.group"},
    }
    answers = inference.load(study).compute("fit")
    table = answers.summary.query("quantity == 'estimate'")
    assert dict(zip(table["t.group"], table["value"], strict=True)) == pytest.approx({"<b>": 2, "c": 10})
    assert "&lt;b&gt;" in answers._repr_html_()
    assert all(figure.axes for figure in answers.figures(point={"t.group": "<b>"}).values())
    with pytest.raises(LookupError, match="2 results match"):
        answers.figures()


def test_run_gives_the_numbers_of_compute(bench):
    outputs = {"zero": {"kind": "test", "h0": {"mu": 0}}, "family": {"kind": "adjust", "tests": ["zero"]}}
    bench.write(outputs=outputs, sweep={"data.shift": [0, 1]})
    assert "would run" in repr(inference.run("study.yaml", dry_run=True))
    answers = inference.run("study.yaml", report=False, cores=1, set={"seed": 2})
    study = inference.load("study.yaml", set={"seed": 2})
    assert answers.rows == study.compute("zero").rows + study.compute("family").rows
    assert list(answers.summary.columns) == list(bench.rows()[0])
    assert answers.folder == bench.results


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_draws_open_in_arviz_with_named_dimensions():
    values = np.arange(24.0).reshape(2, 4, 3)
    draws = Draws(
        {"a": values, "draw": values[..., 0]},
        {"diverging": values[..., 0] > 20},
        {"a": ("county", ["Aitkin", "Åre", "007"])},
    )
    answers = Answers([Task("belief", "posterior", {}, "")], lambda t: (), lambda t: Result((), draws=draws))
    opened = answers.to_arviz()
    np.testing.assert_array_equal(opened.posterior["a"].sel(county="Åre"), values[..., 1])
    assert opened.posterior["draw_"].dims == ("chain", "draw")
    assert opened.sample_stats["diverging"].dtype == bool
    assert opened.sample_stats["diverging"].sum() == 1
