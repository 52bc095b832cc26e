"""How sweeps and long tasks scale: `python -m benchmarks.sweeps`."""

import csv
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import CORES, INFERENCE, Measurement, Timing, run_study, table, timed

X = np.arange(20.0)
COUNTS = np.array([47, 44, 31, 35, 22, 25, 17, 19, 12, 14, 13, 8, 11, 6, 9, 7, 4, 8, 5, 6])
DECAY = f"""
data: {{x: {X.tolist()}, n: {COUNTS.tolist()}, background: 3}}
parameters:
  height: {{min: 0}}
  tau: {{min: 0}}
model:
  n: poisson(height * exp(-x / tau) + background)
"""
SWEEP = DECAY + "outputs:\n  fit: {kind: estimate}\nsweep:\n  data.background: {from: 1, to: 5, steps: %d}\n"
PEAK_SWEEP = f"""
data: {{x: {X.tolist()}, n: {np.roll(COUNTS, 8).tolist()}, background: 3}}
parameters: {{height: {{min: 0}}, place: {{min: 0, max: 19}}, width: {{min: 0}}}}
model:
  n: poisson(height * exp(-((x - place) / width)^2) + background)
outputs:
  fit: {{kind: estimate}}
sweep:
  data.background: {{from: 3, to: 9, steps: 1000}}
"""
DOSES = """
data: {dose: [0.5, 1, 2, 4, 8, 16, 32], animals: 40, died: [3, 4, 9, 17, 27, 35, 38]}
parameters: {intercept: null, slope: null, natural: {fixed: 0.02}}
model:
  died: binomial(animals, natural + (1 - natural) * logistic(intercept + slope * log(dose)))
"""
LIFETIMES = """
data: {hours: [412, 608, 233, 951, 1207, 774, 530, 1422, 349, 866, 690, 1033], worn: 0}
parameters: {shape: {min: 0}, scale: {min: 0}, speed: {fixed: 1}}
model:
  hours: weibull(shape, scale / speed - worn)
outputs:
  fit: {kind: estimate}
sweep:
  data.worn: {from: 0, to: 50, steps: 400}
  parameters.speed.fixed: {from: 0.5, to: 2, steps: 250}
"""
GROWTH = """
data: {age: [1, 2, 3, 4, 6, 8, 11, 15], length: [21, 35, 47, 54, 67, 73, 80, 82], hatched: 0}
parameters: {longest: {min: 0}, rate: {min: 0}}
model:
  length: normal(longest * (1 - exp(-rate * (age - hatched))), 1.5)
outputs:
  fit: {kind: estimate}
sweep:
  data.hatched: {from: -0.5, to: 0.3, steps: 100000}
"""
ON_AND_OFF = """
data: {n_on: 31, n_off: 52, exposure: 4}
parameters: {signal: {min: 0}, background: {min: 0}}
model: {n_on: poisson(signal + background), n_off: poisson(exposure * background)}
outputs:
  fit: {kind: estimate}
sweep:
  data.n_on: {from: 30, to: 129, steps: 100}
  data.exposure: {from: 4, to: 10, steps: 1000}
"""
OTHER_FITS = {
    "a growth curve": GROWTH,
    "lifetimes, over a datum and a fixed parameter": LIFETIMES,
    "an on and an off count, over two data": ON_AND_OFF,
}
# A model, its output, and the path that is swept with its range.
WITHOUT_TOYS = {
    "profile intervals, over a datum": (
        DECAY,
        "{kind: interval, method: profile, of: tau}",
        "data.background",
        1,
        5,
    ),
    "profile intervals, over a fixed parameter": (
        DOSES,
        "{kind: interval, method: profile, of: slope}",
        "parameters.natural.fixed",
        0,
        0.06,
    ),
    "profile intervals of a definition, over a datum": (
        DOSES + "define: {median_dose: exp(-intercept / slope)}\n",
        "{kind: interval, method: profile, of: median_dose}",
        "data.dose[0]",
        0.1,
        0.9,
    ),
    "asymptotic tests, over the value tested": (
        DOSES,
        "{kind: test, h0: {slope: 1}, via: asymptotic}",
        "outputs.found.h0.slope",
        0.5,
        2.5,
    ),
    "Wald intervals, over a datum": (DOSES, "{kind: interval, method: wald}", "data.dose[0]", 0.1, 0.9),
}
EACH = """
data: {runs: {file: runs.csv}}
parameters: {shape: {min: 0}, intercept: null, slope: null}
model:
  life: weibull(shape, exp(intercept + slope * load))
outputs:
  fit: {kind: estimate}
  range: {kind: interval, method: profile, of: slope}
sweep: {each: runs.batch}
"""
REPEATS = 3
LONG_TEST = DECAY + "outputs:\n  seen: {kind: test, h0: {tau: 4.5}, via: toys, toys: %d}\n"
LONG_TOYS = 20_000_000

