"""Every output kind on every family of model, at a usual size and at ten times that.

`python -m benchmarks.breadth [FAMILY…]` prints each output's seconds, and each study's peak memory.
"""

import json
import sys
import tempfile
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import CORES, INFERENCE, Measurement, Timing, table, timed

ROOT = Path(__file__).resolve().parent.parent
SCALES = (1, 10)
THROUGH_PYTHON = (
    "import sys, inference; study = inference.load(sys.argv[1]); [study.compute(n) for n in study.outputs]"
)


@dataclass(frozen=True)
class Family:
    """A model with a signal `s` and a background `b`, both positive."""

    data: dict[str, Any]
    model: dict[str, str]
    # The true value of `b`, and of any parameter but `s`.
    truth: dict[str, float]
    parameters: dict[str, Any] = field(default_factory=dict)
    priors: dict[str, str] = field(default_factory=dict)
    sections: dict[str, Any] = field(default_factory=dict)


def counting(rng, scale):
    data = {"on": round(9 * scale + 6 * scale**0.5), "off": 27 * scale, "size": scale}
    return Family(
        data, {"on": "poisson(sqrt(size) * s + size * b)", "off": "poisson(3 * size * b)"}, {"b": 9}
    )


def binned(rng, scale):
    x = np.linspace(0, 1, 40 * scale)
    n = rng.poisson(6 / scale**0.5 * np.exp(-(((x - 0.4) / 0.06) ** 2)) + 30 * np.exp(-x))
    line = "poisson(s / sqrt(size) * exp(-((x - 0.4) / 0.06)^2) + b * exp(-x))"
    return Family({"x": x, "n": n, "size": scale}, {"n": line}, {"b": 30})


def unbinned(rng, scale):
    x = np.r_[rng.normal(2, 0.1, round(9 * scale**0.5)), rng.exponential(3, 200 * scale)]
    line = "extended(2 * sqrt(size) * s, normal(2, 0.1), 10 * size * b, exponential(scale=3))"
    return Family({"x": x, "size": scale}, {"x": line}, {"b": 20})


def correlated(rng, scale):
    x = np.linspace(0, 1, 30 * scale)
    cov = 4 * scale * (np.eye(len(x)) + 0.1 * np.exp(-np.abs(x[:, None] - x) * len(x) / 3))
    data = {"x": x, "cov": cov, "y": rng.multivariate_normal(20 * np.exp(0.15 * x), cov)}
    return Family(data, {"y": "mvnormal(b * exp(s * x / 30), cov)"}, {"b": 20})


def latent(rng, scale):
    x = np.resize([0.0, 1.0], 12 * scale) / scale**0.5
    n = rng.poisson(np.exp(rng.normal(np.log(10 + 5 * x), 0.2)))
    model = {"u": "normal(0, 0.2)", "n": "poisson((b + s * x) * exp(u))"}
    return Family({"x": x, "n": n}, model, {"b": 10}, {"u": {"size": len(x)}})


def workspace(rng, scale):
    x = np.linspace(0, 1, 5 * scale)
    signal, top, other = 2 * x**2 / scale**0.5, 3 * np.exp(-x), np.full(len(x), 8.0)
    tilts = {f"tilt{k}": [(top * (1 + sign * 0.05 * x**k)).tolist() for sign in (-1, 1)] for k in (1, 2)}
    samples = {
        "signal": {"nominal": "signal", "times": "s", "norm": {"lumi": [0.97, 1.03]}},
        "top": {"nominal": "top", "times": "b", "shape": tilts, "stat_error": "0.04 * top"},
        "other": {"nominal": "other", "norm": {"lumi": [0.97, 1.03], "theory": [0.85, 1.2]}},
    }
    data = {"n": rng.poisson(5 * signal + 10 * top + other), "signal": signal, "top": top, "other": other}
    priors = {**dict.fromkeys(("lumi", "theory", *tilts), "normal(0, 1.5)"), "staterror_SR": "normal(1, 0.1)"}
    channels = {"SR": {"observed": "n", "samples": samples}}
    return Family(data, {}, {"b": 10}, priors=priors, sections={"channels": channels})


def period(rng, scale):
    t = np.sort(rng.uniform(0, 60, 30 * scale))
    data = {
        "t": t,
        "y": rng.normal(20 + 5 * np.sin(2 * np.pi * 0.21 * t + 1), 4.5 * scale**0.5),
        "size": scale,
    }
    return Family(
        data,
        {"y": "normal(b + s * sin(2 * pi * f * t + phase), 4.5 * sqrt(size))"},
        {"b": 20, "f": 0.21, "phase": 1},
        {"f": {"min": 0.05, "max": 0.5}, "phase": {"min": -np.pi, "max": np.pi}},
        {"f": "uniform(0.05, 0.5)", "phase": "uniform(-pi, pi)"},
    )


def mixed(rng, scale):
    group, x = np.repeat(np.arange(8 * scale), 6), np.tile(np.linspace(0, 1, 6), 8 * scale) / scale**0.5
    y = rng.normal(20 + 5 * x + rng.normal(0, 3, 8 * scale)[group], 4)
    return Family(
        {"group": group, "x": x, "y": y},
        {"u": "normal(0, tau)", "y": "normal(b + s * x + u[group], sigma)"},
        {"b": 20, "tau": 3, "sigma": 4},
        {"u": {"index": "group"}, "tau": {"min": 0}, "sigma": {"min": 0}},
        {"tau": "half_normal(5)", "sigma": "gamma(10, scale=0.4)"},
    )


