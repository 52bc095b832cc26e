"""Differential equations and series, by whole cold commands: `python -m benchmarks.dynamics`."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal

from benchmarks import posteriordb
from benchmarks.harness import CORES, Measurement, number, run_study, table, timed
from benchmarks.peers.ode import CASES, PELTS

ROOT = Path(__file__).parents[1]
PEER_PYTHON = os.environ.get("INFERENCE_PEERS", sys.executable)
ESS, REFITS, PEER_REFITS, SEEDS = 4000, 10_000, 40, 10
POINTS = 1_000_000
# An ESS is itself only known to some 5%.
ENOUGH = 0.95
HARES = """
data: {pelts: {file: data.csv}}
parameters: {%s}
ode:
  time: t
  states:
    u: {initial: u0, rate: (alpha - beta * v) * u}
    v: {initial: v0, rate: (delta * u - gamma) * v}
model:
  hares: lognormal(log(u), sigma_u)
  lynx: lognormal(log(v), sigma_v)
priors: {%s}
outputs: {belief: {kind: posterior}}
"""
PRIORS = {
    **dict.fromkeys(("alpha", "gamma"), "normal(1, 0.5)"),
    **dict.fromkeys(("beta", "delta"), "normal(0.05, 0.05)"),
    **dict.fromkeys(("u0", "v0"), "lognormal(log(10), 1)"),
    **dict.fromkeys(("sigma_u", "sigma_v"), "lognormal(-1, 1)"),
}
EPIDEMIC = """
data: {day: 1 + arange(20), n: %s}
parameters: {beta: {min: 0}, gamma: {min: 0}}
ode:
  time: day
  states:
    S: {initial: 798, rate: -beta * S * I / 800}
    I: {initial: 2, rate: beta * S * I / 800 - gamma * I}
model: {n: poisson(I)}
outputs: {fit: {kind: estimate, errors: bootstrap, toys: %d}}
"""
STAT5 = """
seed: %d
data: {blots: {file: data.csv}, V: 0.45 / 1.4, c: 0.107}
parameters: {%s}
define:
  k: k_phos * 1.25e-7 * exp(-degradation * t)
  all_A: AB + c * A + 2 * c * AA
  all_B: AB + (1 - c) * B + 2 * (1 - c) * BB
ode:
  time: t
  states:
    A: {initial: 207.6 * 0.693, rate: -2 * k * A^2 - k * A * B + V * (2 * out_homo * nAA + out_hetero * nAB)}
    B: {initial: 207.6 * 0.307, rate: -2 * k * B^2 - k * A * B + V * (2 * out_homo * nBB + out_hetero * nAB)}
    AA: {initial: 0, rate: k * A^2 - in_homo * AA}
    BB: {initial: 0, rate: k * B^2 - in_homo * BB}
    AB: {initial: 0, rate: k * A * B - in_hetero * AB}
    nAA: {initial: 0, rate: in_homo * AA / V - out_homo * nAA}
    nBB: {initial: 0, rate: in_homo * BB / V - out_homo * nBB}
    nAB: {initial: 0, rate: in_hetero * AB / V - out_hetero * nAB}
model:
  pA_rel: normal(100 * (AB + 2 * c * AA) / all_A, sd_pA)
  pB_rel: normal(100 * (AB + 2 * (1 - c) * BB) / all_B, sd_pB)
  rA_rel: normal(100 * all_A / (all_A + all_B), sd_rA)
