"""Toys beside iminuit, whole command against whole script: `python -m benchmarks.toys`."""

import json
import math
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import models
from benchmarks.harness import Measurement, number, run_study, table, timed

PEER = "iminuit + numba"
ROOT = Path(__file__).resolve().parent.parent
TRUE_BACKGROUND = {"b": models.LEVEL, "k": models.SLOPE}


def peer(module: str, work: str, count: int) -> dict:
    return json.loads(
        timed(
            [sys.executable, "-m", f"benchmarks.peers.{module}", work, str(count)], ROOT
        ).output.splitlines()[-1]
    )


def scaled(found: dict, timed_toys: int, toys: int) -> float:
    """The peer's time for all the toys, from its time for some."""
    return found["start"] + found["seconds"] * toys / timed_toys


def same_share(ours: float, theirs: float, toys: int) -> bool:
    return abs(ours - theirs) < 4 * math.sqrt(ours * (1 - ours) / toys)


def spectrum_study(output: dict, position: object = 0.5, signal: float = 6.0, **more: dict) -> str:
    searched = isinstance(position, dict)
    return json.dumps(
        {
            "data": {
                "x": models.X.tolist(),
                "n": models.spectrum(signal).tolist(),
                **({} if searched else {"m": position}),
            },
            "parameters": {"s": {"min": 0}, "b": None, "k": None, **({"m": position} if searched else {})},
            "model": {"n": f"poisson(s * exp(-0.5 * ((x - m) / {models.WIDTH})^2) + b * exp(-k * x))"},
            "outputs": {"excess": {"kind": "test", "h0": {"s": 0}, **output}, **more},
        }
    )


def systematics_study(bins: int, nuisances: int, output: dict) -> str:
    shapes, signal, background = models.systematics(bins, nuisances)
    data = {
        "shapes": shapes,
        "signal": signal,
        "background": background,
        "n": models.systematic_counts(bins, nuisances),
        "measured": np.zeros(nuisances),
    }
    return json.dumps(
        {
            "data": {name: values.tolist() for name, values in data.items()},
            "parameters": {"mu": {"min": 0}, "nu": {"size": nuisances}},
            "model": {
                "n": "poisson(mu * signal + background * exp(shapes @ nu))",
                "measured": "normal(nu, 1)",
            },
            "outputs": {"result": output},
        }
    )


def events_study(data: object, output: dict, **more: dict) -> dict:
    return {
        "data": {"x": data},
        "parameters": {
            "f": {"min": 0, "max": 1},
            "m": {"min": 0, "max": 10},
            "w": {"min": 0},
            "r": {"min": 0},
        },
        "model": {"x": "mixture(f, normal(m, w), 1 - f, exponential(rate=r))"},
        "outputs": {"fit": output, **more},
    }


def beside_iminuit(
    work: str, study: str, name: str, toys: int, timed_toys: int, target: float
) -> Measurement:
    timing, rows = run_study(study)
    theirs, p = peer("minuit", name, timed_toys), number(rows, quantity="p")
    note = f"p = {p:.4f} and {theirs['answer']:.4f}; {timing.megabytes:.0f} MB; "
    note += f"peer timed on {timed_toys:,} toys"
    return Measurement(
        work,
        timing.seconds,
        PEER,
        scaled(theirs, timed_toys, toys),
        target,
        same_share(p, theirs["answer"], timed_toys),
        note,
    )


def binned() -> Measurement:
    return beside_iminuit(
        "5 million toys, 60 bins, 3 parameters",
        spectrum_study({"toys": 5_000_000}),
        "spectrum_toys",
        5_000_000,
        60_000,
        60,
    )


def resonance() -> Measurement:
    study = json.loads(spectrum_study({"toys": 5_000_000}))
    study["data"] = {"x": models.MASSES.tolist(), "n": models.resonance().tolist()}
    study["model"] = {"n": "poisson(s / (1 + ((x - 1.9) / 0.08)^2) + b * x^-k)"}
    work = "5 million toys of a resonance over a power law, 50 bins"
    return beside_iminuit(work, json.dumps(study), "resonance_toys", 5_000_000, 60_000, 60)


def systematics() -> Measurement:
    study = systematics_study(200, 30, {"kind": "test", "h0": {"mu": 0}, "toys": 200_000})
    found = beside_iminuit(
        "200,000 toys, 200 bins, 30 nuisance parameters", study, "systematics_toys", 200_000, 2000, 50
    )
    pyhf = scaled(peer("histfactory", "systematics_toys", 20), 20, 200_000)
    faster = replace(found, peer="pyhf", theirs=pyhf) if pyhf < found.theirs else found
    return replace(faster, note=f"{found.note}; pyhf would take {pyhf:,.0f} s")


