"""Single fits of large data: `python -m benchmarks.large`."""

import io
import json
import sys
import time

import numpy as np

from benchmarks import models
from benchmarks.harness import Measurement, number, run_study, table, timed
from benchmarks.toys import PEER, ROOT, events_study, peer


def saved(values: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


def fit_here(count: int) -> None:
    """Like the peer's, this time runs from the data in memory and the libraries imported."""
    import inference
    import inference.outputs.estimate.run
    import inference.outputs.load
    import inference.outputs.validation
    import inference.pipeline.survey

    study = events_study(models.events(count, np.random.default_rng(1)), {"kind": "estimate"})
    began = time.perf_counter()
    share = inference.load(study).compute("fit").rows[0]["value"]
    print(json.dumps({"seconds": time.perf_counter() - began, "answer": share}))


def million() -> Measurement:
    runs = [
        (timed([sys.executable, "-m", "benchmarks.large", "here"], ROOT), peer("minuit", "one_fit", 10**6))
        for _ in range(3)
    ]
    ours = sorted((json.loads(timing.output) for timing, _ in runs), key=lambda run: run["seconds"])[1]
    theirs = sorted((run for _, run in runs), key=lambda run: run["start"] + run["seconds"])[1]
    note = "median of 3, imports left out; the peer is given a rough start, "
    note += f"and compiles for {theirs['start']:.2f} s"
    agree = abs(ours["answer"] - theirs["answer"]) < 3e-5
    return Measurement(
        "one fit of a million events, compiling included",
        ours["seconds"],
        PEER,
        theirs["start"] + theirs["seconds"],
        2,
        agree,
        note,
    )


def ten_million() -> Measurement:
    study = events_study({"file": "events.npz"}, {"kind": "estimate"})
    study["data"] = {"events": study["data"]["x"]}
    np.savez(buffer := io.BytesIO(), x=models.events(10**7, np.random.default_rng(1)))
    timing, rows = run_study(json.dumps(study), {"events.npz": buffer.getvalue()})
    agree = abs(number(rows, of="f", quantity="estimate") - models.EVENT_TRUTH[0]) < 4 * number(
        rows, of="f", quantity="error"
    )
    return Measurement(
        "ten million events, in 4 GB",
        timing.seconds,
        agree=agree and timing.megabytes < 4096,
        note=f"{timing.megabytes:.0f} MB",
    )


def supernovae() -> Measurement:
    rng = np.random.default_rng(0)
    z = np.sort(rng.uniform(0.02, 1.4, 1500))
    grid = np.linspace(0, 1.4, 20_001)
    distance = (1 + z) * np.interp(
        z, grid[1:], np.cumsum((0.3 * (1 + grid[1:] - grid[1] / 2) ** 3 + 0.7) ** -0.5) * grid[1]
    )
    cov = 0.12**2 * np.eye(len(z)) + 0.03**2 * np.exp(-np.abs(z[:, None] - z) / 0.3)
    mag = 43.2 + 5 * np.log10(distance) + np.linalg.cholesky(cov) @ rng.normal(size=len(z))
    study = {
        "data": {"z": z.tolist(), "mag": mag.tolist(), "cov": {"matrix": "cov.npy"}},
        "parameters": {"omega": {"min": 0, "max": 1}, "offset": None},
        "define": {"E": "sqrt(omega * (1 + u)^3 + 1 - omega)"},
        "model": {"mag": "mvnormal(offset + 5 * log10((1 + z) * integral(1 / E, u, 0, z)), cov)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    timing, rows = run_study(json.dumps(study), {"cov.npy": saved(cov)})
    agree = abs(number(rows, of="omega", quantity="estimate") - 0.3) < 4 * number(
        rows, of="omega", quantity="error"
    )
    return Measurement(
        "1,500 correlated points with an integral each",
        timing.seconds,
        target=30,
        agree=agree,
        note=f"{timing.megabytes:.0f} MB",
    )


def measure() -> list[Measurement]:
    return [million(), ten_million(), supernovae()]


if __name__ == "__main__":
    if sys.argv[1:] == ["here"]:
        fit_here(10**6)
    else:
        print(table(measure()))
