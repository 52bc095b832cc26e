"""Studies of ordered, inflated and several observables, beside SciPy."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from inference.errors import InvalidStudy
from inference.likelihood import fused
from inference.model.build import build_model
from inference.model.simulate import Simulator
from inference.outputs.load import load_study


def best(nll, start):
    return optimize.minimize(nll, start, method="BFGS", options={"gtol": 1e-6}).x


def assert_fits(found, right, tolerance=1e-3):
    assert {name: found("estimate", name) for name in right} == pytest.approx(right, abs=tolerance)
    assert {row.status for row in found.rows} == {"ok"}


def test_ordered_regression(analyse):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = np.searchsorted([-1, 0.3, 2], 0.8 * x + rng.logistic(size=300))

    def nll(theta):
        cuts = np.r_[-np.inf, theta[1:], np.inf]
        return -np.log(
            special.expit(cuts[y + 1] - theta[0] * x) - special.expit(cuts[y] - theta[0] * x)
        ).sum()

    study = {
        "parameters": {"b": None, "c": {"size": 3, "ordered": True}},
        "model": {"y": "ordered_logistic(b * x, c)"},
    }
    found = analyse(study, {"x": x.tolist(), "y": y.tolist()}, kind="estimate")
    assert_fits(found, dict(zip(["b", "c[0]", "c[1]", "c[2]"], best(nll, [1, -1, 0, 2]), strict=True)))


def test_zeros_beside_a_continuous_distribution(analyse):
    rng = np.random.default_rng(1)
    y = np.where(rng.random(200) < 0.3, 0, rng.exponential(2, 200))
    study = {
        "parameters": {"p": {"min": 0, "max": 1}, "tau": {"min": 0}},
        "model": {"y": "zero_inflated(p, exponential(scale=tau))"},
    }
    found = analyse(study, {"y": y.tolist()}, kind="estimate")
    assert_fits(found, {"p": np.mean(y == 0), "tau": y[y > 0].mean()})


def test_the_zeros_of_a_double_hurdle_have_both_sources():
    line = "zero_inflated(0.3, censored(normal(mu, 1), low=0))"
    study = {"data": {"y": [0, 1.5]}, "parameters": {"mu": None}, "model": {"y": line}}
    model = build_model(load_study({**study, "outputs": {"fit": {"kind": "estimate"}}}))
    right = np.log((0.3 + 0.7 * stats.norm.cdf(-1)) * 0.7 * stats.norm.pdf(0.5))
    assert model.log_likelihood(np.ones(1)) == pytest.approx(right)


@pytest.mark.parametrize("section", ["priors", "model"])
def test_a_continuous_parameter_takes_no_spike_at_zero(analyse, section):
    study = {"parameters": {"t": None}, "model": {"y": "normal(t, 1.5)"}, "priors": {}}
    study[section]["t"] = "truncated(zero_inflated(0.5, normal(0, 2)), -9, 9)"
    with pytest.raises(InvalidStudy, match="cannot give one value a probability"):
        analyse(study, {"y": 1}, kind="posterior")


def test_reductions_along_an_axis_have_derivatives(analyse):
    rng = np.random.default_rng(2)
    x = rng.uniform(1, 2, 40)
    y = rng.normal(1.5 * x * (x + 0.7), 0.1)
    study = {"parameters": {"a": None, "b": None}, "model": {"y": "normal(mean, 0.1)"}}
    right = best(lambda theta: -stats.norm.logpdf(y, theta[0] * x * (x + theta[1]), 0.1).sum(), [1, 1])
    for mean in "prod(stack(a, x, x + b), axis=1)", "a * sum(transpose(stack(x^2, b * x)), axis=0)":
        found = analyse(
            study | {"define": {"mean": mean}}, {"x": x.tolist(), "y": y.tolist()}, kind="estimate"
        )
        assert_fits(found, {"a": right[0], "b": right[1]})


SIGNAL, REST = "normal(5.3, w), exp_normal(0, 0.1, tau)", "uniform(5, 5.6), exp_normal(0, 0.1, 0.5)"
DECAYS = {
    "parameters": {name: {"min": 0} for name in ("s", "b", "w", "tau")},
    "define": {"signal": f"product({SIGNAL})"},
    "model": {"m, t": f"extended(s, signal, b, product({REST}))"},
}


def decays(rng, signal, rest):
    m = np.r_[rng.normal(5.3, 0.03, signal), rng.uniform(5, 5.6, rest)]
    t = np.r_[rng.exponential(1.5, signal), rng.exponential(0.5, rest)] + rng.normal(0, 0.1, len(m))
    return m, t


def test_two_observables_of_each_event(analyse):
    m, t = decays(np.random.default_rng(3), 80, 120)

    def nll(logs):
        s, b, w, tau = np.exp(logs)
        signal = stats.norm.pdf(m, 5.3, w) * stats.exponnorm.pdf(t, tau / 0.1, 0, 0.1)
        return s + b - np.log(s * signal + b / 0.6 * stats.exponnorm.pdf(t, 5, 0, 0.1)).sum()

    right = best(nll, np.log([80, 120, 0.03, 1.5]))
    found = analyse(DECAYS, {"m": m.tolist(), "t": t.tolist()}, kind="estimate")
    assert_fits(found, dict(zip(DECAYS["parameters"], np.exp(right), strict=True)), 0.01)
    assert found("log_likelihood") == pytest.approx(-nll(right), abs=1e-5)


@pytest.mark.parametrize("size", [0.3, 30])
def test_toys_keep_an_events_observables_together(size):
    planned = {"data": {"m": "planned", "t": "planned"}, "outputs": {"it": {"kind": "estimate"}}}
    model = build_model(load_study(DECAYS | planned))
    toys = Simulator(model, np.array([size, size, 0.001, 3])).draw(np.random.default_rng(4), int(6000 / size))
    m, t = toys["m"], toys["t"]
    assert np.array_equal(np.isnan(m), np.isnan(t))
    assert stats.kstest(t[np.abs(m - 5.3) > 0.01], stats.exponnorm(5, 0, 0.1).cdf).pvalue > 1e-3
    # The background has a share of 0.004 here.
    assert stats.kstest(t[np.abs(m - 5.3) < 0.001], stats.exponnorm(30, 0, 0.1).cdf).pvalue > 1e-3


def test_nested_products_with_a_count_and_an_error_for_each_event():
    rng = np.random.default_rng(5)
    e, x, k = rng.gamma(4, 0.1, 20), rng.normal(size=20), rng.poisson(2, 20)
    wide = "product(density(exp(-abs(x)), -inf, inf), poisson(3))"
    inner = f"mixture(1, product(normal(a, e), poisson(1)), 3, {wide})"
    rest = "product(half_normal(1), cauchy(0, 1), poisson(a))"
    line = f"mixture(2, product(gamma(4, scale=0.1), {inner}), 1, {rest})"
    study = {"data": {"e": e, "x": x, "k": k}, "parameters": {"a": None}, "model": {"e, x,k": line}}
    model = build_model(load_study(study | {"outputs": {"it": {"kind": "estimate"}}}))
    count = stats.poisson.pmf
    first = (
        stats.gamma.pdf(e, 4, 0, 0.1)
        * (stats.norm.pdf(x, 0.7, e) * count(k, 1) + 3 * stats.laplace.pdf(x) * count(k, 3))
        / 4
    )
    second = stats.halfnorm.pdf(e) * stats.cauchy.pdf(x) * count(k, 0.7)
    assert model.log_likelihood(np.array([0.7])) == pytest.approx(np.log((2 * first + second) / 3).sum())


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        ({"m, t": "normal(a, 1)"}, "are 2 observables, and their distribution has 1"),
        ({"m": "product(normal(a, 1), normal(a, 1))"}, "is for several observables"),
        ({"m, m": "product(normal(a, 1), normal(a, 1))"}, "names an observable twice"),
        ({"m, t": "product(normal(a, t), normal(a, 1))"}, "reads `t`, which comes after it"),
        ({"m, t": "truncated(product(normal(a, 1), normal(a, 1)), 0, 9)"}, "can stand only within"),
        ({"m, t": "mixture(1, product(normal(a, 1), normal(a, 1)), 1, normal(0, 1))"}, "different numbers"),
        ({"m, t": "product(normal(a, 1), normal(a, 1))", "t": "normal(a, 1)"}, "`t` has two lines"),
        ({"m, t": "product(normal(a, 1), uniform(0, 1))"}, "`t` = 20"),
        ({"t": "von_mises(a, 1)"}, "more than one turn in radians"),
    ],
)
def test_refusals(analyse, lines, says):
    with pytest.raises(InvalidStudy) as caught:
        analyse({"parameters": {"a": None}, "model": lines}, {"m": [1, 2], "t": [0.5, 20]}, kind="estimate")
    assert says in str(caught.value)


@pytest.mark.parametrize("low", [-np.pi, 0, 10])
def test_toys_of_angles_lie_on_the_turn_of_the_data(low):
    x = (np.random.default_rng(6).vonmises(3, 1, 50) - low) % (2 * np.pi) + low
    study = {"data": {"x": x}, "parameters": {"mu": None}, "model": {"x": "von_mises(mu, 1)"}}
    model = build_model(load_study(study | {"outputs": {"it": {"kind": "estimate"}}}))
    assert model.log_likelihood(np.array([3.0])) == pytest.approx(stats.vonmises.logpdf(x, 1, 3).sum())
    toys = Simulator(model, np.array([3.0])).draw(np.random.default_rng(7), 100)["x"]
    assert [toys.min(), toys.max()] == pytest.approx([low, low + 2 * np.pi], abs=0.2)


@pytest.mark.parametrize(
    ("line", "peer"),
    [
        ("density(x^(a - 1) * exp(-x / b), 0, inf)", lambda x, a, b: stats.gamma.logpdf(x, a, scale=b)),
        (
            "density(where(x < a, exp((x - a) / b), exp((a - x) / b)), -inf, inf)",
            lambda x, a, b: -np.abs(x - a) / b - np.log(2 * b),
        ),
    ],
)
def test_a_density_joins_the_fused_kernel(line, peer):
    x = np.random.default_rng(8).gamma(2.5, 3, 50)
    model = model_of(line, x)
    assert fused.suits(model)
    thetas = np.array([[2.5, 3], [0.7, 0.01], [400, 500]])
    found = fused.compiled_sooner()(
        model.formulas, thetas, {"x": np.tile(x, (3, 1))}, 1.0, "scoring", np.int64(0)
    )

    def nll(theta):
        return -peer(x, *theta).sum()

    for theta, column in zip(thetas, np.transpose(found), strict=True):
        slopes = [(nll(theta + h) - nll(theta - h)) / (2 * h.sum()) for h in np.diag(1e-5 * theta)]
        assert column[0] == pytest.approx(nll(theta), rel=1e-9)
        assert column[1:3] == pytest.approx(slopes, rel=1e-6, abs=1e-5)


def test_a_density_in_tiny_units_gives_way_to_the_adaptive_rule(analyse):
    x = np.random.default_rng(9).exponential(1e-12, 60)
    study = {"parameters": {"tau": {"min": 0}}, "model": {"x": "density(exp(-x / tau), 0, inf)"}}
    assert_fits(analyse(study, {"x": x.tolist()}, kind="estimate"), {"tau": x.mean()}, 1e-16)


SMEARED = "integral(exp(-u / a) * pdf(normal(u, b), x), u, 0, inf)"


def exp_normal(a, b):
    return stats.exponnorm(a / b, 0, b)


def window(peer, x, low, high):
    return peer.logpdf(x) - np.log(peer.cdf(high) - peer.cdf(low))


def box_and_normal(x, a, b):
    return np.log((special.ndtr(x / b) - special.ndtr((x - a) / b)) / a)


def model_of(line, x):
    study = {"data": {"x": x}, "parameters": dict.fromkeys("ab"), "model": {"x": line}}
    return build_model(load_study(study | {"outputs": {"it": {"kind": "estimate"}}}))


@pytest.mark.parametrize("theta", [(2, 0.5), (0.3, 1.5), (4, 0.1)])
@pytest.mark.parametrize(
    ("line", "peer"),
    [
        (f"density({SMEARED}, -3, 25)", lambda x, a, b: window(exp_normal(a, b), x, -3, 25)),
        (f"density({SMEARED}, -inf, inf)", lambda x, a, b: exp_normal(a, b).logpdf(x)),
        (
            "density(integral(pdf(cauchy(a, 1), u) * pdf(normal(u, b), x), u, -inf, inf), -inf, inf)",
            lambda x, a, b: np.log(special.voigt_profile(x - a, b, 1)),
        ),
        # The text does not tell where this one bends.
        (
            "density(integral(exp(-u^2 / a) * u * pdf(normal(u^2, b), x), u, 0, 20), -3, 25)",
            lambda x, a, b: window(exp_normal(a, b), x, -3, 25),
        ),
    ],
)
def test_an_interpolated_convolution_keeps_its_digits_in_the_tails(line, peer, theta):
    x = np.r_[0, np.linspace(-2.9, 24.9, 40)]
    found = model_of(line, x).evaluated(np.array(theta, float))[0].log_densities()
    assert found == pytest.approx(peer(x, *theta), abs=1e-7)


def test_a_fused_convolution_has_the_right_slopes_where_its_edge_moves():
    x = np.r_[np.random.default_rng(10).uniform(-1, 7, 50), 6]
    model = model_of("density(integral(pdf(normal(u, b), x), u, 0, a), -12, 20)", x)
    assert fused.suits(model)
    # The first has its edge on an event.
    thetas = np.array([[6, 0.5], [7.3, 1.1]])
    found = fused.compiled_sooner()(
        model.formulas, thetas, {"x": np.tile(x, (2, 1))}, 1.0, "scoring", np.int64(0)
    )

    def nll(theta):
        return -box_and_normal(x, *theta).sum()

    for theta, column in zip(thetas, np.transpose(found), strict=True):
        slopes = [(nll(theta + h) - nll(theta - h)) / (2 * h.sum()) for h in np.diag(1e-5 * theta)]
        assert column[0] == pytest.approx(nll(theta), rel=1e-8)
        assert column[1:3] == pytest.approx(slopes, rel=1e-5, abs=1e-5)


def test_the_fit_of_a_convolution_over_a_background(analyse):
    rng = np.random.default_rng(11)
    x = np.r_[exp_normal(2, 0.5).rvs(400, rng), rng.uniform(-3, 25, 100)]

    def nll(theta):
        return -np.log(0.8 * np.exp(window(exp_normal(*theta), x, -3, 25)) + 0.2 / 28).sum()

    line = f"mixture(0.8, density({SMEARED}, -3, 25), 0.2, uniform(-3, 25))"
    study = {"parameters": {name: {"min": 0} for name in "ab"}, "model": {"x": line}}
    peer = optimize.minimize(nll, [2, 0.5], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10})
    right = dict(zip("ab", peer.x, strict=True))
    assert_fits(analyse(study, {"x": x.tolist()}, kind="estimate"), right, 1e-5)


def test_one_program_gives_either_curvature():
    x, theta = np.random.default_rng(12).gamma(2.5, 3, 50), np.array([2.2, 3.5])
    model, (a, b) = model_of("density(x^(a - 1) * exp(-x / b), 0, inf)", x), theta
    scores = np.array([np.log(x / b) - special.digamma(a), x / b**2 - a / b])
    hessian = len(x) * np.array([[special.polygamma(1, a), 1 / b], [1 / b, 2 * x.mean() / b**3 - a / b**2]])
    for curvature, right in (("scoring", scores @ scores.T), ("hessian", hessian)):
        found = fused.either(model.formulas, theta[None], {"x": x[None]}, 1.0, curvature, np.int64(0))
        assert np.ravel(found)[1:] == pytest.approx([*-scores.sum(axis=1), *right.ravel()], rel=1e-7)
