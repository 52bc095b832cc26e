"""pyhf's side of the binned benchmarks: `python -m benchmarks.peers.histfactory WORK COUNT` prints JSON.

Each work is timed on NumPy and on JAX, and the faster is reported.
"""

import json
import sys
import time

import numpy as np
import pyhf

from benchmarks import models
from benchmarks.harness import CORES


def model_and_data(bins, nuisances):
    """Shape systematics, interpolated by a polynomial, stand in for our exponential ones."""
    shapes, signal, background = models.systematics(bins, nuisances)
    modifiers = [
        {
            "name": f"nu{j:02}",
            "type": "histosys",
            "data": {
                "hi_data": (background * np.exp(shape)).tolist(),
                "lo_data": (background * np.exp(-shape)).tolist(),
            },
        }
        for j, shape in enumerate(shapes.T)
    ]
    samples = [
        {
            "name": "signal",
            "data": signal.tolist(),
            "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
        },
        {"name": "background", "data": background.tolist(), "modifiers": modifiers},
    ]
    model = pyhf.Model({"channels": [{"name": "spectrum", "samples": samples}]}, poi_name="mu")
    return model, [*models.systematic_counts(bins, nuisances), *model.config.auxdata]


def cls(count):
    model, data = model_and_data(20, 10)
    began = time.perf_counter()
    limit = float(pyhf.infer.intervals.upper_limits.upper_limit(data, model, np.linspace(0.25, 5, 21))[0])
    start, began = time.perf_counter() - began, time.perf_counter()
    pyhf.infer.calculators.ToyCalculator(data, model, ntoys=count, track_progress=False).distributions(limit)
    return {"seconds": time.perf_counter() - began, "start": start, "answer": limit}


def systematics_toys(count):
    model, data = model_and_data(200, 30)
    began = time.perf_counter()
    p = float(pyhf.infer.hypotest(0, data, model, test_stat="q0"))
    start, began = time.perf_counter() - began, time.perf_counter()
    config = model.config
    toys = model.make_pdf(pyhf.infer.mle.fixed_poi_fit(0, data, model)).sample((count,))
    for toy in toys:
        pyhf.infer.test_statistics.q0(
            0, toy, model, config.suggested_init(), config.suggested_bounds(), config.suggested_fixed()
        )
    return {"seconds": time.perf_counter() - began, "start": start, "answer": p}


def main(name, count):
    found = []
    for backend in ("numpy", "jax"):
        pyhf.set_backend(backend)
        found.append({**{"cls": cls, "systematics_toys": systematics_toys}[name](count), "backend": backend})
    best = min(found, key=lambda one: one["seconds"])
    # Its toys run in one process; it is credited with a perfect share over all cores.
    return {**best, "seconds": best["seconds"] / CORES}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], int(sys.argv[2]))))
