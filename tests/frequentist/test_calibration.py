"""A count with an uncertain background: the defaults hold their rates, and the asymptotic answers do not.

The true rates are sums over all outcomes, with every fit in closed form.
"""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

TAU = 2
ON_OFF = {
    "seed": 7,
    "parameters": {"s": {"min": 0}, "b": {"min": 0}},
    "model": {"on": "poisson(s + b)", "off": f"poisson({TAU} * b)"},
}
PLANNED = {**ON_OFF, "data": {"on": "planned", "off": "planned"}}
COUNTS = np.arange(75)
ON, OFF = np.meshgrid(COUNTS, COUNTS, indexing="ij")


def background_given(s, on, off):
    rest = on + off - (1 + TAU) * s
    return (rest + np.sqrt(rest**2 + 4 * (1 + TAU) * off * s)) / (2 * (1 + TAU))


def log_likelihood(s, b):
    return special.xlogy(ON, s + b) + special.xlogy(OFF, b) - s - (1 + TAU) * b


def ratios(s):
    best = np.maximum(ON - OFF / TAU, 0)
    fits = [log_likelihood(value, background_given(value, ON, OFF)) for value in (best, s)]
    return 2 * (fits[0] - fits[1])


def chances(s, b):
    return np.outer(stats.poisson.pmf(COUNTS, s + b), stats.poisson.pmf(COUNTS, TAU * b))


def p_value(s, on, off, q=None):
    q = ratios(s) if q is None else q
    return chances(s, background_given(s, on, off))[q >= q[on, off] - 1e-9].sum()


def rejection_rates(s, b, alpha, threshold):
    """Of the calibrated test of the true s, and of the asymptotic one."""
    weights, q = chances(s, b), ratios(s)
    rejected = [
        weights[o] for o in zip(*np.nonzero(weights > 1e-7), strict=True) if p_value(s, *o, q) <= alpha
    ]
    return sum(rejected), weights[q > threshold].sum()


@pytest.mark.parametrize("seed", range(3))
def test_intervals_and_tests_are_those_whose_rates_are_summed(analyse, seed):
    on, off = np.random.default_rng(seed).poisson([7, 3]).tolist()
    data = {"on": on, "off": off}
    assert analyse(ON_OFF, data, kind="test", h0={"s": 0})("p") == approx(p_value(0, on, off), rel=1e-6)
    grid = np.arange(0, 20, 0.02)
    accepted = grid[[p_value(s, on, off) > 0.1 for s in grid]]
    found = analyse(ON_OFF, data, kind="interval", of="s", level=0.9)
    assert [found("lower"), found("upper")] == approx(accepted[[0, -1]], abs=0.03)


def test_the_default_test_holds_its_size_and_the_asymptotic_one_does_not(analyse):
    backgrounds = [0.25, 0.5, 1, 2, 4, 8]
    default, asymptotic = np.array(
        [rejection_rates(0, b, 0.05, stats.norm.isf(0.05) ** 2) for b in backgrounds]
    ).T
    assert default.max() <= 0.05 and asymptotic.max() > 0.065
    for via, right in (("auto", default), ("asymptotic", asymptotic)):
        study = {**PLANNED, "outputs": {"excess": {"kind": "test", "h0": {"s": 0}, "via": via}}}
        found = analyse(study, kind="power", test="excess", truth={"s": 0, "b": backgrounds})
        assert [row.value for row in found.all("size")] == approx(right, abs=0.003)


def test_the_default_interval_covers_and_the_asymptotic_one_does_not(analyse):
    signals, backgrounds = [0.5, 1, 2, 3, 5], [0.3, 1, 3]
    rates = {(s, b): rejection_rates(s, b, 0.1, stats.chi2.ppf(0.9, 1)) for s in signals for b in backgrounds}
    default, asymptotic = 1 - np.array(list(rates.values())).T
    assert default.min() > 0.89 and asymptotic.min() < 0.85
    for column, method in enumerate(("neyman", "profile")):
        study = {
            **PLANNED,
            "outputs": {"range": {"kind": "interval", "of": "s", "level": 0.9, "method": method}},
        }
        found = analyse(study, kind="coverage", interval="range", truth={"s": signals, "b": 0.3})
        right = [1 - rates[s, 0.3][column] for s in signals]
        assert [row.value for row in found.all("coverage")] == approx(right, abs=0.003)
