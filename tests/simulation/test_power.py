import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats


def planned(model, parameters, data, **test):
    return {
        "data": data,
        "parameters": parameters,
        "model": model,
        "outputs": {"effect": {"kind": "test", **test}},
    }


def mean(**test):
    return planned(
        {"x": "normal(mu, sigma)"},
        {"mu": None, "sigma": {"min": 0}},
        {"n": 8, "x": {"planned": "n"}},
        h0={"mu": 0},
        **test,
    )


def decay(**test):
    parameters, data = {"life": {"min": 1}}, {"n": 10, "t": {"planned": "n"}}
    return planned({"t": "exponential(scale=life)"}, parameters, data, h0={"life": 1}, **test)


def on_off(**test):
    model = {"on": "poisson(s + b)", "off": "poisson(b)"}
    return planned(
        model, {"s": {"min": 0}, "b": {"min": 0}}, {"on": "planned", "off": "planned"}, h0={"s": 0}, **test
    )


def decay_power(life, n=10, alpha=0.05):
    return stats.gamma.sf(stats.gamma.isf(alpha, n) / life, n)


def test_toys_with_a_nuisance_agree_with_the_noncentral_t(analyse):
    found = analyse(mean(via="toys"), kind="power", test="effect", truth={"mu": 1, "sigma": 1.2})
    shift, critical = np.sqrt(8) / 1.2, stats.t.isf(0.025, 7)
    assert found.near(stats.nct.sf(critical, 7, shift) + stats.nct.cdf(-critical, 7, shift), "power")
    assert found.near(0.05, "size") and found.row("power").mc_error < 0.004
    assert found.near(
        analyse(mean(), kind="power", test="effect", truth={"mu": 1, "sigma": 1.2})("median_z"), "median_z"
    )


def test_an_asymptotic_test_shows_its_true_size(analyse):
    found = analyse(mean(via="asymptotic"), kind="power", test="effect", truth={"mu": 1, "sigma": 1})
    assert found("size") == approx(2 * stats.t.sf(np.sqrt(7 * np.expm1(stats.chi2.isf(0.05, 1) / 8)), 7))


def test_five_sigma_by_weighted_toys(analyse):
    found = analyse(decay(alpha="5 sigma"), kind="power", test="effect", truth={"life": 3.5})
    assert found.near(decay_power(3.5, alpha=stats.norm.sf(5)), "power")
    assert found.near(stats.norm.isf(stats.gamma.sf(3.5 * stats.gamma.median(10), 10)), "median_z")
    assert found("size") == approx(stats.norm.sf(5), rel=0.05)


def test_toys_agree_with_sums_for_an_uncertain_background(analyse):
    exact, toys = (
        analyse(on_off(), kind="power", test="effect", truth={"s": 6, "b": 3}, via=via)
        for via in ("exact", "toys")
    )
    assert toys.near(exact("power"), "power") and toys.near(exact("size"), "size")


def test_the_default_test_holds_its_size_where_the_asymptotic_one_does_not(analyse):
    truth = {"s": 0, "b": [0.5, 1, 2, 4, 8]}
    default, asymptotic = (
        [r.value for r in analyse(on_off(via=via), kind="power", test="effect", truth=truth).all("size")]
        for via in ("auto", "asymptotic")
    )
    assert max(default) < 0.06 and max(asymptotic) > 0.09


def test_power_averaged_over_a_prior(analyse):
    study = planned({"x": "normal(mu, 1)"}, {"mu": None}, {"x": "planned"}, h0={"mu": 0}) | {
        "priors": {"mu": "normal(0, 2)"}
    }
    assert analyse(study, kind="power", test="effect", truth={"mu": "prior"}).near(
        2 * stats.norm.sf(1.959964 / np.sqrt(5)), "power"
    )


def test_a_truth_left_out_takes_its_best_fit(analyse):
    x = np.array([0.3, 1.9, -0.8, 1.2, 0.4, 2.2, -0.1, 0.9])
    fitted = analyse(mean(), {"x": x}, kind="power", test="effect", truth={"mu": 1})
    given = analyse(
        mean(), kind="power", test="effect", truth={"mu": 1, "sigma": float(np.sqrt(np.mean((x - 1) ** 2)))}
    )
    assert fitted("power") == approx(given("power"))


def test_asymptotic_power_from_the_expected_data(analyse):
    found = analyse(on_off(), kind="power", test="effect", truth={"s": 30, "b": 100}, via="asymptotic")
    z = np.sqrt(2 * (130 * np.log(130 / 115) + 100 * np.log(100 / 115)))
    assert (found("median_z"), found("power")) == approx((z, stats.norm.cdf(z - stats.norm.isf(0.05))))


def test_the_smallest_effect_by_toys(analyse):
    found = analyse(decay(), kind="power", test="effect", solve={"for": "truth.life", "between": [1, 10]})
    assert found.near(optimize.brentq(lambda life: decay_power(life) - 0.8, 1, 10), "required")


def test_a_sample_size_by_toys(analyse):
    found = analyse(
        decay(), kind="power", test="effect", truth={"life": 2}, solve={"for": "data.n", "between": [2, 100]}
    )
    assert found("required") == next(n for n in range(2, 100) if decay_power(2, n) >= 0.8)


def test_an_exposure_past_the_sawtooth(analyse):
    study = planned({"n": "poisson(t * (s + 1))"}, {"s": {"min": 0}}, {"t": 1, "n": "planned"}, h0={"s": 0})
    t = np.arange(1, 20, 1e-4)
    right = t[stats.poisson.sf(stats.poisson.isf(0.05, t), 2 * t) < 0.8].max()
    found = analyse(
        study, kind="power", test="effect", truth={"s": 1}, solve={"for": "data.t", "between": [1, 20]}
    )
    assert found("required") == approx(right, abs=2e-4)


@pytest.mark.parametrize(("between", "status"), [([2, 5], "empty"), ([50, 90], "boundary")])
def test_a_power_outside_the_range_is_said_to_be(analyse, between, status):
    found = analyse(
        mean(),
        kind="power",
        test="effect",
        truth={"mu": 1, "sigma": 1},
        solve={"for": "data.n", "between": between},
    )
    assert found.row("required").status == status
