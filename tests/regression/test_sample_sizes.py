"""Designs of other sizes from a pilot, against the non-central t."""

import numpy as np
import pytest
from scipy import stats

from inference.errors import InvalidStudy
from inference.outputs.load import load_study

TEST = {"effect": {"kind": "test", "h0": {"drop": "a"}}}


def t_power(effect, first, second):
    dof, shift = first + second - 2, effect / np.sqrt(1 / first + 1 / second)
    return stats.ncf(1, dof, shift**2).sf(stats.f(1, dof).isf(0.05))


@pytest.mark.parametrize("others", ["fit", "conditional"])
def test_rows_needed_with_the_scatter_of_a_pilot(others, analyse, regression, table):
    solve = {"for": "rows.d", "between": [10, 400]}
    study = regression("a", outputs=TEST)
    found = analyse(study, kind="power", test="effect", truth={"b[a=q]": 0.7}, others=others, solve=solve)
    y, arm = table["y"], table["a"] == "q"
    gap = y[arm].mean() - y[~arm].mean() if others == "fit" else 0.7
    sigma = np.std(y - gap * arm)
    needed = next(n for n in range(10, 400) if t_power(0.7 / sigma, n // 2, n - n // 2) >= 0.8)
    assert (found("required"), found.row("required").status) == (needed, "ok")


def test_a_paired_pilot_has_the_power_of_a_paired_t_test(analyse):
    y = np.random.default_rng(0).normal(size=(2, 20))
    study = {
        "data": {"y": y.ravel().tolist(), "t": [0] * 20 + [1] * 20, "id": [*range(20)] * 2},
        "parameters": {"b": {"terms": "t + factor(id)"}, "sigma": {"min": 0}},
        "model": {"y": "normal(linear(b), sigma)"},
        "outputs": {"effect": {"kind": "test", "h0": {"drop": "t"}}},
    }
    found = analyse(study, kind="power", test="effect", truth={"b[t]": 0.7}, others="fit")
    shift = 0.7 * 20**0.5 / np.std(y[1] - y[0], ddof=1)
    assert found("power") == pytest.approx(stats.ncf(1, 19, shift**2).sf(stats.f(1, 19).isf(0.05)), rel=1e-4)


@pytest.mark.parametrize("count", [4, 6, 14])
def test_copied_groups_are_new_ones_and_the_arms_keep_their_shares(count, regression, table):
    rows = {
        **table,
        "arm": np.repeat(["control", "drug"], 30),
        "visit": np.repeat(np.arange(12), 5),
    }
    study = load_study(regression("arm + (1 | g) + (1 | visit) + (1 | f)", {"table": rows}))
    resized = study.resized("d", "d.g", count)
    sizes = [resized.parameters[f"b.z{k}"].size for k in (1, 2, 3)]
    assert sizes == [count, 2 * count, 3]
    assert np.mean(resized.data.values["d.arm"] == "drug") == 0.5


def test_a_planned_design_and_a_whole_answer(analyse):
    study = {
        "data": {"k": 8, "a": "arange(2 * k) >= k", "y": "planned"},
        "parameters": {"b": {"terms": "a"}, "sigma": {"min": 0}},
        "model": {"y": "normal(linear(b), sigma)"},
        "outputs": TEST,
    }
    truth, solve = {"b[Intercept]": 0, "b[a]": 1, "sigma": 1}, {"for": "data.k", "between": [3, 60]}
    found = analyse(study, kind="power", test="effect", truth=truth, solve={**solve, "integer": True})
    assert found("required") == next(k for k in range(3, 60) if t_power(1, k, k) >= 0.8) == 17


@pytest.mark.parametrize(("path", "message"), [("groups.G2", "no column `G2`"), ("rows.e", "no table `e`")])
def test_what_cannot_be_counted_is_refused(path, message, analyse, regression):
    with pytest.raises(InvalidStudy, match=message):
        analyse(
            regression("a", outputs=TEST), kind="power", test="effect", solve={"for": path, "between": [4, 9]}
        )


def test_a_group_under_another_name_is_copied(regression, table):
    keys = {"table": table, "levels": {"g": list("FEDCBA")}}
    study = load_study(regression("a + (1 | patient)", data={"d": keys, "patient": "g"}))
    assert study.resized("d", "d.g", 14).parameters["b.z1"].size == 14


@pytest.mark.parametrize(("keys", "index"), [({"size": 12}, "visit"), ({"index": "half"}, "half")])
def test_copies_may_not_share_latent_values(keys, index, regression, table, model_of):
    solve = {"for": "groups.g", "between": [4, 9]}
    study = regression(
        "a + (1 | g)",
        data={"d": {"table": {**table, "visit": np.repeat(np.arange(12), 5)}}, "half": "visit + 0.5"},
        model={"u": "normal(0, 1)", "y": f"normal(linear(b) + u[{index}], sigma)"},
        outputs={**TEST, "n": {"kind": "power", "test": "effect", "solve": solve}},
    )
    study["parameters"]["u"] = keys
    with pytest.raises(InvalidStudy, match="share the latent values of `u`"):
        model_of(study)
