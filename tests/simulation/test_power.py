import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats

from inference.likelihood import kernels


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


def test_every_row_of_a_five_sigma_curve_is_sound(analyse):
    study = on_off(alpha="5 sigma") | {"model": {"on": "poisson(s + b)", "off": "poisson(b / 0.0379)"}}
    found = analyse(study, kind="power", test="effect", truth={"s": [0, 70], "b": 155}, precision=0.01)
    on, off = 225, 155 / 0.0379
    b = (on + off) / (1 + 1 / 0.0379)
    z = np.sqrt(2 * (on * np.log(on / b) + off * np.log(off * 0.0379 / b)))
    assert {row.status for row in found.rows} == {"ok"}
    nothing, signal = found.all("median_z")
    assert nothing.value < 0.05 and nothing.mc_error < 0.15 and signal.value == approx(z, abs=0.08)
    assert found.all("size")[0].value == approx(stats.norm.sf(5), rel=0.3)


def test_the_true_size_of_an_asymptotic_test_at_five_sigma(analyse):
    found = analyse(decay(alpha="5 sigma", via="asymptotic"), kind="power", test="effect", truth={"life": 3})
    mean_life = optimize.brentq(lambda u: 20 * (u - 1 - np.log(u)) - 25, 1, 10)
    assert found.near(stats.gamma.sf(10 * mean_life, 10), "size") and found.row("size").mc_error < 2e-8


def test_a_critical_value_follows_its_nuisance_over_a_wide_grid(analyse):
    study = planned(
        {"x": "normal(mu, sigma)", "y": "normal(nu, tau)"},
        {"mu": None, "sigma": {"min": 0}, "nu": None, "tau": {"min": 0}},
        {"x": {"planned": 6}, "y": {"planned": 6}},
        h0={"mu": 0},
        statistic="mean(x)",
    )
    truth = {"mu": 1, "sigma": [1, 100], "nu": 0, "tau": 1}
    found = analyse(study, kind="power", test="effect", truth=truth, precision=0.006)
    # The test rejects when the mean passes 1.645 times the root mean square over the root of six.
    z = stats.norm.isf(0.05)
    critical = z * np.sqrt(5 / (6 - z**2))
    for sigma in truth["sigma"]:
        at = {"truth": {**truth, "sigma": sigma}}
        assert found.near(stats.nct.sf(critical, 5, np.sqrt(6) / sigma), "power", **at)
        assert found.near(stats.t.sf(critical, 5), "size", **at)


def test_the_median_significance_is_that_of_each_outcomes_own_test(analyse):
    on, off = (counts.ravel() for counts in np.indices((60, 60)))
    half = (on + off) / 2
    ratio = (special.xlogy(on, on) + special.xlogy(off, off) - 2 * special.xlogy(half, half)) * (on > off)
    null = stats.poisson.pmf(on, np.arange(119)[:, None] / 2) * stats.poisson.pmf(
        off, np.arange(119)[:, None] / 2
    )
    p = np.array(
        [null[total] @ (ratio >= least - 1e-9) for total, least in zip(on + off, ratio, strict=True)]
    )
    order = np.argsort(-p)
    chances = (stats.poisson.pmf(on, 7) * stats.poisson.pmf(off, 2))[order]
    right = stats.norm.isf(p[order][np.argmax(chances.cumsum() >= 0.5)])
    assert analyse(on_off(), kind="power", test="effect", truth={"s": 5, "b": 2})("median_z") == approx(right)


def test_the_smallest_effect_lies_above_the_null(analyse):
    solve = {"for": "truth.mu", "between": [-5, 5]}
    found = analyse(mean(), kind="power", test="effect", truth={"sigma": 1}, solve=solve)
    assert stats.ncf.sf(stats.f.isf(0.05, 1, 7), 1, 7, 8 * found("required") ** 2) == approx(0.8)
    assert found("required") > 0


def test_a_power_that_falls_does_not_stay_reached(analyse):
    study = planned({"x": "normal(mu, noise)"}, {"mu": None}, {"noise": 1, "x": "planned"}, h0={"mu": 0})
    solve = {"for": "data.noise", "between": [0.01, 2]}
    assert analyse(study, kind="power", test="effect", truth={"mu": 1}, solve=solve).rows[0].status == "empty"


def test_a_truth_left_out_is_fitted_at_the_exposure_of_the_data(analyse):
    model = {"x": "normal(s, b / sqrt(t))"}
    study = planned(model, {"s": None, "b": {"min": 0}}, {"t": 1, "x": [-1, 3, -1, 3]}, h0={"s": 0})
    solve = {"for": "data.t", "between": [1, 1000]}
    fitted, given = (
        analyse(study, kind="power", test="effect", truth=truth, solve=solve)("required")
        for truth in ({"s": 1}, {"s": 1, "b": 2})
    )
    assert fitted == approx(given, rel=1e-4)


def test_a_changing_size_shares_programs_and_keeps_its_answer(analyse):
    data = {"n": 10, "x": "linspace(0, 1, n)", "y": {"planned": "n"}}
    study = planned(
        {"y": "normal(a + b * x, 1)"}, {"a": None, "b": None}, data, h0={"b": 0}, via="asymptotic"
    )
    keys = {"truth": {"a": 1, "b": 3}, "solve": {"for": "data.n", "between": [3, 30]}}
    before = kernels.derivatives.usual._cache_size()
    found = analyse(study, kind="power", test="effect", via="toys", **keys)
    assert kernels.derivatives.usual._cache_size() - before <= 3
    assert found("required") == analyse(study, kind="power", test="effect", **keys)("required")


def test_the_error_of_a_power_covers_the_variation_within_cells(analyse):
    """With three rows, the critical value of a plain mean varies tenfold from toy to toy."""
    found = analyse(
        mean(statistic="mean(x)", alpha=0.15),
        {"n": 3},
        kind="power",
        test="effect",
        truth={"mu": 1, "sigma": 1},
        toys=500_000,
    )
    z = stats.norm.isf(0.15)
    critical = z * np.sqrt(2 / (3 - z**2))
    for name, right in {
        "power": stats.nct.sf(critical, 2, np.sqrt(3)),
        "size": stats.t.sf(critical, 2),
    }.items():
        assert abs(found(name) - right) < 4 * found.row(name).mc_error < 0.04


def test_dear_toys_are_calibrated_by_weighted_ones(analyse):
    """With equal groups whose variance is never fitted as 0, the test is Student's on their means."""
    study = {
        "data": {"g": "floor(arange(60) / 3)", "arm": "g >= 10", "y": "planned"},
        "parameters": {"b": {"terms": "arm + (1 | g)"}, "sigma": {"min": 0}},
        "model": {"y": "normal(linear(b), sigma)"},
        "outputs": {"effect": {"kind": "test", "h0": {"drop": "arm"}}},
    }
    truth = {"b[Intercept]": 0, "b[arm]": 3, "b.sd": 3, "sigma": 1}
    found = analyse(study, kind="power", test="effect", truth=truth, precision=0.005)
    critical, shift = stats.t(18).isf(0.025), 3 / np.sqrt((9 + 1 / 3) / 5)
    assert "weighted by importance" in found.result.procedure
    assert found.near(stats.ncf(1, 18, shift**2).sf(critical**2), "power") and found.near(
        0.05, "size", most_error=0.007
    )
