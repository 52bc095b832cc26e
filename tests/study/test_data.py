import hashlib

import numpy as np
import pytest
from pytest import approx

from inference.formula.tree import unparse
from inference.outputs.load import load_study

RUNS = """
    Site,X,y,Redshift (CMB),note,run
    Oslo,1,2.5,0.1,,007
    Bern,2,,0.2,late,7
    Oslo,3,4.5,0.3,,007
    NA,4,5.5,0.4,,4a
    """


@pytest.fixture
def runs(base, write):
    def runs(keys=None, **changes):
        table = {"file": str(write(RUNS, "runs.csv")), "missing": "drop", **(keys or {})}
        return {**base, "data": {"runs": table, "sigma": 1, **changes.pop("data", {})}, **changes}

    return runs


def values(study):
    return {name: array.tolist() for name, array in load_study(study).data.values.items()}


def test_inline_forms_in_any_order(base):
    base["data"] |= {"c": "2 * b", "b": ["sigma", "1/4", 3], "m": [[1, 0], [0, "inf"]], "g": ["a", "b"]}
    base["data"] |= {"flags": [True, False], "ids": ["007", "010"], "big": 10**20}
    found = values(base)
    assert found["c"] == [2, 0.5, 6] and found["m"] == [[1, 0], [0, np.inf]] and found["big"] == 1e20
    assert (found["g"], found["ids"], found["flags"]) == (["a", "b"], ["007", "010"], [1, 0])


def test_labels_that_look_like_formulas_stay_labels_where_used_as_such(base):
    base["data"]["age"] = ["1-10", "11-20", "1-10"]
    base["model"]["y"] = 'normal(mu * (age == "1-10"), 1)'
    assert values(base)["age"] == ["1-10", "11-20", "1-10"]


def test_only_columns_in_use_are_read_and_counted(runs):
    study = runs(model={"y": "normal(mu * x, 1)"})
    data = load_study(study).data
    assert values(study) == {"sigma": 1, "runs.X": [1, 3, 4], "runs.y": [2.5, 4.5, 5.5]}
    assert data.aliases == {"x": "runs.X", "y": "runs.y"}
    (record,) = data.files
    assert (record.rows, record.kept, record.dropped) == (4, 3, {"`y` is missing": 1})
    with open(record.path, "rb") as file:  # noqa: PTH123
        assert record.sha256 == hashlib.sha256(file.read()).hexdigest()
    assert data.place("y", 1).endswith("runs.csv, line 4")


def test_a_missing_value_is_an_error_unless_its_row_is_cut(runs, refusal):
    (problem,) = refusal(runs({"missing": "error"})).problems
    assert problem.line == 3 and problem.file.endswith("runs.csv")
    assert values(runs({"missing": "error", "where": 'site != "Bern"'}))["runs.y"] == [2.5, 4.5, 5.5]


def test_where_reads_renamed_columns_constants_and_derived_data(runs):
    keys = {"columns": {"z": "redshift (cmb)"}, "where": "twice > cut"}
    study = runs(keys, data={"twice": "2 * z", "cut": 0.5})
    assert values(study)["twice"] == [0.6, 0.8]
    assert unparse(load_study(study).data.filters["runs"]) == "2 * runs.z > cut"


def test_a_where_that_is_not_a_condition(runs, refusal):
    assert "true or false" in str(refusal(runs({"where": "x"})))


def test_the_variable_of_an_integral_is_not_a_column(runs):
    study = runs(define={"e": "mu * note"}, model={"y": "normal(integral(e, note, 0, 1), 1)"})
    assert len(values(study)["runs.y"]) == 3


@pytest.mark.parametrize(
    ("column", "labels"), [("site", ["Oslo", "Oslo", "NA"]), ("run", ["007", "007", "4a"])]
)
def test_an_index_column_gives_its_labels_as_written(runs, column, labels):
    study = runs(parameters={"mu": {"index": column}}, model={"y": f"normal(mu[{column}], 1)"})
    assert load_study(study).data.labels(column).tolist() == labels


def test_a_column_of_two_tables_must_be_named_in_full(runs, refusal):
    other = {"more": {"table": {"y": [1, 2]}}}
    assert "`runs.y` or `more.y`" in str(refusal(runs(data=other)))
    assert values(runs(data=other, model={"more.y": "normal(mu, 1)"}))["more.y"] == [1, 2]


