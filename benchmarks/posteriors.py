"""Sampling speed beside PyMC with nutpie and NumPyro, and the memory of a large model.

For a rate, every sampler has one core, and is timed by the processor time it takes, warm-up included and
compiling left out. Ours includes building the model, its search for modes, its diagnostics and its summaries.
For a whole time, ours is the cold command. A peer's is its imports, its compiling, and its sampling to the
same ESS, credited with every core.
INFERENCE_PEERS names a Python with the peers installed, if this one lacks them.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import posteriordb
from benchmarks.harness import CORES, INFERENCE, Measurement, number, run_study, timed
from benchmarks.peers.samplers import groups

ROOT = Path(__file__).parents[1]
PEER_PYTHON = os.environ.get("INFERENCE_PEERS", sys.executable)
ONE_CORE = ["env", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "PJRT_NPROC=1", "RAYON_NUM_THREADS=1"]
PEERS = [PEER_PYTHON, "-m", "benchmarks.peers.samplers"]
# Rates are shown as the time that this many effective draws take.
UNIT = 10_000
LARGE_ESS = 50_000


def ours(name: str) -> dict[str, Any]:
    """The median of three seeds."""
    import inference

    analysis, runs = inference.load(posteriordb.study(name)), []
    for seed in range(4):
        began = time.process_time()
        rows = analysis.compute("belief", set={"seed": seed}).rows
        seconds = time.process_time() - began
        ess = min(row["value"] for row in rows if row["quantity"] == "ess_bulk")
        means: dict[str, list[float]] = {}
        for row in (row for row in rows if row["quantity"] == "mean"):
            means.setdefault(row["of"].partition("[")[0], []).append(row["value"])
        runs.append({"name": name, "seconds": seconds, "ess": ess, "means": means})
    return sorted(runs[1:], key=time_per_unit)[1]


def time_per_unit(run: dict[str, Any]) -> float:
    return float(UNIT * run["seconds"] / run["ess"])


def lines_of(*command: str) -> dict[str, dict[str, Any]]:
    output = timed([*ONE_CORE, *command], ROOT).output
    return {
        (run := json.loads(line))["name"]: run for line in output.splitlines() if line.startswith('{"name"')
    }


def matches(run: dict[str, Any]) -> bool:
    """Whether every mean is within a tenth of a standard deviation of the reference, where there is one."""
    if run["name"] not in posteriordb.NAMES:
        return True
    for name, right in posteriordb.reference(run["name"]).items():
        parent, _, index = name.rstrip("]").partition("[")
        if abs(run["means"][parent][int(index or 0)] - right["mean"]) > 0.1 * right["sd"]:
            return False
    return True


def compared(own: dict[str, Any], peers: dict[str, dict[str, Any]]) -> list[Measurement]:
    found, wholes = [], []
    for name in posteriordb.TIMED:
        runs = {peer: each[name] for peer, each in peers.items() if name in each}
        best = min(runs, key=lambda peer: time_per_unit(runs[peer]))
        timing, rows = run_study(json.dumps(posteriordb.study(name)))
        ess = min(float(row["value"]) for row in rows if row["quantity"] == "ess_bulk")
        theirs = min(
            run["importing"] + run["compiling"] + run["seconds"] * ess / run["ess"] / CORES
            for run in runs.values()
        )
        wholes.append((timing.seconds, theirs))
        note = f"whole, to ESS {ess:,.0f}: ours {timing.seconds:.1f} s, theirs {theirs:.1f} s"
        ours, agree = time_per_unit(own[name]), matches(own[name]) and matches(runs[best])
        work = f"{UNIT:,} bulk ESS, {name}"
        found.append(Measurement(work, ours, best, time_per_unit(runs[best]), 2, agree, note))
    agree, rates = all(each.agree for each in found), [(each.ours, each.theirs or 0) for each in found]
    for work, times, target in ((f"{UNIT:,} bulk ESS", rates, 6), ("whole, cold", wholes, None)):
        ours, theirs = map(statistics.geometric_mean, zip(*times, strict=True))
        work = f"{work}, geometric mean of the {len(times)}"
        found.append(Measurement(work, ours, "the faster of nutpie and NumPyro", theirs, target, agree))
    return found


def hierarchy(data: dict[str, Any], ess: int) -> str:
    return json.dumps(
        {
            "data": {name: values.tolist() for name, values in data.items()},
            "parameters": {"mu": {}, "tau": {"min": 0}, "theta": {"size": len(data["y"])}},
            "model": {"theta": "normal(mu, tau)", "y": "normal(theta, sigma)"},
            "priors": {"mu": "normal(0, 5)", "tau": "half_cauchy(5)"},
            "outputs": {"belief": {"kind": "posterior", "ess": ess}},
        }
    )


def twenty_groups() -> Measurement:
    """A first run fills each side's cache, and tells the peer how many draws it needs."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "study.yaml").write_text(hierarchy(groups(), LARGE_ESS))
        line = [*INFERENCE, "run", "study.yaml", "--no-report", "--results"]
        timings = [timed([*line, str(number)], folder, folder / "cache") for number in range(4)]
        summary = (folder / "0" / "study" / "summary.csv").read_text().splitlines()
    header = summary[0].lstrip("\ufeff").split(",")
    tau = number(
        [dict(zip(header, line.split(","), strict=False)) for line in summary[1:]], of="tau", quantity="mean"
    )
    draws, others = 10_000, []
    for _ in range(4):
        others.append(timed([*PEERS, "whole", "groups", str(draws)], ROOT))
        run = json.loads(others[-1].output.splitlines()[-1])
        draws = int(draws * LARGE_ESS / run["ess"])
    note = f"medians of 3; nutpie reached {run['ess']:,.0f}"
    return Measurement(
        f"20 groups to ESS {LARGE_ESS:,}, whole, caches warm",
        statistics.median(timing.seconds for timing in timings[1:]),
        "nutpie",
        statistics.median(timing.seconds for timing in others[1:]),
        4,
        abs(run["means"]["tau"][0] - tau) < 0.03,
        note,
    )


def many_groups(count: int, ess: int) -> Measurement:
    rng = np.random.default_rng(0)
    sigma = rng.uniform(0.5, 5, count)
    timing, rows = run_study(
        hierarchy({"y": rng.normal(rng.normal(5, 2, count), sigma), "sigma": sigma}, ess)
    )
    sound = timing.megabytes < 2048 and all(row["status"] == "ok" for row in rows)
    return Measurement(
        f"{count:,} groups to ESS {ess:,}, whole",
        timing.seconds,
        agree=sound,
        note=f"{timing.megabytes:.0f} MB, of 2 GB allowed",
    )


def measure() -> list[Measurement]:
    found = []
    if posteriordb.FOLDER.is_dir():
        with ThreadPoolExecutor(CORES) as pool:
            peers = {
                label: pool.submit(lines_of, *PEERS, label.lower(), *posteriordb.TIMED)
                for label in ("nutpie", "NumPyro")
            }
            own = pool.submit(lines_of, sys.executable, "-m", "benchmarks.posteriors")
        found = compared(own.result(), {label: lines.result() for label, lines in peers.items()})
    return [*found, twenty_groups(), many_groups(10_000, 4000)]


if __name__ == "__main__":
    for each in posteriordb.TIMED:
        print(json.dumps(ours(each)), flush=True)
