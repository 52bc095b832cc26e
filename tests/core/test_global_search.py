"""Maxima that dispersed starts miss: periods, poles, and exponentials far from their origin."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import inference
from inference.fit.global_fit import best_fit
from inference.fit.maximiser import Maximiser
from inference.frequentist.statistics.base import tuned_maximiser
from inference.model.build import build_model
from inference.model.simulate import Simulator
from inference.numerics.periodogram import FourierSums, Periodogram, lattice_steps
from inference.outputs.load import load_study
from tests.generated.families import FAMILIES

POSITIVE = {"min": 0}
TIMES = np.sort(np.random.default_rng(0).uniform(0, 300, 90))
YEARS = np.arange(1990.0, 2021, 2)


def study(line, parameters, name="y", **more):
    return {"parameters": parameters, "model": {name: line}, **more}


def noisy(mean, sigma=0.3):
    return np.random.default_rng(1).normal(mean, sigma)


def least_squares(columns, y):
    design = np.column_stack(columns)
    return np.sum((y - design @ np.linalg.lstsq(design, y)[0]) ** 2)


def test_the_periodogram_is_the_gain_of_a_weighted_fit():
    rng = np.random.default_rng(0)
    x, y, weights = rng.random(50), rng.normal(size=50), rng.uniform(0.5, 2, 50)
    terms, root = np.column_stack([np.ones(50), x]), np.sqrt(weights)
    found = Periodogram(FourierSums(x / 5, 700, 300), weights, terms)(y[None])[0]
    for place in range(0, 300, 13):
        angle = 2 * np.pi * (700 + place) * x / 5
        with_wave = least_squares([*terms.T * root, np.sin(angle) * root, np.cos(angle) * root], y * root)
        gain = (least_squares(terms.T * root, y * root) - with_wave) / 2
        assert found[place] == pytest.approx(gain, rel=2e-3, abs=1e-4)


def test_a_lattice_is_seen_through_gaps_and_rounding():
    days = np.array([0, 6, 21, 30, 47, 52, 88, 100.0])
    assert lattice_steps(days / 100) == 100
    assert lattice_steps(np.linspace(0, 1, 200).round(5)) == 199
    assert lattice_steps((TIMES - TIMES[0]) / np.ptp(TIMES)) is None


SHAPES = {
    "sine and cosine of Julian dates": (
        "normal(c + a * sin(2 * pi * (t + 2455000) / w) + b * cos(2 * pi * (t + 2455000) / w), 0.3)",
        {"w": {"min": 1, "max": 100}, "a": None, "b": None, "c": None},
        lambda t: noisy(5 + 2 * np.sin(2 * np.pi * t / 3.77 + 1)),
    ),
    "no amplitude or phase": (
        "normal(sin(w * t), s)",
        {"w": None, "s": POSITIVE},
        lambda t: noisy(np.sin(3.77 * t)),
    ),
    "damped": (
        "normal(a * exp(-t / tau) * cos(w * t + p), 0.3)",
        {"w": POSITIVE, "a": None, "tau": POSITIVE, "p": None},
        lambda t: noisy(4 * np.exp(-t / 100) * np.cos(3.77 * t + 1)),
    ),
    "a stronger harmonic": (
        "normal(a * sin(w * t + p) + b * sin(2 * w * t + q), 0.3)",
        {"w": {"min": 0.1, "max": 10}, "a": POSITIVE, "b": POSITIVE, "p": None, "q": None},
        lambda t: noisy(np.sin(3.77 * t + 1) + 2 * np.sin(2 * 3.77 * t + 2)),
    ),
    "counts that oscillate away": (
        "poisson(n * (1 - a * sin(w * t)^2))",
        {"w": {"min": 0, "max": 20}, "a": {"min": 0, "max": 1}, "n": POSITIVE},
        lambda t: np.random.default_rng(1).poisson(100 * (1 - 0.8 * np.sin(3.77 * t) ** 2)),
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_frequency_is_found_however_it_enters(analyse, shape):
    line, parameters, drawn = SHAPES[shape]
    found = analyse(study(line, parameters), {"t": TIMES, "y": drawn(TIMES)}, kind="estimate")
    assert found.row("error", "w").status == "ok"
    assert abs(found("estimate", "w") - 3.77) < 4 * found("error", "w") < 0.01


def test_two_waves_are_found_and_may_be_exchanged(analyse):
    y = noisy(2 * np.sin(8.2 * TIMES + 1) + np.sin(3.0 * TIMES))
    parameters = {"f": {"size": 2, "min": 0}, "a": {"size": 2}, "p": {"size": 2}}
    line = "normal(a[0] * sin(f[0] * t + p[0]) + a[1] * sin(f[1] * t + p[1]), 0.3)"
    found = analyse(study(line, parameters), {"t": TIMES, "y": y}, kind="estimate")
    assert sorted(found("estimate", f"f[{i}]") for i in (0, 1)) == pytest.approx([3.0, 8.2], abs=3e-3)
    assert found.row("estimate", "f[0]").status == "multimodal"


WAVE = "normal(a * sin(2 * pi * f * t + p), 0.3)"


@pytest.mark.parametrize(
    ("limits", "alias"), [({"min": 0}, 31), ({}, 31), ({"min": 60, "max": 900}, 69), ({"start": 131}, 131)]
)
def test_of_aliases_the_lowest_is_given_unless_a_start_picks_one(analyse, limits, alias):
    t = np.arange(200) / 100
    data = {"t": t, "y": noisy(2 * np.sin(2 * np.pi * 31 * t + 1))}
    found = analyse(study(WAVE, {"f": limits, "a": None, "p": None}), data, kind="estimate")
    row = found.row("estimate", "f")
    assert row.value == pytest.approx(alias, abs=0.02) and row.status == "ok" and "aliases" in row.note
    assert found("estimate", "a") > 0 and abs(found("estimate", "p")) < np.pi


NIGHTS = np.arange(80.0)


@pytest.mark.parametrize(
    ("t", "f", "phase", "more"),
    [
        (NIGHTS + np.random.default_rng(2).uniform(-0.004, 0.004, 80), 7.3, None, {}),
        (NIGHTS, 2.3, None, {"known": "normal(f, 0.05)"}),
        (NIGHTS, 0.7, {"min": 0, "max": 1.2}, {}),
    ],
    ids=["jitter", "constraint", "limited phase"],
)
def test_an_alias_that_fits_better_is_found(analyse, t, f, phase, more):
    data = {"t": t, "y": noisy(20 * np.sin(2 * np.pi * f * t + 1))} | dict.fromkeys(more, 2.25)
    model = study(WAVE, {"f": {"min": 0, "max": 10}, "a": POSITIVE, "p": phase})
    model["model"] |= more
    assert analyse(model, data, kind="estimate")("estimate", "f") == pytest.approx(f, abs=1e-3)


def test_a_prior_picks_an_alias(analyse):
    priors = {"f": "normal(2.25, 0.1)", "a": "flat", "p": "flat"}
    model = study(WAVE, {"f": {"min": 0, "max": 5}, "a": POSITIVE, "p": None}, priors=priors)
    data = {"t": NIGHTS, "y": noisy(np.sin(2 * np.pi * 2.3 * NIGHTS + 1))}
    assert analyse(model, data, kind="estimate", method="map")("estimate", "f") == pytest.approx(
        2.3, abs=2e-3
    )


def test_a_circle_has_a_sense(analyse):
    model = study("normal(a * sin(w * t + p), 0.3)", {"w": {"min": -2, "max": 2}, "a": POSITIVE, "p": None})
    model["model"]["x"] = "normal(a * cos(w * t + p), 0.3)"
    data = {"t": TIMES, "x": noisy(np.cos(1 - 0.55 * TIMES)), "y": noisy(np.sin(1 - 0.55 * TIMES))}
    row = analyse(model, data, kind="estimate").row("estimate", "w")
    assert row.status == "ok" and row.value == pytest.approx(-0.55, abs=2e-3)


def test_narrow_transits_are_found(analyse):
    t = np.sort(np.random.default_rng(3).uniform(0, 30, 500))
    y = noisy(-5 * np.exp(-((np.sin(np.pi * (t - 1) / 3.37) / 0.03) ** 2)), 1.0)
    line = "normal(-d * exp(-(sin(pi * (t - t0) / P) / 0.03)^2), 1)"
    model = study(line, {"P": {"min": 3, "max": 4}, "t0": None, "d": POSITIVE})
    assert analyse(model, {"t": t, "y": y}, kind="estimate")("estimate", "P") == pytest.approx(3.37, abs=0.01)


def test_a_phase_a_turn_on_is_no_rival(analyse):
    data = {"t": TIMES, "y": noisy(np.sin(TIMES + 2)), "f": 1 / (2 * np.pi)}
    row = analyse(study(WAVE, {"a": POSITIVE, "p": None}), data, kind="estimate").row("estimate", "p")
    assert row.status == "ok" and row.value == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(
    ("line", "limits", "mean", "says"),
    [
        (WAVE, {"min": 0}, 0 * TIMES, "higher frequencies were not searched"),
        (WAVE, {"min": 0, "max": 1e7}, np.sin(TIMES), "too large"),
        (WAVE, {"min": 0, "max": 0.1}, 3 * np.sin(3.77 * TIMES), "far less likely"),
    ],
)
def test_a_search_that_cannot_be_trusted_says_so(analyse, line, limits, mean, says):
    parameters = {"f": limits, "a": POSITIVE, "p": None}
    found = analyse(study(line, parameters), {"t": TIMES, "y": noisy(mean)}, kind="estimate")
    assert all(row.status != "ok" and says in row.note for row in found.rows)


@pytest.mark.parametrize("phase", [None, {"min": 0, "max": 2 * np.pi}])
def test_the_test_of_a_period_is_global(analyse, phase):
    """Beside toys whose periodograms are worked out by brute force."""
    t, y = TIMES[::3], noisy(0.3 * np.sin(1.1 * TIMES[::3]))
    angles = np.outer(np.linspace(0.01, 0.3, 3000), 2 * np.pi * t)
    bases = np.linalg.qr(np.stack([np.sin(angles), np.cos(angles)], axis=2))[0]
    sets = np.column_stack([y / 0.3, np.random.default_rng(2).normal(size=(len(t), 3000))])
    highest = np.max([((basis.T @ sets) ** 2).sum(axis=0) for basis in bases], axis=0)
    parameters = {"f": {"min": 0.01, "max": 0.3}, "a": POSITIVE, "p": phase}
    found = analyse(study(WAVE, parameters), {"t": t, "y": y}, kind="test", h0={"a": 0})
    assert found("statistic") == pytest.approx(highest[0], rel=2e-3)
    right = np.mean(highest[1:] >= highest[0])
    error = np.hypot(np.sqrt(right * (1 - right) / 3000), found.row("p").mc_error)
    assert found.row("p").status == "ok" and abs(found("p") - right) < 4 * error < 0.05


@pytest.mark.parametrize("limits", [{"fixed": 0.4}, {"fixed": 2.5}, {"min": 1.3}, {"min": 2.5}])
def test_toys_find_the_period_with_the_amplitude_kept_from_zero(limits):
    """As in the conditional fits of an upper limit, beside a fine grid over frequency and phase."""
    t, rng = TIMES[::3], np.random.default_rng(3)
    parameters = {"f": {"min": 0.02, "max": 0.3}, "a": limits, "p": None}
    given = study(WAVE, parameters, data={"t": t, "y": noisy(0 * t)}, outputs={"fit": {"kind": "estimate"}})
    best, toys = best_fit(build_model(load_study(given))), rng.normal(0, 0.3, (60, len(t)))
    start, batch = best.theta[:, None], {"y": toys}
    fits = Maximiser.plain(best.fitter, best.space).tuned(batch, start, start, np.empty(0, int))(
        batch, [start]
    )
    angles = 2 * np.pi * (np.linspace(0.02, 0.3, 2000)[:, None, None] * t + np.arange(48)[:, None] / 48)
    waves = max(limits.values()) * np.sin(angles).reshape(-1, len(t))
    lowest = ((waves**2).sum(axis=1)[:, None] - 2 * waves @ toys.T).min(axis=0) + (toys**2).sum(axis=1)
    f, a, p = fits.theta[:, :, None]
    assert (((toys - a * np.sin(2 * np.pi * f * t + p)) ** 2).sum(axis=1) < lowest + 1e-3).all()


@pytest.mark.parametrize("amplitude", [2.0, 0.15])
def test_the_evidence_and_posterior_of_a_period(analyse, amplitude):
    """The amplitudes are integrated in closed form, and the frequency on a fine grid."""
    y, f = noisy(amplitude * np.sin(2 * np.pi * 1.3 * TIMES)), np.linspace(0, 2, 200_001)[1:]
    logs = []
    for part in np.array_split(f, 20):
        design = np.stack([g(2 * np.pi * np.outer(part, TIMES)) for g in (np.sin, np.cos)], axis=1) / 0.3
        precision, pull = np.eye(2) + design @ design.mT, design @ (y / 0.3)
        gain = (np.linalg.solve(precision, pull[..., None])[..., 0] * pull).sum(axis=1)
        logs.append((gain - np.linalg.slogdet(precision)[1]) / 2)
    logs = np.concatenate(logs) + stats.norm.logpdf(y, 0, 0.3).sum()
    model = study(
        "normal(a * sin(2 * pi * f * t) + b * cos(2 * pi * f * t), 0.3)",
        dict.fromkeys("abf"),
        priors={"a": "normal(0, 1)", "b": "normal(0, 1)", "f": "uniform(0, 2)"},
        hypotheses={"none": {"fix": {"a": 0, "b": 0, "f": 1}}},
    )
    found = analyse(model, {"t": TIMES, "y": y}, kind="compare", hypotheses=["none", "full"])
    row = found.row("log_evidence", "full")
    assert (
        row.status == "ok"
        and abs(row.value - special.logsumexp(logs) + np.log(len(f))) < 4 * row.mc_error < 0.1
    )
    row = analyse(model, {"t": TIMES, "y": y}, kind="posterior", of="f").row("mean", "f")
    assert abs(row.value - special.softmax(logs) @ f) < 4 * row.mc_error < 0.05


def test_each_group_has_its_own_sign_and_phase(analyse):
    group, phases = np.arange(len(TIMES)) % 3, np.array([1, -2, 2.8])
    data = {"t": TIMES, "g": group, "y": noisy(2 * np.sin(3.77 * TIMES + phases[group]))}
    parameters = {"w": {"min": 1, "max": 5}, "a": {"size": 3}, "p": {"size": 3}}
    found = analyse(study("normal(a[g] * sin(w * t + p[g]), 0.3)", parameters), data, kind="estimate")
    assert {row.status for row in found.rows} == {"ok"}
    assert [found("estimate", f"p[{i}]") for i in range(3)] == pytest.approx(phases, abs=0.2)


@pytest.mark.parametrize(("shape", "power"), [("cos(t + p)", 1), ("cos(t + p)^2", 2)])
def test_a_known_frequency_has_one_phase(analyse, shape, power):
    data = {"t": TIMES, "y": noisy(2 * np.cos(TIMES + 1) ** power)}
    found = analyse(study(f"normal(a * {shape}, 0.3)", {"a": None, "p": None}), data, kind="estimate")
    assert {row.status for row in found.rows} == {"ok"} and found("estimate", "p") == pytest.approx(
        1, abs=0.1
    )


def test_uneven_data_tell_apart_the_aliases_of_even_data(analyse):
    even, uneven = np.arange(20.0), TIMES[:40]
    data = {"t": even, "u": uneven, "y": noisy(np.sin(17 * even + 1)), "z": noisy(np.sin(17 * uneven + 1))}
    model = study("normal(a * sin(w * t + p), s)", {"w": POSITIVE, "a": None, "p": None, "s": POSITIVE})
    model["model"]["z"] = "normal(a * sin(w * u + p), s)"
    row = analyse(model, data, kind="estimate").row("estimate", "w")
    assert row.status == "ok" and row.value == pytest.approx(17, abs=0.01)


def test_a_keplerian_orbit(analyse):
    mean = 2 * np.pi * (TIMES - 5) / 17.3
    eccentric = mean + 0.4 * np.sin(mean + 0.4 * np.sin(mean))
    y = noisy(3 * np.cos(2 * np.arctan(np.sqrt(1.4 / 0.6) * np.tan(eccentric / 2)) + 1))
    define = {
        "M": "2 * pi * (t - t0) / T",
        "E": "M + e * sin(M + e * sin(M))",
        "f": "2 * arctan(sqrt((1 + e) / (1 - e)) * tan(E / 2))",
    }
    parameters = {
        "T": {"min": 2, "max": 200},
        "K": POSITIVE,
        "e": {"min": 0, "max": 0.8},
        "t0": None,
        "w": None,
    }
    found = analyse(
        study("normal(K * cos(f + w), 0.3)", parameters, define=define), {"t": TIMES, "y": y}, kind="estimate"
    )
    assert {row.status for row in found.rows} == {"ok"}
    assert (found("estimate", "T"), found("estimate", "e")) == pytest.approx((17.3, 0.4), abs=0.05)


def test_fringes_about_an_unknown_centre(analyse):
    t = np.linspace(-0.3, 0.3, 100)
    y = noisy(9 * np.cos(95 * np.sin(t - 0.01)) ** 2 * np.exp(-20 * (t - 0.01) ** 2))
    line = "normal(a * cos(d * sin(t - c))^2 * exp(-20 * (t - c)^2), 0.3)"
    found = analyse(
        study(line, {"d": {"min": 0, "max": 200}, "a": None, "c": None}), {"t": t, "y": y}, kind="estimate"
    )
    assert found.row("estimate", "d").status == "ok" and found("estimate", "d") == pytest.approx(95, abs=0.3)


@pytest.mark.parametrize("body", ["jnp.sin(x)", "jax.lax.fori_loop(0, 2, lambda i, _: jnp.sin(x), x)"])
def test_a_period_inside_a_python_function(tmp_path, body):
    (file := tmp_path / "waves.py").write_text(
        "import jax, jax.numpy as jnp\n"
        f"def wave(t, T, p):\n    x = 2 * jnp.pi * t / T + p\n    return {body}\n"
    )
    parameters = {"T": {"min": 0.2, "max": 50}, "a": POSITIVE, "p": None, "s": POSITIVE}
    model = study(
        "normal(a * wave(t, T, p), s)", parameters, python=str(file), outputs={"fit": {"kind": "estimate"}}
    )
    model["data"] = {"t": TIMES[::3], "y": noisy(2 * np.sin(2 * np.pi * TIMES[::3] / 0.377 + 1))}
    row = inference.load(model, trust=True).compute("fit").rows[0]
    assert row["status"] == "ok" and row["value"] == pytest.approx(0.377, abs=1e-4)


def test_toys_keep_a_phase_near_half_a_turn_in_one_piece(analyse):
    model = study(WAVE, {"f": {"min": 0.1, "max": 1}, "a": POSITIVE, "p": None})
    data = {"t": TIMES[::4], "y": noisy(np.sin(2 * TIMES[::4] + 3.1))}
    curved, refitted = (
        analyse(model, data, kind="estimate", **more)("error", "p")
        for more in ({}, {"errors": "bootstrap", "toys": 4000})
    )
    assert refitted == pytest.approx(curved, rel=0.1)


def test_credible_intervals_of_a_frequency_cover_under_its_prior(analyse):
    outputs = {"range": {"kind": "interval", "method": "credible", "level": 0.999}}
    model = study("normal(sin(w * t), 0.3)", {"w": None}, priors={"w": "uniform(0.1, 10)"}, outputs=outputs)
    data = {"t": TIMES[::4], "y": "planned"}
    found = analyse(model, data, kind="coverage", interval="range", truth={"w": "prior"}, toys=100)
    assert found("coverage", "range") > 0.97


def test_the_maximum_is_found_with_a_pole_between_any_rows(analyse):
    for seed in range(30):
        problem = FAMILIES["pole"](np.random.default_rng(seed))
        found = analyse(problem.study, kind="estimate")
        assert found("log_likelihood") > problem.log_likelihood(problem.truth) - 1e-4, seed


@pytest.mark.parametrize(
    ("formula", "rate"),
    [("a * exp(-k * t)", 0.3), ("a / exp(k * t)", -0.2), ("a * 2^(-k * t / log(2))", 0.1)],
)
def test_an_exponential_over_calendar_years(analyse, formula, rate):
    y = np.random.default_rng(0).poisson(100 * np.exp(-rate * (YEARS - 2005)))

    def profile(k):
        shape = np.exp(-k * (YEARS - 2005))
        return stats.poisson.logpmf(y, y.sum() * shape / shape.sum()).sum()

    k = optimize.minimize_scalar(lambda k: -profile(k), (-0.5, 0.5), tol=1e-10).x
    weights = special.softmax(-k * YEARS)
    error = (y.sum() * weights @ (YEARS - weights @ YEARS) ** 2) ** -0.5
    model, data = study(f"poisson({formula})", {"a": POSITIVE, "k": None}), {"t": YEARS, "y": y}
    found = analyse(model, data, kind="estimate")
    assert (found("estimate", "k"), found("error", "k")) == pytest.approx((k, error), rel=1e-5)
    assert analyse(model, data, kind="fisher", truth={"k": k})("error", "k") == pytest.approx(error, rel=1e-4)
    found = analyse(model, data, kind="test", h0={"k": k + error}, toys=2000)
    assert found("statistic") == pytest.approx(2 * (profile(k) - profile(k + error)), abs=1e-4)
    assert found("p") == pytest.approx(0.317, abs=0.05)
    model["outputs"] = {"fit": {"kind": "estimate", "of": "k"}}
    found = analyse(model, data, kind="recovery", estimate="fit", truth={"k": k}, toys=1000)
    assert found("pull_sd", "k") == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("height", [10, 1.5])
def test_an_amplitude_that_spans_decades(analyse, height):
    y = np.random.default_rng(0).poisson(height * np.exp(-0.12 * (YEARS - 2005)))
    model, data = study("poisson(a * exp(-k * t))", {"a": POSITIVE, "k": None}), {"t": YEARS, "y": y}
    fit, refits = (analyse(model, data, kind="estimate", errors=how) for how in ("hessian", "bootstrap"))
    assert {row.status for row in refits.rows} == {"ok"} and refits("error", "a") is None
    assert refits("error", "k") == pytest.approx(fit("error", "k"), rel=0.1)
    found, rates = (
        analyse(model, data, kind="interval", of="a", via="asymptotic"),
        np.linspace(0.03, 0.23, 200_000),
    )
    for end in "lower", "upper":
        means = np.exp(np.log(found(end, "a")) - np.outer(rates, YEARS))
        fall = fit("log_likelihood") - stats.poisson.logpmf(y, means).sum(axis=1).max()
        assert 2 * fall == pytest.approx(stats.chi2.isf(0.05, 1), abs=2e-3)


@pytest.mark.parametrize(
    "formula", ["a * exp(-k * t)", "a * exp(-k * t - 0 * k^2 * t^2 / s)", "a / cosh(k * t)"]
)
def test_an_overflow_is_no_maximum(analyse, formula):
    t = 56210 + np.arange(30) / 2
    data = {"t": t, "y": noisy(0.3 * np.exp(-0.25 * (t - t[0])), 0.01), "s": 1}
    found = analyse(study(f"normal({formula}, 0.01)", {"a": None, "k": None}), data, kind="estimate")
    assert found.row("estimate", "k").status in ("failed", "unidentified")


@pytest.mark.parametrize("seed", range(4))
def test_the_edges_of_a_box_on_a_background_are_tried_at_every_event(analyse, seed):
    rng = np.random.default_rng(seed)
    x = np.sort(np.r_[rng.uniform(0, 10, 150), rng.uniform(3, 6, 80)])
    first, last = np.triu_indices(len(x), 1)
    inside, width = last - first + 1, x[last] - x[first]
    right = (inside * np.log(0.35 / width + 0.065) + (len(x) - inside) * np.log(0.065)).max()
    parameters = {"a": {"min": 0, "max": 4.5}, "b": {"min": 4.6, "max": 10}}
    model = study("mixture(0.35, uniform(a, b), 0.65, uniform(0, 10))", parameters, "x")
    assert analyse(model, {"x": x}, kind="estimate")("log_likelihood") == pytest.approx(right, abs=1e-3)


def test_a_spike_does_not_cost_a_mixture_its_proper_maximum(analyse):
    """In these data a start runs onto one event, and stays there unconverged."""
    problem = FAMILIES["peak as a fraction"](np.random.default_rng(10053))
    assert analyse(problem.study, kind="estimate")("log_likelihood") > problem.log_likelihood(problem.truth)


def test_a_plateau_is_no_maximum(analyse):
    """The rate is 5e-8 in its own units, so at any usual guess the decay has vanished."""
    problem = FAMILIES["rescaled regression decay"](np.random.default_rng(21437))
    assert analyse(problem.study, kind="estimate")("log_likelihood") > problem.log_likelihood(problem.truth)


def test_the_p_of_an_edge_in_a_mixture(analyse):
    """Beside toys whose edge is tried at every event. Wilks' theorem does not hold here."""
    rng, count, null = np.random.default_rng(0), 200, 6.0

    def log_likelihood(inside, edge):
        return inside * np.log(0.8 / edge + 0.02) + (count - inside) * np.log(0.02)

    size = (20_001, count)
    x = np.sort(
        np.where(rng.random(size) < 0.8, rng.uniform(0, null, size), rng.uniform(0, 10, size)), axis=1
    )
    q = log_likelihood(np.arange(1, count + 1), x).max(axis=1) - log_likelihood((x <= null).sum(axis=1), null)
    model = study("mixture(0.8, uniform(0, a), 0.2, uniform(0, 10))", {"a": {"min": 0, "max": 10}}, "x")
    observed = np.argsort(q)[17_000]
    found = analyse(model, {"x": x[observed]}, kind="test", h0={"a": null}, toys=2000)
    assert found("statistic") == pytest.approx(2 * q[observed], abs=1e-3)
    assert found.row("p").status == "ok" and abs(found("p") - 0.15) < 4 * found.row("p").mc_error < 0.04


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("amplitude", [0.03, 0.3, 1.0, 3.0])
def test_toys_of_a_wave_of_given_amplitude_reach_the_maximum_of_a_fine_grid(amplitude, is_held):
    rng = np.random.default_rng(7)
    t = np.sort(rng.uniform(0, 30, 25))
    parameters = {"a": POSITIVE if is_held else {"fixed": amplitude}, "f": {"min": 0.5, "max": 3}}
    study = {
        "data": {"t": t.tolist(), "y": rng.normal(amplitude * np.sin(1.3 * t)).tolist()},
        "parameters": {**parameters, "phase": None},
        "model": {"y": "normal(a * sin(f * t + phase), 1)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    model, theta = build_model(load_study(study)), np.array([[amplitude], [1.3], [0.0]])
    toys = Simulator(model, theta[:, 0]).draw(rng, 60)
    plan = tuned_maximiser(model, theta, toys)
    if is_held:
        space = plan.space.holding(np.array([0]), theta[:1])
        plan = Maximiser.plain(plan.fitter, space).tuned(toys, theta, theta, plan.positions)
    plan, fits = plan.counted(toys, theta)
    # A limit's plan is costed at one amplitude, and serves all the others.
    assert plan.steps < 200 or not is_held
    fitted = amplitude * np.sin(np.outer(fits.theta[1], t) + fits.theta[2, :, None])
    found = ((toys["y"] - fitted) ** 2).sum(1)
    angles = np.linspace(0.5, 3, 500)[:, None, None] * t + np.linspace(0, 2 * np.pi, 60)[:, None]
    waves = amplitude * np.sin(angles).reshape(-1, len(t))
    on_grid = ((toys["y"] ** 2).sum(1) + ((waves**2).sum(1)[:, None] - 2 * waves @ toys["y"].T)).min(axis=0)
    assert (found < on_grid + 0.02).all()
