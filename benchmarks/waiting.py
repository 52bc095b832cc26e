"""What people wait for on small studies: `python -m benchmarks.waiting`."""

import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import inference
from benchmarks.harness import INFERENCE, Measurement, table, timed

REPEATS, PARAMETERS = 3, 300
SMALL_FIT = """
data: {n_on: 281, n_off: 4086, alpha: 0.0379}
parameters:
  s: {min: 0}
  b: {min: 0}
model:
  n_on: poisson(s + b)
  n_off: poisson(b / alpha)
outputs:
  fit: {kind: estimate}
"""


def measure() -> list[Measurement]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "fit.yaml").write_text(SMALL_FIT)
        timed([*INFERENCE, "new", "challenger"], folder)

        def median(*arguments: str) -> float:
            """A `#` stands for the number of the repeat, to give each cold run its own folder."""
            lines = [[*INFERENCE, *(word.replace("#", str(n)) for word in arguments)] for n in range(REPEATS)]
            return statistics.median(timed(line, folder).seconds for line in lines)

        demo = median("run", "challenger.yaml", "--results", "demo#")
        unchanged = median("run", "challenger.yaml", "--results", "demo#")
        report = median("run", "challenger.yaml", "--results", "demo#", "--set", "title=Another title")
        fit = median("run", "fit.yaml", "--results", "fit#", "--no-report")
        return [
            Measurement("`inference --help`", median("--help"), target=0.3),
            Measurement("`inference check` of the demo", median("check", "challenger.yaml"), target=1.5),
            Measurement("one small fit, cold, no report", fit, target=4),
            Measurement("the demo, cold", demo, target=6),
            Measurement("the demo's report alone, whole", report, target=5),
            Measurement("the demo, unchanged", unchanged, target=1),
            large_report(folder),
            repeated_compute(folder / "fit.yaml"),
        ]


def large_report(folder: Path) -> Measurement:
    """Each parameter has a label with mathematics, a constraint, and an effect on each of 40 bins."""
    rng, names = np.random.default_rng(1), [f"a{i}" for i in range(PARAMETERS - 1)]
    samples: dict[str, Any] = {"signal": {"nominal": rng.uniform(1, 9, 40).tolist(), "times": "mu"}}
    for number, own in enumerate(np.array_split(names, 8)):
        nominal = rng.uniform(20, 90, 40)
        shifts = {str(name): rng.normal(0, 0.01, 40) * nominal for name in own}
        shape = {
            name: [(nominal - shift).tolist(), (nominal + shift).tolist()] for name, shift in shifts.items()
        }
        samples[f"background {number}"] = {"nominal": nominal.tolist(), "shape": shape}
    counts = rng.poisson(np.sum([sample["nominal"] for sample in samples.values()], axis=0))
    study = {
        "data": {"n": counts.tolist()},
        "parameters": {"mu": {}} | {name: {"label": rf"$\alpha_{{{name[1:]}}}$"} for name in names},
        "channels": {"SR": {"observed": "n", "samples": samples}},
        "outputs": {"fit": {"kind": "estimate"}, "ranking": {"kind": "impacts", "of": "mu"}},
    }
    (folder / "large.yaml").write_text(json.dumps(study))
    timed([*INFERENCE, "run", "large.yaml", "--no-report"], folder)
    seconds = timed([*INFERENCE, "run", "large.yaml"], folder).seconds
    megabytes = (folder / "results/large/report.html").stat().st_size / 1e6
    work = f"the report of a fit and impacts with {PARAMETERS} parameters"
    return Measurement(work, seconds, target=10, agree=megabytes < 5, note=f"{megabytes:.1f} MB")


def repeated_compute(path: Path) -> Measurement:
    study = inference.load(path)
    seconds, agree = [], True
    for count in range(250, 350):
        began = time.perf_counter()
        summary = study.compute("fit", data={"n_on": count}).summary
        seconds.append(time.perf_counter() - began)
        (signal,) = summary.query("of == 's' and quantity == 'estimate'")["value"]
        agree &= abs(signal - (count - 0.0379 * 4086)) < 1e-2
    work = "`.compute` of a small fit with new numbers, to its `.summary`"
    return Measurement(work, statistics.median(seconds), target=0.02, agree=agree)


if __name__ == "__main__":
    print(table(measure()))
