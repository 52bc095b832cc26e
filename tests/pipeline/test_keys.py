"""Exactly the tasks whose inputs changed get a new key."""

import os

import pytest

from inference.pipeline.survey import survey

STUDY = {
    "data": {"n": 5, "b": "2 * half", "half": 1, "widest": 50, "scale": 3},
    "parameters": {"s": {"min": 0}},
    "define": {"flux": "s / scale"},
    "model": {"n": "poisson(s + b)"},
    "priors": {"s": "uniform(0, widest)"},
    "hypotheses": {"none": {"fix": {"s": 0}}},
    "outputs": {
        "fit": {"kind": "estimate"},
        "flux": {"kind": "estimate", "of": "flux"},
        "mode": {"kind": "estimate", "method": "map"},
        "seen": {"kind": "test", "h0": "none"},
        "reach": {"kind": "power", "test": "seen", "truth": {"s": 3}},
        "odds": {"kind": "power", "test": "seen", "truth": {"s": "prior"}},
        "belief": {"kind": "posterior"},
        "family": {"kind": "adjust", "tests": ["seen"]},
    },
}
ALL = set(STUDY["outputs"])


def keys(study=STUDY, changes=(), software="1"):
    found = survey(study, dict(changes), False, software, check=False)
    return {(task.output, *task.point.values()): task.key for task in found.tasks}


@pytest.mark.parametrize(
    ("path", "value", "rerun"),
    [
        ("title", "Another title", set()),
        ("outputs.more", {"kind": "estimate"}, set()),
        ("define", {"flux": "s / scale", "unused": "2 * s"}, set()),
        ("parameters.s", {"min": 0, "label": "widest", "unit": "scale"}, set()),
        ("model.n", "poisson( (s+b) )", set()),
        ("data.b", "2.0*half", set()),
        ("define.flux", "s/scale", set()),
        ("priors.s", "uniform(0.0,widest)", set()),
        ("model.n", "poisson(s + b + 1e-16)", ALL),
        ("data.n", 6, ALL),
        ("data.half", 2, ALL),
        ("seed", 2, ALL),
        ("model.n", "poisson(2 * s + b)", ALL),
        ("parameters.s.max", 40, ALL),
        ("data.scale", 4, {"flux"}),
        ("define.flux", "s * scale", {"flux"}),
        ("priors.s", "exponential(scale=widest)", {"mode", "odds", "belief"}),
        ("data.widest", 60, {"mode", "odds", "belief"}),
        ("hypotheses.none.fix.s", 1, {"seen", "reach", "odds", "family"}),
        ("outputs.seen.precision", 0.01, {"seen", "reach", "odds", "family"}),
        ("outputs.reach.precision", 0.001, {"reach"}),
        ("outputs.family.method", "bonferroni", {"family"}),
    ],
)
def test_a_change_touches_only_the_tasks_that_read_it(path, value, rerun):
    before, after = keys(), keys(changes={path: value})
    assert {name[0] for name in before if before[name] != after[name]} == rerun


def test_order_spaces_and_labels_change_no_key_of_any_kind_of_output():
    def study(order, space, label):
        def lines(**formulas):
            return {name: formulas[name].replace(" ", space) for name in order(formulas)}

        return {
            "data": {"n": 5, "m": 3, **lines(one="2 * two", two="1 + 1")},
            "parameters": {"s": {"min": 0, "label": label}, "b": {"min": 0, "unit": label}},
            "define": lines(total="s + rest", rest="b * one"),
            "model": {"n": "poisson(total)", "m": f"poisson({space}b)"},
            "priors": lines(s="uniform(0, 50)", b="uniform(0, 9)"),
            "hypotheses": {"wide": {"priors": lines(s="uniform(0, 99)", b="uniform(0, 20)")}},
            "outputs": {
                "belief": {"kind": "posterior", "under": "wide"},
                "seen": {"kind": "test", "h0": {"s": 0}, "statistic": f"n{space}-{space}m"},
                "checks": {"kind": "predictive", "statistics": {"gap": f"n{space}-{space}m"}},
                "size": {
                    "kind": "power",
                    "test": "seen",
                    "solve": {"for": "truth.s", "power": 0.8, "between": [1, 9]},
                },
            },
        }

    assert keys(study(list, " ", "one")) == keys(study(reversed, "", "another"))


def test_other_software_changes_every_key():
    assert not set(keys().values()) & set(keys(software="2").values())


def test_a_new_sweep_point_changes_only_the_adjustment():
    before, after = (keys(STUDY | {"sweep": {"data.n": grid}}) for grid in ([1, 3], [1, 2, 3]))
    assert {name[0] for name in before if before[name] != after[name]} == {"family"}


def test_a_formula_over_several_lines_is_followed():
    study = STUDY | {"model": {"n": "poisson(s +\nb)"}}
    assert keys(study)["fit",] != keys(study, {"data.half": 2})["fit",]


def test_a_data_file_is_judged_by_the_columns_in_use_and_not_by_its_date(bench):
    table = bench.folder / "runs.csv"
    bench.write(data={"runs": {"file": "runs.csv"}}, model={"x": "normal(mu, 1)"})

    def key_with(text):
        table.write_text(text)
        os.utime(table, (0, 0))
        return keys(bench.path)["fit",]

    first = key_with("x,remark\n1,a\n2,b\n")
    assert key_with("x,remark\n1,a\n2,c\n") == first
    assert key_with("x,remark\n1,a\n3,b\n") != first


def test_an_edit_to_the_python_file_changes_the_key(bench):
    bench.write(python="own.py", model={"x": "normal(shifted(mu), sigma)"})
    found = []
    for shift in (1, 2):
        (bench.folder / "own.py").write_text(f"def shifted(x):\n    return x + {shift}\n")
        found.append(survey(bench.path, {}, True, "", check=False).tasks[0].key)
    assert found[0] != found[1]


@pytest.mark.parametrize(
    ("fit", "edit"),
    [
        ({"errors": "sandwich", "cluster": "site"}, ("1.10", "1.1")),
        ({"residuals": True}, ("site\n", "site\n-1,2\n")),
    ],
)
def test_labels_and_places_count_where_a_result_rests_on_them(bench, fit, edit):
    data, outputs = {"runs": {"file": "runs.csv", "where": "x > 0"}}, {"fit": {"kind": "estimate", **fit}}
    bench.write(data=data, model={"x": "normal(mu, 1)"}, outputs=outputs)
    found, text = [], "x,site\n1,1.1\n2,1.10\n3,2\n"
    for each in (text, text.replace(*edit)):
        (bench.folder / "runs.csv").write_text(each)
        found.append(keys(bench.path)["fit",])
    assert found[0] != found[1]
