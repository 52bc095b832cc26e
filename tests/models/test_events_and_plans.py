"""Studies that are easy to refuse or to ignore wrongly: no events, cuts, definitions and planned data."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from inference.errors import InvalidStudy

SEARCH = {
    "parameters": {"s": {"min": 0}},
    "priors": {"s": "flat"},
    "model": {"m": "extended(s, truncated(normal(5, 1), 0, 10), 0.3, uniform(0, 10))"},
}
NO_EVENTS = [{"m": []}, {"events": {"table": {"m": [1, 2], "eta": [3, 3]}, "where": "m < 10 and eta < 1"}}]


@pytest.mark.parametrize("data", NO_EVENTS)
def test_a_search_with_no_events_is_fitted(analyse, data):
    fit = analyse(SEARCH, data, kind="estimate")
    assert fit("estimate", "s") == 0
    assert fit("log_likelihood") == pytest.approx(-0.3)


@pytest.mark.parametrize("name", ["m.csv", "both.csv", "both.npz", "both.parquet"])
def test_a_file_of_events_may_hold_only_its_header(analyse, tmp_path, name):
    frame, path = pd.DataFrame({"m": [], "eta": []}), tmp_path / name
    if name.endswith("csv"):
        frame[["m"] if name == "m.csv" else ["m", "eta"]].to_csv(path, index=False)
    elif name.endswith("npz"):
        np.savez(path, **frame)
    else:
        pytest.importorskip("pyarrow")
        frame.to_parquet(path)
    data = {"events": {"file": str(path), "where": "m < 10"}}
    assert analyse(SEARCH, data, kind="estimate")("log_likelihood") == pytest.approx(-0.3)
    with pytest.raises(InvalidStudy, match="no rows of data"):
        analyse({**SEARCH, "model": {"m": "normal(s, 1)"}}, data, kind="estimate")


def test_a_search_with_no_events_gives_its_limit(analyse):
    limit = analyse(SEARCH, {"m": []}, kind="interval", method="cls", level=0.9)
    assert limit("upper") == pytest.approx(np.log(10), abs=0.12)
    assert analyse(SEARCH, {"m": []}, kind="posterior")("mean") == pytest.approx(1, abs=1e-3)


def test_only_events_may_be_none(analyse):
    study = {**SEARCH, "model": {**SEARCH["model"], "y": "normal(s, 1)"}}
    with pytest.raises(InvalidStudy, match="`y` holds no values"):
        analyse(study, {"m": [4], "y": []}, kind="estimate")


@pytest.mark.parametrize(
    ("where", "high", "status"),
    [
        ("m > 0 and m < 10 and eta < 1", 10, "ok"),
        ('kind == "a" and m < 10 + eta', 10, "ok"),
        ("m < 10 and eta < 1", "inf", "failed"),
    ],
)
def test_a_window_beside_another_cut(analyse, where, high, status):
    table = {"m": [1, 2, 3, 9, 5, 12], "eta": [0, 0, 0, 0, 2, 0], "kind": list("aaaaba")}
    study = {
        "parameters": {"n": {"min": 0}, "k": {"min": 0}},
        "model": {"m": f"extended(n, truncated(exponential(scale=k), 0, {high}))"},
    }
    row = analyse(study, {"events": {"table": table, "where": where}}, kind="estimate").row("estimate", "n")
    assert row.status == status
    assert row.value == (pytest.approx(4, abs=1e-3) if status == "ok" else None)


def test_a_density_reads_its_variable_through_definitions(analyse):
    x = stats.gumbel_r.rvs(11, 2, size=30, random_state=1)
    study = {
        "parameters": {"mu": None, "s": {"min": 0}},
        "define": {"z": "(x - mu) / s", "shape": "exp(-z - exp(-z))"},
        "model": {"x": "density(shape, -inf, inf)"},
    }
    fit = analyse(study, {"x": x}, kind="estimate")
    assert [fit("estimate", "mu"), fit("estimate", "s")] == pytest.approx(stats.gumbel_r.fit(x), rel=1e-4)


def test_toys_are_refused_where_there_is_nothing_to_count(analyse):
    with pytest.raises(InvalidStudy, match="`toys` has no effect without `statistics`"):
        analyse(SEARCH, {"m": [4]}, kind="predictive", toys=100)


def test_an_output_that_planned_data_leave_without_rows_says_so(command, tmp_path):
    (tmp_path / "plan.yaml").write_text(
        "data: {n: planned}\nparameters: {s: {min: 0}}\nmodel: {n: poisson(s + 1)}\n"
        "outputs: {fit: {kind: estimate}}\n"
    )
    for arguments in (["check"], ["run", "--no-report"]):
        assert "`fit` gives no rows, since `n` is planned" in command(*arguments, "plan.yaml").stdout