def test_a_column_of_an_inline_table_may_be_a_formula(base, refusal):
    def study(y, **more):
        table = {"x": "linspace(0, 1, n)", "site": ["a", "b", "a"], "y": y}
        return {**base, "data": {"n": 3, "sigma": 1, "t": {"table": table, "where": "x > 0"}}, **more}

    assert values(study('4 * x^2 + (site == "a")'))["t.y"] == [1, 5]
    assert "`z`, which is no number or earlier column" in str(refusal(study("2 * z")))
    assert "of one length" in str(refusal(study("arange(4)")))
    assert "not a list of values" in str(refusal(study("n")))
    assert "limit" in str(refusal(study("arange(1e12)")))
    assert "blind" in str(refusal(study([1, 2, 3], blind={"observed": ["y"], "truth": {"mu": 1}})))


def test_a_misspelt_column_and_a_table_used_as_a_value(runs, refusal):
    assert "`Site`" in str(refusal(runs(model={"y": 'normal(mu * (stie == "Oslo"), 1)'})))
    assert "is a table" in str(refusal(runs(model={"runs": "normal(mu, 1)"})))


def test_a_matrix_follows_the_rows_of_a_table(runs, write, refusal):
    path = str(write("1 2 3 4\n5 6 7 8\n9 10 11 12\n13 14 15 16\n", "cov.txt"))
    found = values(runs({"where": "x < 4"}, data={"cov": {"matrix": path, "rows": "runs"}}))
    assert found["cov"] == [[1, 3], [9, 11]]
    small = str(write("1 0\n0 1\n", "small.txt"))
    assert "has 4 rows" in str(refusal(runs(data={"cov": {"matrix": small, "rows": "runs"}})))


def test_a_histogram_reports_what_it_leaves_out(base):
    base["data"] |= {"m": [-1, 0, 0.3, 0.39, 1, 2, 3], "y": {"histogram": "m", "bins": 10, "range": [0, 1]}}
    data = load_study(base).data
    assert data.values["y"].tolist() == [1, 0, 0, 2, 0, 0, 0, 0, 0, 1]
    assert data.values["y.centres"] == approx(np.arange(10) / 10 + 0.05)
    assert "1 below and 2 above" in data.notes[0]


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"bins": 3}, "`range`"),
        ({"bins": [0, 2, 1]}, "increase"),
        ({"bins": [0, 1], "range": [0, 1]}, "no effect"),
        ({"bins": 2, "range": [100, 160]}, "No value"),
    ],
)
def test_bad_bins(base, refusal, keys, says):
    base["data"]["n"] = {"histogram": "y", **keys}
    assert says in str(refusal(base))


def test_planned_data_have_a_length_but_no_values(base, refusal):
    base["data"] = {"n": 4, "y": {"planned": "n"}, "sigma": "1 + arange(len(y))", "total": "sum(y)"}
    study = load_study(base)
    assert study.data.planned == {"y": 4} and "total" in study.data.formulas
    assert values(base) == {"n": 4, "sigma": [1, 2, 3, 4]}
    assert study.with_changes({"data.n": 2}).data.values["sigma"].tolist() == [1, 2]
    assert "planned" in str(refusal(base, {"parameters.mu.start": "total"}))


def test_arrays_are_copied(base):
    base["data"]["y"] = mine = np.array([1.0, 2.0])
    study = load_study(base)
    mine[0] = 9
    assert study.data.values["y"].tolist() == [1, 2]
    assert study.with_changes({"data.y": mine}).data.values["y"].tolist() == [9, 2]


def test_masked_values_are_missing(base, refusal):
    base["data"]["y"] = np.ma.array([1, 2], mask=[False, True])
    assert "Value 2 is missing" in str(refusal(base))


def test_data_frames(base, refusal):
    import pandas as pd

    frame = pd.DataFrame({"y": pd.array([1, None, 3], "Int64"), "site": ["a", "b", None]})
    assert "Row 2" in str(refusal({**base, "data": {"sigma": 1, "runs": frame}}))
    base["data"] = {"sigma": pd.Series([2.0]), "runs": {"table": frame, "missing": "drop"}}
    assert values(base)["runs.y"] == [1, 3]
    base["model"]["y"] = 'normal(mu * (site == "a"), 1)'
    assert values(base)["runs.y"] == [1]


def test_a_label_that_no_row_has(runs, refusal):
    assert 'Did you mean "Bern"' in str(refusal(runs({"where": 'site != "bern"'})))
    assert 'Did you mean "Oslo"' in str(refusal(runs(model={"y": 'normal(mu * (site == "Olso"), 1)'})))
    study = load_study(runs(model={"y": 'normal(mu + (site == "Rome") + (site == "Bern"), 1)'}))
    assert study.data.notes == ('No row of `site` is "Rome".',)


def test_text_among_numbers_does_not_count_in_rows_that_are_cut(base, write):
    path = write("status,y\nok,1\nbad,failed\nok,3\n", "runs.csv")
    base["data"] = {"runs": {"file": str(path), "where": 'status == "ok"'}, "sigma": 1}
    assert values(base)["runs.y"] == [1, 3]