PEER_WORKFLOW = """
rule all:
    input: expand("fits/{point}.txt", point=range(config["points"]))
    output: "all.txt"
    shell: "cat {input} > {output}"

rule fit:
    output: "fits/{point}.txt"
    shell: "{config[python]:q} fit.py {wildcards.point} > {output}"
"""
PEER_FIT = f"""
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np
from iminuit import Minuit

x, n = np.array({X.tolist()}), np.array({COUNTS.tolist()})
background = np.linspace(1, 5, 1000)[int(sys.argv[1])]

def cost(height, tau):
    mean = height * np.exp(-x / tau) + background
    return 2 * np.sum(mean - n * np.log(mean))

fit = Minuit(cost, height=40, tau=5)
fit.limits = (0, None)
fit.migrad().hesse()
print(fit.values["tau"], fit.errors["tau"])
"""


def measure() -> list[Measurement]:
    return [*small_fits(), *without_toys(), unequal_groups(), two_cores()]


def median_run(study: str, files: dict[str, bytes] | None = None) -> tuple[Timing, list[dict[str, str]]]:
    return sorted((run_study(study, files) for _ in range(REPEATS)), key=lambda run: run[0].seconds)[
        REPEATS // 2
    ]


def small_fits(most: int = 100_000) -> list[Measurement]:
    thousand, rows = median_run(SWEEP % 1000)
    many, peaks = (run_study(study)[0] for study in (SWEEP % most, PEAK_SWEEP))
    reported = run_study(SWEEP % most, report=True)[0]
    per_point = (many.seconds - thousand.seconds) / (most - 1000) * CORES
    memory = f"largest process {many.megabytes:.0f} MB, against {thousand.megabytes:.0f} MB at 1,000 points"
    seconds, theirs = one_job_per_point()
    ours = [float(row["value"]) for row in rows if (row["of"], row["quantity"]) == ("tau", "estimate")]
    return [
        Measurement(
            "a sweep of 1,000 small fits, whole",
            thousand.seconds,
            "Snakemake with one iminuit job a point",
            seconds,
            target=20,
            agree=bool(np.all(np.abs(ours - theirs[:, 0]) < 0.02 * theirs[:, 1])),
            note=f"ours is the median of {REPEATS}",
        ),
        Measurement(
            f"{most:,} of those fits",
            many.seconds,
            target=60,
            note=f"{1000 * per_point:.1f} ms of one core a point; {memory}",
        ),
        Measurement(
            f"those {most:,} with the report",
            reported.seconds,
            target=60,
            note=f"{reported.megabytes:.0f} MB",
        ),
        *(
            Measurement(f"100,000 fits of {name}", run_study(study)[0].seconds, target=60)
            for name, study in OTHER_FITS.items()
        ),
        Measurement("1,000 fits that each search for a peak's position and width", peaks.seconds),
    ]


def without_toys(points: int = 1000) -> Iterator[Measurement]:
    for work, (model, output, path, low, high) in WITHOUT_TOYS.items():
        study = (
            f"{model}outputs:\n  found: {output}\nsweep:\n  {path}: {{from: {low}, to: {high}, steps: %d}}\n"
        )
        two, many = median_run(study % 2)[0], run_study(study % points)[0]
        yield Measurement(
            f"{points:,} {work}",
            many.seconds,
            target=round(3 * two.seconds, 1),
            note=f"two take {two.seconds:.2f} s",
        )


def unequal_groups(groups: int = 40) -> Measurement:
    def seconds(sizes: np.ndarray) -> float:
        rng, batch = np.random.default_rng(0), np.repeat(np.arange(groups), sizes)
        load = rng.uniform(-1, 1, len(batch))
        life = np.exp(2 - load) * rng.weibull(1.5, len(batch))
        lines = "".join(f"{b},{x},{y}\n" for b, x, y in zip(batch, load, life, strict=True))
        return median_run(EACH, {"runs.csv": f"batch,load,life\n{lines}".encode()})[0].seconds

    equal = seconds(np.full(groups, 110))
    return Measurement(
        f"`each` over {groups} groups of 20 to 200 rows",
        seconds(np.linspace(20, 200, groups).round().astype(int)),
        target=round(1.5 * equal, 1),
        note=f"groups of 110 rows take {equal:.2f} s",
    )


def one_job_per_point() -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "Snakefile").write_text(PEER_WORKFLOW)
        (folder / "fit.py").write_text(PEER_FIT)
        fastest = ["--scheduler", "greedy", "--max-jobs-per-timespan", "1000000/0s", "--cores", str(CORES)]
        settings = ["--config", "points=1000", f"python={sys.executable}"]
        timing = timed([sys.executable, "-m", "snakemake", *fastest, *settings], folder)
        return timing.seconds, np.loadtxt(folder / "all.txt")


def two_cores(toys: int = LONG_TOYS) -> Measurement:
    def run(cores: int) -> tuple[Timing, list[list[str]]]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "study.yaml").write_text(LONG_TEST % toys)
            timing = timed([*INFERENCE, "run", "study.yaml", "--no-report", "--cores", str(cores)], folder)
            return timing, list(csv.reader((folder / "results/study/summary.csv").read_text().splitlines()))

    turns = sorted(((run(1), run(2)) for _ in range(3)), key=lambda t: t[0][0].seconds / t[1][0].seconds)
    (one, first), (two, second) = turns[1]
    work = f"one test of {toys:,} toys on two cores, whole"
    return Measurement(
        work,
        two.seconds,
        "ourselves on one core",
        one.seconds,
        target=1.8,
        agree=first == second,
        note="the median of 3 pairs",
    )


if __name__ == "__main__":
    print(table(measure()))
