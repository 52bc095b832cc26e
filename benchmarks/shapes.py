"""Unbinned shapes, densities and convolutions, whole command and cold: `python -m benchmarks.shapes`."""

import json
import math
import sys
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.harness import Measurement, number, run_study, table
from benchmarks.toys import PEER, peer, scaled

Z_PEAK = Path(__file__).parents[2] / "shared" / "reference" / "z_peak.csv"
POSITIVE, FIT = {"min": 0}, {"kind": "estimate"}
BALL = (
    "where(z < -a, exp(-a^2 / 2) * (1 - a / n * (a + z))^-n,"
    " where(z > b, exp(-b^2 / 2) * (1 - b / k * (b - z))^-k, exp(-z^2 / 2)))"
)
SMEARED = "integral(exp(-u / tau) / tau * pdf(normal(u, sigma), {}), u, 0, inf)"


def study(data: dict, parameters: object, line: str, outputs: dict, **more: dict) -> str:
    """Every parameter is positive."""
    keys = {"data": data, "parameters": dict.fromkeys(parameters, POSITIVE), "model": {"x": line}}
    return json.dumps(keys | more | {"outputs": outputs})


def recovery(truth: dict, toys: int) -> dict:
    return {"fit": FIT, "spread": {"kind": "recovery", "estimate": "fit", "truth": truth, "toys": toys}}


def beside_built_in(work: str, data: dict, truth: dict, line: str, built_in: str, toys: int) -> Measurement:
    runs = [run_study(study(data, truth, each, recovery(truth, toys))) for each in (line, built_in)]
    ours, theirs = (number(rows, of=next(iter(truth)), quantity="sd") for _, rows in runs)
    seconds = [timing.seconds for timing, _ in runs]
    agree, note = abs(ours / theirs - 1) < 4 / math.sqrt(toys), f"{seconds[0] / seconds[1]:.1f} times as long"
    return Measurement(f"{toys:,} toys of {work}", seconds[0], f"`{built_in}`", seconds[1], 0.5, agree, note)


def one_fit(work: str, data: dict, names: list[str], line: str, exact: str = "", **more: dict) -> Measurement:
    """`exact` is the same model in closed form."""
    timing, rows = run_study(study(data, names, line, {"fit": FIT}, **more))
    agree = {row["status"] for row in rows} == {"ok"}
    if exact:
        others = run_study(study(data, names, exact, {"fit": FIT}))[1]
        agree &= (
            abs(number(rows, quantity="log_likelihood") - number(others, quantity="log_likelihood")) < 1e-4
        )
    return Measurement(work, timing.seconds, target=5, agree=agree)


def ball() -> Measurement:
    rng = np.random.default_rng(1)
    low, high = (stats.crystalball.rvs(*tail, size=9000, random_state=rng) for tail in ((1.3, 3), (1.1, 5)))
    x = 125 + 1.7 * rng.permutation(np.r_[low[low < 0], -high[high < 0]])
    return one_fit(
        "a double crystal ball as a `density`, 2,000 events",
        {"x": x[(x > 100) & (x < 160)][:2000].tolist()},
        ["mu", "sigma", "a", "n", "b", "k"],
        f"density({BALL}, 100, 160)",
        "truncated(double_crystal_ball(mu, sigma, a, n, b, k), 100, 160)",
        define={"z": "(x - mu) / sigma"},
    )


def convolution(is_binned: bool) -> Measurement:
    x = stats.exponnorm.rvs(4, 0, 0.5, 2000, random_state=2)
    exact, names = "exp_normal(0, sigma, tau)", ["tau", "sigma"]
    if not is_binned:
        lines = f"density({SMEARED.format('x')}, -3, 25)", f"truncated({exact}, -3, 25)"
        return one_fit("a convolution by `integral`, 2,000 events", {"x": x.tolist()}, names, *lines)
    counts, edges = np.histogram(x, np.linspace(-2, 14, 101))
    data = {"x": counts.tolist(), "t": (edges[1:] - 0.08).tolist()}
    lines = f"poisson(n * {SMEARED.format('t')})", f"poisson(n * pdf({exact}, t))"
    return one_fit("a convolution by `integral`, 100 bins", data, [*names, "n"], *lines)