outputs: {fit: {kind: estimate}}
"""
STAT5_PARAMETERS = "degradation k_phos in_hetero in_homo out_hetero out_homo sd_pA sd_pB sd_rA"

ARMA = """
data: {series: {file: data.csv}}
parameters: {mu: , phi: {min: -1, max: 1}, theta: {min: -1, max: 1}, sigma: {min: 0}}
define: {expected: "mu + phi * (lag(y, mu) - mu) + theta * lag(y - expected, 0)"}
model: {y: "normal(expected, sigma)"}
outputs: {fit: {kind: estimate}}
"""


def peer(*arguments: object) -> tuple[float, dict[str, Any]]:
    timing = timed([PEER_PYTHON, "-m", "benchmarks.peers.ode", *map(str, arguments)], ROOT)
    return timing.seconds, json.loads(next(line for line in timing.output.splitlines() if line[:1] == "{"))


def hares() -> Iterator[Measurement]:
    """Against NumPyro run to the ESS that is asked for, and then to the one that we reach."""
    parameters = ", ".join(f"{name}: {{min: 0}}" for name in PRIORS)
    study = HARES % (parameters, ", ".join(f"{name}: '{prior}'" for name, prior in PRIORS.items()))
    timing, rows = run_study(study, {"data.csv": PELTS.read_bytes()})
    ours = min(float(row["value"]) for row in rows if row["quantity"] == "ess_bulk")
    draws = ESS // CORES
    runs = {solver: peer("hares", solver, draws) for solver in ("odeint", "diffrax")}
    solver = min(runs, key=lambda name: runs[name][0])
    seconds, found = runs[solver]
    for work, wanted in ((f"to ESS {ESS:,}", ESS), ("at equal ESS", ours)):
        while found["ess"] < ENOUGH * wanted:
            draws = int(draws * wanted / found["ess"])
            seconds, found = peer("hares", solver, draws)
        agree = abs(number(rows, of="alpha", quantity="mean") - found["alpha"]) < 0.01 and ours >= ESS
        note = f"smallest ESS: ours {ours:,.0f}, theirs {found['ess']:,.0f}"
        yield Measurement(
            f"the hare and lynx posterior, {work}",
            timing.seconds,
            f"NumPyro, {solver}",
            seconds,
            3,
            agree,
            note,
        )


def bootstrap() -> Measurement:
    timing, rows = run_study(EPIDEMIC % (CASES, REFITS))
    found = peer("refits", PEER_REFITS)[1]
    agree = abs(found["error"] / number(rows, of="beta", quantity="error") - 1) < 3 / np.sqrt(2 * PEER_REFITS)
    work, name = f"{REFITS:,} bootstrap refits of an epidemic", f"`solve_ivp` ({found['method']}) and iminuit"
    return Measurement(work, timing.seconds, name, found["seconds"] * REFITS / CORES, 50, agree)


def stat5(seeds: int = SEEDS) -> Measurement:
    files, runs = {"data.csv": (posteriordb.FOLDER.parent / "stat5" / "data.csv").read_bytes()}, []
    for seed in range(seeds):
        names = np.random.default_rng(seed).permutation(STAT5_PARAMETERS.split())
        parameters = ", ".join(f"{name}: {{min: 1e-5, max: 1e5}}" for name in names)
        timing, rows = run_study(STAT5 % (seed, parameters), files)
        runs.append((timing.seconds, abs(number(rows, quantity="log_likelihood") + 138.222) < 0.01))
    found = sum(is_found for _, is_found in runs)
    note = f"found from {found} of {seeds} seeds; the slowest is shown"
    return Measurement(
        "the STAT5 maximum, with no starts", max(runs)[0], target=60, agree=found >= 0.9 * seeds, note=note
    )


def series() -> Measurement:
    y = 3 + signal.lfilter([1, 0.4], [1, -0.7], np.random.default_rng(0).normal(size=POINTS))
    timing, rows = run_study(ARMA, {"data.csv": "\n".join(["y", *(f"{v:.5f}" for v in y)]).encode()})
    pulls = [
        (number(rows, of=name, quantity="estimate") - true) / number(rows, of=name, quantity="error")
        for name, true in {"mu": 3, "phi": 0.7, "theta": 0.4, "sigma": 1}.items()
    ]
    work = f"an ARMA(1, 1) fit of {POINTS:,} points"
    return Measurement(work, timing.seconds, target=10, agree=bool(np.abs(pulls).max() < 4))


def measure() -> Iterator[Measurement]:
    yield series()
    yield bootstrap()
    if PELTS.exists():
        yield from hares()
        yield stat5()


if __name__ == "__main__":
    print(table(measure()))
