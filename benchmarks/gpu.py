"""The same studies on a GPU and on processor cores: `python -m benchmarks.gpu [WORK…]`."""

import json
import math
import sys
from collections.abc import Iterable, Iterator

import numpy as np

from benchmarks import breadth, models, toys
from benchmarks.harness import CORES, Measurement, number, run_study, table
from inference.pipeline.software import has_gpu


def events() -> str:
    truth = dict(zip("fmwr", models.EVENT_TRUTH, strict=True))
    spread = {"kind": "recovery", "estimate": "fit", "truth": truth, "toys": 40_000}
    return json.dumps(toys.events_study({"planned": 10_000}, {"kind": "estimate"}, spread=spread))


def latent() -> str:
    test = {"kind": "test", "h0": "none", "toys": 50_000}
    return json.dumps(breadth.study_of("latent", 10) | {"outputs": {"test": test}})


def regression() -> str:
    rng = np.random.default_rng(0)
    x = rng.normal(size=100_000)
    return json.dumps(
        {
            "data": {"x": x.tolist(), "y": (1 + np.tanh(x) + rng.standard_t(4, len(x))).tolist()},
            "parameters": {"a": None, "b": None, "c": {"min": 0}, "s": {"min": 0}},
            "model": {"y": "student_t(4, a + b * tanh(c * x), s)"},
            "priors": {
                "a": "normal(0, 5)",
                "b": "normal(0, 5)",
                "c": "lognormal(0, 1)",
                "s": "half_normal(5)",
            },
            "outputs": {"belief": {"kind": "posterior"}},
        }
    )


# What each is called, its study, and the row whose values must agree.
WORKS = {
    "binned": (
        "5 million toys, 60 bins",
        lambda: toys.spectrum_study({"toys": 5_000_000}),
        {"quantity": "p"},
    ),
    "systematics": (
        "200,000 toys, 200 bins, 30 nuisance parameters",
        lambda: toys.systematics_study(200, 30, {"kind": "test", "h0": {"mu": 0}, "toys": 200_000}),
        {"quantity": "p"},
    ),
    "events": ("40,000 unbinned toys, 10,000 events", events, {"quantity": "sd", "of": "f"}),
    "latent": ("50,000 toys, 120 latent values", latent, {"quantity": "p"}),
    "regression": ("a posterior from 100,000 rows", regression, {"quantity": "mean", "of": "b"}),
}


def compared(name: str, cores: int) -> Measurement:
    work, study, row = WORKS[name]
    (gpu, ours), (cpu, theirs) = (
        run_study(study(), options=["--device", device, "--cores", str(cores)]) for device in ("gpu", "cpu")
    )
    values, errors = (
        [number(rows, column, **row) for rows in (ours, theirs)] for column in ("value", "mc_error")
    )
    agree = abs(values[0] - values[1]) < 4 * math.hypot(*errors)
    note = f"{row['quantity']} = {values[0]:.4g} and {values[1]:.4g}"
    alone = "one core" if cores == 1 else f"{cores} cores"
    return Measurement(
        f"{work}; GPU and {alone}", gpu.seconds, f"{alone} alone", cpu.seconds, agree=agree, note=note
    )


def measure(names: Iterable[str] = WORKS) -> Iterator[Measurement]:
    for name in names if has_gpu(on_cluster=False) else ():
        # One posterior uses one core.
        yield from (compared(name, cores) for cores in ([1] if name == "regression" else sorted({1, CORES})))


if __name__ == "__main__":
    for measurement in measure(sys.argv[1:] or WORKS):
        print(table([measurement]).splitlines()[-1], flush=True)