def resonance() -> Measurement:
    rng = np.random.default_rng(4)
    peak = 91 + 1.25 * rng.standard_cauchy(1600) + rng.normal(0, 1.8, 1600)
    x = rng.permutation(np.r_[peak, 60 + rng.exponential(20, 600)])
    shapes = (
        "density(integral(pdf(cauchy(m, 1.25), u) * pdf(normal(u, sigma), x), u, -inf, inf), 60, 120)",
        "truncated(voigt(m, sigma, 1.25), 60, 120)",
    )
    lines = (f"extended(s, {shape}, b, truncated(exponential(rate=r), 60, 120))" for shape in shapes)
    data, work = (
        {"x": x[(x > 60) & (x < 120)][:2000].tolist()},
        "a convolution over a background, 2,000 events",
    )
    return one_fit(work, data, ["s", "b", "m", "sigma", "r"], *lines)


def truncated_student() -> Measurement:
    x = stats.t.rvs(3, 10, 2, 1000, random_state=3)
    data, line = {"x": x[(x > 0) & (x < 25)].tolist()}, "truncated(student_t(nu, mu, sigma), 0, 25)"
    return one_fit("a truncated Student t, 1,000 events", data, ["nu", "mu", "sigma"], line)


def voigt(toys: int = 50_000, timed_toys: int = 1000) -> Measurement:
    truth = {"s": 1830.2, "b": 177.8, "m0": 90.752, "sigma": 1.525, "slope": 0.0556}
    peak, rest = "truncated(voigt(m0, sigma, 1.2476), 60, 120)", "truncated(exponential(rate=slope), 60, 120)"
    data, line = {"x": np.loadtxt(Z_PEAK, skiprows=1).tolist()}, f"extended(s, {peak}, b, {rest})"
    timing, rows = run_study(study(data, truth, line, recovery(truth, toys)))
    theirs, spread = (
        peer("voigt", json.dumps([*truth.values()]), timed_toys),
        number(rows, of="m0", quantity="sd"),
    )
    return Measurement(
        f"{toys:,} toys of the Voigt fit to `z_peak.csv`",
        timing.seconds,
        PEER,
        scaled(theirs, timed_toys, toys),
        10,
        abs(theirs["answer"] / spread - 1) < 4 / math.sqrt(2 * timed_toys),
        f"spread {spread:.4f} and {theirs['answer']:.4f}; peer timed on {timed_toys:,} toys",
    )


WORKS = {
    "peak": partial(
        beside_built_in,
        "a peak as a `density`, 1,000 events",
        {"x": {"planned": 1000}},
        {"m": 4, "w": 1.5},
        "density(1 / ((x - m)^2 + w^2), 0, 10)",
        "truncated(cauchy(m, w), 0, 10)",
        toys=50_000,
    ),
    "slope": partial(
        beside_built_in,
        "a skewed `density`, 500 events",
        {"x": {"planned": 500}},
        {"k": 2.5, "r": 0.7},
        "density(x^(k - 1) * exp(-r * x), 0, inf)",
        "gamma(k, rate=r)",
        toys=50_000,
    ),
    "beta": partial(
        beside_built_in,
        "a bounded `density`, 500 events",
        {"x": {"planned": 500}},
        {"a": 2.5, "b": 4},
        "density(x^(a - 1) * (1 - x)^(b - 1), 0, 1)",
        "beta(a, b)",
        toys=50_000,
    ),
    "bins": partial(
        beside_built_in,
        "`binned(truncated(normal))`, 40 bins",
        {"x": {"planned": 40}, "e": np.linspace(0, 10, 41).tolist()},
        {"m": 4, "w": 2.5, "n": 2000},
        "poisson(n * binned(truncated(normal(m, w), 0, 10), e))",
        # The window holds 0.937 of the normal, so both lines expect the same counts.
        "poisson(n / 0.937 * binned(normal(m, w), e))",
        toys=300_000,
    ),
    "ball": ball,
    "binned_convolution": partial(convolution, True),
    "convolution": partial(convolution, False),
    "resonance": resonance,
    "student": truncated_student,
} | ({"voigt": voigt} if Z_PEAK.exists() else {})


def measure() -> list[Measurement]:
    return [work() for work in WORKS.values()]


if __name__ == "__main__":
    print(table([WORKS[name]() for name in sys.argv[1:]] or measure()))
