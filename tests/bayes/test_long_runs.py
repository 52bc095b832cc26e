"""Runs too long to keep, against closed forms; and the warp of skewed coordinates."""

import numpy as np
import pytest
from scipy import signal, stats

from inference.bayes import store
from inference.numerics.sampling.diagnostics import effective_size
from inference.numerics.sampling.running import RunningSummary
from inference.numerics.sampling.state import State
from inference.numerics.sampling.trace import ThinnedTrace, Trace
from inference.numerics.sampling.warp import Warp, better_warp


def autoregression(phi, shape, seed=0):
    """Standard normal series, whose ESS is (1 - phi) / (1 + phi) of their length."""
    noise = np.random.default_rng(seed).normal(0, np.sqrt(1 - phi**2), (*shape[:-1], shape[-1] + 500))
    return signal.lfilter([1], [1, -phi], noise)[..., 500:]


def summary_of(draws):
    first, *later = np.array_split(draws, 7, axis=-1)
    summary = RunningSummary.of(first)
    for stretch in later:
        summary.add(stretch)
    return summary


@pytest.mark.parametrize("phi", [-0.3, 0.5, 0.95])
def test_running_summaries_scatter_as_their_errors_say(phi):
    draws = 1e6 + autoregression(phi, (150, 8, 1501))
    summary, size = summary_of(draws), 8 * 1501 * (1 - phi) / (1 + phi)
    found = summary.estimates()
    assert found["mean"][0] == pytest.approx(draws.mean(axis=(1, 2)), abs=1e-8)
    assert found["sd"][0] == pytest.approx(draws.std(axis=(1, 2)))
    for name, right in {"mean": 1e6, "sd": 1, "median": 1e6, "q05": 1e6 + stats.norm.ppf(0.05)}.items():
        value, error = found[name]
        assert np.isfinite(error).mean() > 0.7
        assert np.sqrt(np.nanmean(((value - right) / error) ** 2)) == pytest.approx(1, abs=0.25), name
    assert np.median(summary.diagnostics().ess_bulk) == pytest.approx(size, rel=0.1)
    assert np.median(effective_size(draws - 1e6)) == pytest.approx(size, rel=0.1)


def test_running_r_hat_sees_a_shifted_or_wider_chain_and_a_drift():
    draws = autoregression(0.2, (5, 4, 2000))
    draws[1, 0] += 0.6
    draws[2, 0] *= 2
    draws[3, :, 1000:] += 0.6
    draws[4] = 3
    r_hat = summary_of(draws).diagnostics().r_hat
    assert r_hat[0] < 1.003 and r_hat[1:4].min() > 1.02 and np.isnan(r_hat[4])


def test_running_quantiles_land_on_atoms():
    normal = autoregression(0, (4, 2000))
    found = summary_of(np.array([np.minimum(normal, 1), np.maximum(normal, -1)])).estimates()
    assert (found["q95"][0][0], found["q05"][0][1]) == pytest.approx((1, -1), abs=1e-12)


def test_a_trace_is_thinned_evenly_within_its_room():
    kept, drawn = ThinnedTrace(150), 0
    for count in (90, 33, 401, 1, 7, 500):
        numbers = drawn + np.arange(count)[:, None]
        kept.add(Trace(numbers[..., None], numbers, numbers, numbers, numbers < 0))
        drawn += count
    assert kept.step == 8 and kept.whole.x.ravel().tolist() == list(range(0, drawn, 8))


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr(store, "MOST_STORED", 70_000)
    monkeypatch.setattr("inference.bayes.sample.AT_ONCE", 20_000)


@pytest.mark.usefixtures("little_room")
@pytest.mark.parametrize("length", [{"ess": 30_000, "chains": 64}, {"draws": 1500, "chains": 32}])
def test_summaries_are_of_every_draw_though_few_are_kept(compute, schools, length):
    study = {**schools, "define": {"large": "tau > 1", "odd": "log(tau - 0.001)"}}
    found = compute(study, of=["tau", "large", "odd"], **length)
    assert found.answers.result().draws.posterior["tau"].size <= 7000
    assert found("ess_bulk", "tau") > 30_000 and found.row("mean", "tau")["mc_error"] < 0.02
    tau, sigma, y = np.linspace(0, 300, 300_001), *(np.array(schools["data"][k]) for k in ("sigma", "y"))
    # With mu and the effects integrated out.
    weights = 1 / (sigma**2 + tau[:, None] ** 2)
    precision = weights.sum(axis=1) + 1 / 25
    logs = np.log(weights).sum(axis=1) - np.log(precision) - weights @ y**2 + (weights @ y) ** 2 / precision
    mass = np.exp(logs / 2) / (25 + tau**2)
    mass /= mass.sum()
    found.agrees(mass @ tau, "mean", "tau")
    found.agrees(np.sqrt(mass @ tau**2 - (mass @ tau) ** 2), "sd", "tau")
    for name, p in (("q05", 0.05), ("median", 0.5), ("q95", 0.95)):
        found.agrees(np.interp(p, np.cumsum(mass), tau), name, "tau")
    found.agrees(mass[tau > 1].sum(), "mean", "large")
    assert (found("q05", "large"), found("median", "large")) == (0, 1)
    assert found.row("mean", "odd")["status"] == "failed"


@pytest.mark.usefixtures("little_room")
def test_a_long_definition_counts_against_the_room(compute, schools):
    found = compute({**schools, "define": {"line": "mu + arange(50)"}}, of="line")
    assert found.answers.result().draws.posterior["line"].size <= 100 * 64 * 50
    assert found("mean", "line[49]") - found("mean", "line[0]") == pytest.approx(49)
    assert "running sums" in found.answers.result().procedure


@pytest.mark.usefixtures("little_room")
def test_an_interval_keeps_more_draws_of_its_own_quantity(compute, schools):
    found = compute(schools, "interval", of="mu", method="credible", ess=30_000, level=0.5)
    # 7,000 draws would give 0.05.
    assert found.row("upper")["mc_error"] < 0.035
    found.agrees(
        compute(schools, "interval", of="mu", method="credible", level=0.5)("upper"), "upper", within=0.2
    )


def log_exponential(x):
    """The logarithms of exponential variables, mirrored in the second column; the third is normal."""
    u = x[:, :2] * [1, -1]
    value = (u - np.exp(u)).sum(axis=1) - x[:, 2] ** 2 / 2
    return value, np.column_stack([(1 - np.exp(u)) * [1, -1], -x[:, 2]])


def test_a_warp_makes_skewed_coordinates_normal_and_keeps_their_density():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.log(rng.exponential(size=(2000, 2))) * [1, -1], rng.normal(size=2000)])
    warp = better_warp(log_exponential, x, np.arange(3), Warp())
    z, value, gradient = warp.inwards(State.at(log_exponential, x))
    assert warp.columns.tolist() == [0, 1] and np.abs(stats.skew(z)).max() < 0.25
    assert warp.outwards(z) == pytest.approx(x)
    step = 1e-6 * np.ones(3)
    ends = [warp.pulled_back(log_exponential, z + side * step)[0] for side in (-1, 1)]
    assert (ends[1] - ends[0]) / 2 == pytest.approx(gradient @ step, abs=1e-10)
    jacobian = np.prod((warp.outwards(z + step) - warp.outwards(z - step)) / 2 / step, axis=1)
    assert np.ptp(value - log_exponential(x)[0] - np.log(np.abs(jacobian))) < 1e-6
    assert better_warp(log_exponential, x, np.arange(3), warp) is warp
