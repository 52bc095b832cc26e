"""Expected data where no mean stands for a line: events, a fitted scatter, and latent values."""

import numpy as np
import pytest
import yaml
from scipy import integrate, stats

import inference
from inference.errors import InvalidStudy

PEAK = """
data: {m: planned}
parameters: {s: {min: 0}, b: {min: 0}}
model: {m: "extended(s, normal(5, 0.1), b, truncated(exponential(scale=4), 0, 10))"}
"""
SIGNAL, BACKGROUND = stats.norm(5, 0.1).pdf, stats.truncexpon(2.5, scale=4).pdf


def integral(function):
    return integrate.quad(function, 0, 10, points=[4.5, 5, 5.5], limit=200)[0]


def test_events_have_the_expected_information_and_significance(analyse):
    def intensity(m):
        return 20 * SIGNAL(m) + 500 * BACKGROUND(m)

    shapes = (SIGNAL, BACKGROUND)
    information = [[integral(lambda m, f=f, g=g: f(m) * g(m) / intensity(m)) for f in shapes] for g in shapes]
    fit = analyse(PEAK, kind="estimate", asimov={"s": 20, "b": 500})
    assert [fit("estimate", name) for name in "sb"] == pytest.approx([20, 500], rel=1e-6)
    assert fit("error", "s") == pytest.approx(np.linalg.inv(information)[0, 0] ** 0.5, rel=1e-5)
    q = 2 * integral(lambda m: intensity(m) * np.log(intensity(m) / (520 * BACKGROUND(m))))
    test = analyse(PEAK, kind="test", h0={"s": 0}, via="asymptotic", asimov={"s": 20, "b": 500})
    assert test("z") == pytest.approx(q**0.5, rel=1e-5)
    (figure, *_) = fit.result.figures()
    assert "beyond" not in figure.caption


@pytest.mark.parametrize("elsewhere", [2.0, 3.1234, 7.77])
def test_a_narrow_peak_is_resolved_wherever_a_hypothesis_puts_it(analyse, elsewhere):
    study = yaml.safe_load(PEAK.replace("normal(5, 0.1)", "normal(m0, 0.002)"))
    study["parameters"]["m0"] = {"min": 1, "max": 9}

    def term(m):
        intensity = 20 * stats.norm.pdf(m, 5, 0.002) + 5000 * BACKGROUND(m)
        return intensity * np.log(intensity / (5020 * BACKGROUND(m)))

    # Elsewhere the events are background alone, so the best signal there is none.
    q = 2 * integrate.quad(term, 0, 10, points=[4.98, 5, 5.02], limit=200)[0]
    truth = {"s": 20, "b": 5000, "m0": 5}
    test = analyse(study, kind="test", h0={"m0": elsewhere}, via="asymptotic", asimov=truth)
    assert test("statistic") == pytest.approx(q, rel=1e-4)


def test_a_million_expected_events(analyse):
    shapes = (SIGNAL, BACKGROUND)

    def entry(f, g):
        return integral(lambda m: f(m) * g(m) / (2e-3 * SIGNAL(m) + BACKGROUND(m))) / 1e6

    covariance = np.linalg.inv([[entry(f, g) for f in shapes] for g in shapes])
    fit = analyse(PEAK, kind="estimate", asimov={"s": 2000, "b": 1e6})
    assert [fit("estimate", "s"), fit("error", "s")] == pytest.approx(
        [2000, covariance[0, 0] ** 0.5], rel=1e-5
    )


def test_events_of_two_observables(analyse):
    study = yaml.safe_load(PEAK)
    study["data"]["t"], study["parameters"] = "planned", {"s": {"min": 0}, "tau": {"min": 0}}
    study["model"] = {
        "m, t": "extended(s, product(normal(0, 1), exponential(scale=tau)), "
        "300, product(uniform(-9, 9), exponential(scale=1)))"
    }
    m, t = np.linspace(-9, 9, 361)[:, None], np.linspace(0, 60, 6001)
    signal = stats.norm.pdf(m) * stats.expon(scale=2).pdf(t)
    slopes, intensity = np.array([signal, 50 * signal * (t - 2) / 4]), 50 * signal + 300 / 18 * np.exp(-t)
    information = integrate.simpson(integrate.simpson(slopes * slopes[:, None] / intensity, x=t), x=m[:, 0])
    fit = analyse(study, kind="estimate", asimov={"s": 50, "tau": 2})
    assert [fit("estimate", name) for name in ("s", "tau")] == pytest.approx([50, 2], rel=1e-4)
    errors = np.diag(np.linalg.inv(information)) ** 0.5
    assert [fit("error", name) for name in ("s", "tau")] == pytest.approx(errors, rel=1e-3)


def test_a_fitted_scatter_has_its_expected_likelihood(analyse):
    x = np.array([0.0, 1, 2, 4, 7, 8])
    study = f"{{data: {{x: {x.tolist()}, y: planned}}, parameters: {{a: , b: , s: {{min: 0}}}}}}"
    study = yaml.safe_load(study) | {"model": {"y": "normal(a + b * x, s)"}}
    truth = {"a": 1, "b": 0.5, "s": 2}
    fit = analyse(study, kind="estimate", errors="hessian", asimov=truth)
    assert [fit("estimate", name) for name in truth] == pytest.approx([1, 0.5, 2], abs=1e-5)
    assert (fit("error", "b"), fit("error", "s")) == pytest.approx(
        (2 / x.std() / 6**0.5, 2 / 12**0.5), rel=1e-4
    )
    test = analyse(study, kind="test", h0={"b": 0}, via="asymptotic", asimov=truth)
    assert test("statistic") == pytest.approx(6 * np.log(1 + 0.25 * x.var() / 4), rel=1e-4)


def test_group_effects_have_their_expected_spread(analyse):
    study = {
        "data": {"g": np.repeat(list("abcdef"), 4).tolist(), "y": {"planned": 24}},
        "parameters": {"mu": None, "tau": {"min": 0}, "s": {"min": 0}, "u": {"index": "g"}},
        "model": {"u": "normal(0, tau)", "y": "normal(mu + u[g], s)"},
    }
    fit = analyse(study, kind="estimate", asimov=(truth := {"mu": 3, "tau": 2, "s": 1}))
    assert [fit("estimate", name) for name in truth] == pytest.approx([3, 2, 1], abs=1e-3)
    assert fit("error", "mu") == pytest.approx(((4 + 1 / 4) / 6) ** 0.5, rel=1e-3)


def test_a_latent_background_keeps_what_open_data_say_of_it(analyse):
    study = {
        "data": {"n": 9999, "control": 120},
        "parameters": {"s": None, "b": None},
        "model": {"b": "normal(100, 10)", "control": "normal(b, 10)", "n": "normal(s + b, 5)"},
        "blind": {"observed": "n", "truth": {"s": 7}},
    }
    fit = analyse(study, kind="estimate")
    assert (fit("estimate", "s"), fit("error", "s")) == pytest.approx((7, 75**0.5), rel=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [("negative_binomial(mu, 3)", "no single count"), ("normal(mu * lag(y, 0), 1)", "earlier rows")],
)
def test_lines_that_nothing_stands_for_are_refused(line, message):
    study = {"data": {"y": [1, 2, 4]}, "parameters": {"mu": {"min": 0}}, "model": {"y": line}}
    with pytest.raises(InvalidStudy, match=message):
        inference.load(study | {"outputs": {"fit": {"kind": "estimate", "asimov": {"mu": 1}}}})
