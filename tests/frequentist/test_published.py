"""Published tables and other programs' results."""

import json

import pytest
from pytest import approx

COUNT = {"parameters": {"s": {"min": 0}}, "model": {"n": "poisson(s + b)"}}
COIN = {"parameters": {"p": {"min": 0, "max": 1}}, "model": {"k": "binomial(n, p)"}}
TWO_BINS = """
data: {tau: (background / background_sigma)^2, aux: tau}
parameters: {mu: {min: 0}, g: {min: 0, size: 2}}
model: {observed: poisson(mu * signal + g * background), aux: continuous_poisson(g * tau)}
"""
BAND = ("expected_m2", "expected_m1", "expected", "expected_p1", "expected_p2")


@pytest.fixture
def entries(reference):
    def starting(prefix):
        found = [
            entry
            for entry in json.loads((reference / "published.json").read_text())
            if entry["id"].startswith(prefix)
        ]
        assert found
        return [(dict(entry["inputs"]), entry) for entry in found]

    return starting


def ends(found):
    return [found("lower"), found("upper")]


def test_feldman_cousins(analyse, entries):
    for inputs, entry in entries("fc-poisson"):
        found = analyse(COUNT, {"n": inputs["n"], "b": inputs["b"]}, kind="interval", level=inputs["cl"])
        assert ends(found) == approx(entry["plain"], abs=6e-4), entry["id"]


def test_garwood(analyse, entries):
    for inputs, entry in entries("garwood"):
        found = analyse(
            COUNT, {"n": inputs["n"], "b": 0}, kind="interval", method="central", level=inputs["cl"]
        )
        assert ends(found) == approx(entry["recomputed"], rel=1e-4), entry["id"]


def test_clopper_pearson(analyse, entries):
    for inputs, entry in entries("clopper-pearson"):
        found = analyse(
            COIN, {"k": inputs["k"], "n": inputs["n"]}, kind="interval", method="central", level=inputs["cl"]
        )
        assert ends(found) == approx(entry["expected"], abs=entry["tolerance"]), entry["id"]


def test_on_off(analyse, entries):
    study = {
        "parameters": {"s": {"min": 0}, "b": {"min": 0}},
        "model": {"n_on": "poisson(s + b)", "n_off": "continuous_poisson(tau * b)"},
    }
    for inputs, entry in entries("onoff"):
        found = analyse(study, inputs, kind="test", h0={"s": 0}, via="asymptotic")
        assert found("z") == approx(entry["expected"]["z_pl"], abs=entry["tolerance"]), entry["id"]
        if float(inputs["n_off"]).is_integer():
            # Given the total, the counts on the source are binomial.
            data = {"k": inputs["n_on"], "n": inputs["n_on"] + inputs["n_off"]}
            given = analyse(COIN, data, kind="test", h0={"p": 1 / (1 + inputs["tau"])}, statistic="k")
            assert given("z") == approx(entry["expected"]["z_bi"], abs=entry["tolerance"]), entry["id"]


def test_rolke(analyse, entries):
    ((inputs, entry),) = entries("rolke")
    model = {"x": "poisson(e * mu + b)", "y": "poisson(tau * b)", "e_obs": "normal(e, sigma_e)"}
    study = {"parameters": {"mu": {"min": 0}, "b": {"min": 0}, "e": None}, "model": model}
    found = analyse(study, kind="interval", of="mu", method="profile", level=inputs.pop("cl"), data=inputs)
    assert ends(found) == approx(entry["expected"], abs=entry["tolerance"])


def test_pyhf_limit(analyse, entries):
    ((inputs, entry),) = entries("pyhf-two-bin-limit")
    found = analyse(
        TWO_BINS,
        kind="interval",
        of="mu",
        method="cls",
        via="asymptotic",
        level=inputs.pop("cl"),
        data=inputs,
    )
    expected = entry["expected"]
    assert [found(name) for name in ("upper", *BAND)] == approx(
        [expected["observed"], *expected["band"]], abs=entry["tolerance"]
    )


def test_pyhf_cls_values(analyse, entries):
    """At the level that each CLs value implies, the limit is the mu at which it was taken."""
    ((inputs, entry),) = entries("pyhf-two-bin-cls")
    mu, values = inputs.pop("mu"), [entry["recomputed"]["observed"], *entry["recomputed"]["band"]]
    found = analyse(
        TWO_BINS,
        inputs,
        kind="interval",
        of="mu",
        method="cls",
        via="asymptotic",
        level=[1 - value for value in values],
    )
    assert [
        found(name, level=1 - value) for name, value in zip(("upper", *BAND), values, strict=True)
    ] == approx([mu] * 6, abs=2e-5)


def planned(inputs, samples, one_sided):
    model = (
        {"x": "normal(base + delta, sd)", "y": "normal(base, sd)"}
        if samples == 2
        else {"x": "normal(delta, sd)"}
    )
    parameters = {
        "delta": {"min": 0} if one_sided else None,
        "sd": {"min": 0},
        **({"base": None} if samples == 2 else {}),
    }
    data = {"n": inputs.get("n", 5), **{name: {"planned": "n"} for name in model}}
    test = {"kind": "test", "h0": {"delta": 0}, "alpha": inputs["alpha"]}
    return {"data": data, "parameters": parameters, "model": model, "outputs": {"effect": test}}


def test_power_and_sample_size_for_means(analyse, entries):
    for inputs, entry in [
        found for prefix in ("power-t", "power-z", "size-t", "size-z") for found in entries(prefix)
    ]:
        study = planned(inputs, 2 if "two-sample" in entry["id"] else 1, "one-sided" in entry["what"])
        truth = {name: inputs.get(name, 0) for name in study["parameters"]}
        if "-z-" in entry["id"]:
            study["parameters"]["sd"] = {"fixed": truth.pop("sd")}
        if "power" in inputs:
            solve = {"for": "data.n", "power": inputs["power"], "between": [2, 500]}
            assert (
                analyse(study, kind="power", test="effect", truth=truth, solve=solve)("required")
                == entry["expected"]["n_integer"]
            )
        else:
            right = entry["expected"]["power_both_tails"] if "-t-" in entry["id"] else entry["expected"]
            assert analyse(study, kind="power", test="effect", truth=truth)("power") == approx(
                right, abs=entry["tolerance"]
            )


def test_power_and_sample_size_for_a_proportion(analyse, entries):
    ((inputs, power),), ((_, size),) = entries("power-binomial"), entries("size-binomial")
    study = {
        **COIN,
        "parameters": {"p": {"min": 0.5, "max": 1}},
        "outputs": {"bias": {"kind": "test", "h0": {"p": 0.5}}},
    }
    output = {
        "data": {"n": inputs["n"], "k": "planned"},
        "kind": "power",
        "test": "bias",
        "truth": {"p": inputs["p1"]},
    }
    found = analyse(study, **output)
    assert (found("power"), found("size")) == approx(
        (power["expected"]["power"], power["expected"]["size"]), abs=1e-6
    )
    assert (
        analyse(study, **output, solve={"for": "data.n", "between": [5, 200]})("required")
        == size["expected"]["n_stable"]
    )
