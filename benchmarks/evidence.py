"""A log evidence to 0.01, for a peak on a background and for a decay, beside three nested samplers."""

import json
import math
from pathlib import Path

from benchmarks.harness import Measurement, number, run_study, timed
from benchmarks.peers import nested
from benchmarks.posteriors import PEER_PYTHON, ROOT

PRECISION = 0.01
OUTPUTS = {"evidence": {"kind": "compare", "hypotheses": ["full"], "precision": PRECISION}}


def peak(size: int) -> str:
    scale = " * (1 + 0.03 * shift[stretch])" * (size > 4)
    return json.dumps(
        {
            "data": {"n": nested.COUNTS.tolist(), "x": nested.X.tolist(), "stretch": nested.STRETCH.tolist()},
            "parameters": {"s": {}, "m": {}, "b": {}, "slope": {}}
            | ({"shift": {"size": size - 4}} if scale else {}),
            "model": {"n": f"poisson(s * exp(-(x - m)^2 / 8) + b * exp(-slope * (x - 100)){scale})"},
            "priors": {
                "s": "uniform(0, 100)",
                "m": "uniform(105, 155)",
                "b": "uniform(0, 1000)",
                "slope": "uniform(0, 0.1)",
            }
            | ({"shift": "normal(0, 1)"} if scale else {}),
            "outputs": OUTPUTS,
        }
    )


def decay() -> str:
    return json.dumps(
        {
            "data": {"t": nested.TIMES.tolist(), "y": nested.READINGS.tolist()},
            "parameters": dict.fromkeys(nested.DECAY_LIMITS),
            "model": {"y": "normal(height * exp(-rate * t) + level, noise)"},
            "priors": {name: f"uniform{limits}" for name, limits in nested.DECAY_LIMITS.items()},
            "outputs": OUTPUTS,
        }
    )


def peer(name: str, model: str) -> tuple[float, float, float]:
    """Seconds to reach the precision, the log evidence and its error.

    dynesty and UltraNest run with their defaults; their work grows as the inverse square of the error.
    """
    timing = timed([PEER_PYTHON, "-m", "benchmarks.peers.nested", name, model], Path(ROOT))
    value, error = json.loads(timing.output.splitlines()[-1])
    return timing.seconds * max(1.0, (error / PRECISION) ** 2), value, error


def measure() -> list[Measurement]:
    found = []
    # The other two take long even at their own, far coarser, precision.
    for model, study in zip(nested.MODELS, (peak(4), peak(15), decay()), strict=True):
        names, size = list(nested.PEERS) if model == "a peak" else ["nautilus"], nested.MODELS[model][2]
        timing, rows = run_study(study)
        value, error = (number(rows, column, quantity="log_evidence") for column in ("value", "mc_error"))
        peers = {name: peer(name, model) for name in names}
        best = min(peers, key=lambda name: peers[name][0])
        agree = error <= PRECISION and all(
            abs(v - value) < 4 * math.hypot(e, error) + 0.02 for _, v, e in peers.values()
        )
        note = "; ".join(
            [f"ours {value:.3f} ± {error:.3f}", *(f"{n} {v:.3f} ± {e:.3f}" for n, (_, v, e) in peers.items())]
        )
        found.append(
            Measurement(
                f"log evidence to 0.01, {model}, {size} parameters, whole",
                timing.seconds,
                best,
                peers[best][0],
                30,
                agree,
                note,
            )
        )
    return found