def search() -> Measurement:
    study = spectrum_study({"toys": 300_000}, {"min": 0.1, "max": 0.9})
    return beside_iminuit(
        "global p over 50 peak positions, 300,000 toys", study, "search_toys", 300_000, 3000, 10
    )


def unbinned() -> Measurement:
    work = "200,000 unbinned toys, 1,000 events, 4 parameters"
    return recovered(work, "event_toys", models.EVENT_TRUTH)


def line() -> Measurement:
    work = "200,000 unbinned toys of a Cauchy line over a normal background"
    return recovered(work, "line_toys", models.LINE_TRUTH, x="mixture(f, cauchy(m, w), 1 - f, normal(0, r))")


def recovered(work: str, name: str, values: tuple[float, ...], **lines: str) -> Measurement:
    toys, timed_toys, truth = 200_000, 20_000, dict(zip("fmwr", values, strict=True))
    study = events_study(
        {"planned": 1000},
        {"kind": "estimate"},
        spread={"kind": "recovery", "estimate": "fit", "truth": truth, "toys": toys},
    )
    study["model"] |= lines
    timing, rows = run_study(json.dumps(study))
    theirs, spread = peer("minuit", name, timed_toys), number(rows, of="f", quantity="sd")
    agree = abs(theirs["answer"] / spread - 1) < 4 / math.sqrt(2 * timed_toys)
    note = f"spread {spread:.4f} and {theirs['answer']:.4f}; peer timed on {timed_toys:,} toys"
    return Measurement(work, timing.seconds, PEER, scaled(theirs, timed_toys, toys), 15, agree, note)


def power() -> Measurement:
    """The peer gets the fewest toys that reach that precision, and one critical value for all."""
    reach = {"kind": "power", "test": "excess", "truth": {"s": models.SIGNALS.tolist(), **TRUE_BACKGROUND}}
    study = json.loads(spectrum_study({}, reach=reach))
    study["data"]["n"] = "planned"
    timing, rows = run_study(json.dumps(study))
    powers = np.array([float(row["value"]) for row in rows if row["quantity"] == "power"])
    timed_toys, theirs = 20_000, peer("minuit", "power_toys", 20_000)
    # Half of the variance goes to the curve's toys. The other half, to a critical value at alpha = 0.05.
    variance = 0.003**2 / 2
    toys = int((powers * (1 - powers)).sum() / variance + 0.05 * 0.95 * (0.3989 / 0.1031) ** 2 / variance)
    note = (
        f"mean power {powers.mean():.3f} and {theirs['answer']:.3f}; "
        f"peer timed on {timed_toys:,} of the {toys:,} toys that it needs"
    )
    agree = same_share(powers.mean(), theirs["answer"], timed_toys)
    return Measurement(
        "20-point power curve to 0.003",
        timing.seconds,
        PEER,
        scaled(theirs, timed_toys, toys),
        10,
        agree,
        note,
    )


def five_sigma() -> Measurement:
    timing, rows = run_study(spectrum_study({}, {"min": 0.1, "max": 0.9}, signal=25.0))
    p, error = (number(rows, column, quantity="p") for column in ("value", "mc_error"))
    note = f"p = {p:.2e} to {error / p:.1%}, which would take {1 / (p * (error / p) ** 2):.0e} plain toys"
    return Measurement(
        "global p near five sigma to 5%", timing.seconds, target=60, agree=error / p <= 0.05, note=note
    )


def cls_limit() -> Measurement:
    toys, timed_toys = 10_000, 100
    study = systematics_study(20, 10, {"kind": "interval", "of": "mu", "method": "cls", "toys": toys})
    timing, rows = run_study(study)
    theirs, limit = peer("histfactory", "cls", timed_toys), number(rows, quantity="upper")
    agree = abs(limit / theirs["answer"] - 1) < 0.05
    note = (
        f"limit {limit:.3f}, and {theirs['answer']:.3f} by pyhf's asymptotics; pyhf ({theirs['backend']}) "
        f"timed on {timed_toys} toys at one of the 21 points of a scan, and credited with both cores"
    )
    return Measurement(
        "CLs limit, 20 bins, 10 nuisance parameters, 10,000 toys a point",
        timing.seconds,
        "pyhf",
        scaled(theirs, timed_toys, 21 * toys),
        100,
        agree,
        note,
    )


WORKS = {
    work.__name__: work
    for work in (binned, resonance, systematics, search, unbinned, line, power, five_sigma, cls_limit)
}


def measure() -> list[Measurement]:
    return [work() for work in WORKS.values()]


if __name__ == "__main__":
    print(table([WORKS[name]() for name in sys.argv[1:]] or measure()))