def ode(rng, scale):
    t = np.linspace(0.5, 12, 15 * scale)
    y = rng.normal(18 / (1 + 17 * np.exp(-0.54 * t)), 1.5 * scale**0.5)
    states = {
        "N": {"initial": 1, "rate": "0.6 * N * (1 - N / b) - s * P * N / 80"},
        "P": {"initial": 1, "rate": "0.1 * (N / b - P)"},
    }
    data, line = {"t": t, "y": y, "size": scale}, "normal(N, 1.5 * sqrt(size))"
    return Family(data, {"y": line}, {"b": 20}, sections={"ode": {"time": "t", "states": states}})


def series(rng, scale):
    x, noise = np.cos(np.arange(48 * scale) / 3) / scale**0.5, rng.normal(0, 10, 48 * scale)
    y = np.array([*accumulate(10 + 5 * x + noise, lambda last, new: new + 0.5 * last, initial=20)][1:])
    line, prior = "normal(b + s * x + phi * lag(y, first=20), 10)", {"phi": "uniform(-1, 1)"}
    return Family({"x": x, "y": y}, {"y": line}, {"b": 10, "phi": 0.5}, {"phi": {"min": -1, "max": 1}}, prior)


FAMILIES = {
    family.__name__: family
    for family in (counting, binned, unbinned, correlated, latent, workspace, period, mixed, ode, series)
}


def study_of(name: str, scale: int) -> dict:
    family = FAMILIES[name](np.random.default_rng(scale), scale)
    truth = {"truth": {"s": 5, **family.truth}}
    return {
        "data": {name: np.asarray(values).tolist() for name, values in family.data.items()},
        "parameters": {"s": {"min": 0}, "b": {"min": 0}, **family.parameters},
        "model": family.model,
        **family.sections,
        "priors": {
            "s": "half_normal(10)",
            "b": f"gamma(20, scale={family.truth['b'] / 20})",
            **family.priors,
        },
        "hypotheses": {"none": {"fix": {"s": 0}}},
        "outputs": {
            "estimate": {"kind": "estimate"},
            "fisher": {"kind": "fisher", **truth},
            "interval": {"kind": "interval", "of": "s"},
            "cls": {"kind": "interval", "of": "s", "method": "cls"},
            "region": {"kind": "region", "of": ["s", "b"]},
            "test": {"kind": "test", "h0": "none"},
            "adjust": {"kind": "adjust", "tests": ["test"]},
            "goodness_of_fit": {"kind": "goodness_of_fit"},
            "posterior": {"kind": "posterior"},
            "compare": {"kind": "compare", "hypotheses": ["none", "full"]},
            "predictive": {"kind": "predictive"},
            "power": {"kind": "power", "test": "test", **truth},
            "roc": {"kind": "roc", "test": "test", **truth},
            "coverage": {"kind": "coverage", "interval": "interval", **truth},
            "recovery": {"kind": "recovery", "estimate": "estimate", **truth},
            "calibration": {"kind": "calibration", "posterior": "posterior"},
            "simulate": {"kind": "simulate", **truth},
        },
    }


def through_command(family: str, scale: int) -> tuple[Timing, dict[str, float]]:
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("study.yaml").write_text(json.dumps(study_of(family, scale)))
        timing = timed([*INFERENCE, "run", "study.yaml", "--no-report"], folder)
        return timing, json.loads((folder / "results/study/provenance.json").read_text())["timings"][
            "output_seconds"
        ]


def three_ways() -> list[Measurement]:
    with tempfile.TemporaryDirectory() as name:
        (study := Path(name) / "study.yaml").write_text(json.dumps(study_of("binned", 1)))
        snakemake = [
            sys.executable,
            "-m",
            "snakemake",
            "--snakefile",
            str(ROOT / "Snakefile"),
            "--cores",
            str(CORES),
        ]
        ways = {
            "the command, with its report": [*INFERENCE, "run", str(study), "--results", "command"],
            "plain Snakemake, with its report": [*snakemake, "--config", f"study={study}"],
            "`.compute`, on one core": [sys.executable, "-c", THROUGH_PYTHON, str(study)],
        }
        return [
            Measurement(f"all kinds on the binned model through {way}", timed(line, Path(name)).seconds)
            for way, line in ways.items()
        ]


def grid(families: list[str]) -> str:
    """A cell holds the seconds at the usual size, and at ten times that."""
    runs = {family: [through_command(family, scale) for scale in SCALES] for family in families}
    rows = {
        output: [[f"{seconds.get(output, 0):.1f}" for _, seconds in pair] for pair in runs.values()]
        for output in study_of("counting", 1)["outputs"]
    }
    rows["whole command"] = [[f"{timing.seconds:.0f}" for timing, _ in pair] for pair in runs.values()]
    rows["largest process, MB"] = [
        [f"{timing.megabytes:.0f}" for timing, _ in pair] for pair in runs.values()
    ]
    lines = [
        ["output", *families],
        ["---"] * (len(families) + 1),
        *([name, *map(" / ".join, cells)] for name, cells in rows.items()),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def measure() -> list[Measurement]:
    return three_ways()


if __name__ == "__main__":
    print(grid(sys.argv[1:] or list(FAMILIES)))
    if not sys.argv[1:]:
        print(table(measure()))
