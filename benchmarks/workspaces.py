"""Published HistFactory workspaces, beside pyhf and cabinetry: `python -m benchmarks.workspaces [WORK…]`."""

import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.harness import Measurement, number, run_study, table, timed

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT.parent / "shared" / "reference" / "workspaces"
SBOTTOM = {"file": f"{FOLDER}/sbottom_A.json", "patch": f"{FOLDER}/sbottom_A_1300_205_60.patch.json"}
PATCH_SET = SBOTTOM | {"patch": f"{FOLDER}/sbottom_A.patchset.json.gz"}
FIT = {"kind": "estimate"}
LIMIT = {"kind": "interval", "method": "cls", "via": "asymptotic"}
ANALYSIS = {"fit": FIT, "limit": LIMIT, "ranking": {"kind": "impacts"}}


def beside_pyhf(ours, answer, within, work, workspace, count=0, backends=("numpy", "jax")):
    """Adds the time and the answer of a work of `peers/workspaces.py`, on pyhf's faster back end."""
    if absent := [name for name in ("pyhf", "cabinetry", "iminuit") if not find_spec(name)]:
        return replace(ours, target=None, note=f"{ours.note}; {absent[0]} is not installed")
    command = [sys.executable, "-m", "benchmarks.peers.workspaces", work, json.dumps(workspace), str(count)]
    found = []
    for backend in backends:
        timing = timed([*command, backend], ROOT)
        result = json.loads(timing.output.splitlines()[-1])
        found.append((timing.seconds + result["untimed"], result["answer"], backend))
    seconds, theirs, backend = min(found)
    agree = ours.agree and abs(answer - theirs) <= within
    return replace(
        ours,
        theirs=seconds,
        agree=agree,
        note=f"{ours.note} {answer:.4g} and {theirs:.4g}; pyhf on {backend}",
    )


def run(workspace, sweep=None, **outputs):
    return run_study(json.dumps({"workspace": workspace, "outputs": outputs, "sweep": sweep}))


def toys(count=50_000, timed_toys=40):
    timing, rows = run(SBOTTOM, test={"kind": "test", "h0": {"mu_SIG": 1}, "via": "toys", "toys": count})
    note = f"peer timed on {timed_toys} toys; statistic"
    ours = Measurement(f"{count:,} toys of `sbottom_A`", timing.seconds, "pyhf", target=50, note=note)
    statistic = number(rows, quantity="statistic")
    return beside_pyhf(ours, statistic, 0.01, "toys", SBOTTOM | {"toys": count}, timed_toys)


def toy_limit():
    timing, rows = run(SBOTTOM, limit={"kind": "interval", "method": "cls"})
    (row,) = (row for row in rows if row["quantity"] == "upper")
    note = f"limit {float(row['value']):.3f} by {row['via']}, `{row['status']}`"
    work = "its CLs limit from toys, at default precision"
    return Measurement(work, timing.seconds, target=60, agree=row["status"] == "ok", note=note)


def analysis(ranked=4):
    timing, rows = run(SBOTTOM, **ANALYSIS)
    note = f"peer's impacts timed on {ranked} parameters; limit"
    work = "its fit, asymptotic limit and impacts"
    ours = Measurement(work, timing.seconds, "pyhf + cabinetry", target=2, note=note)
    limit = number(rows, output="limit", quantity="upper")
    return beside_pyhf(ours, limit, 0.02 * limit, "analysis", SBOTTOM, ranked)


def patch_set(timed_patches=4):
    test = {"kind": "test", "h0": {"mu_SIG": 1}, "method": "cls", "via": "asymptotic"}
    timing, rows = run(PATCH_SET, {"each": "workspace.patch"}, point=test)
    values = [float(row["value"]) for row in rows if row["quantity"] == "cls"]
    note = f"peer timed on {timed_patches} patches; their summed CLs"
    work = f"asymptotic CLs at the {len(values)} points of its patch set"
    ours = Measurement(work, timing.seconds, "pyhf", target=10, note=note)
    answer = sum(values[:: -(-len(values) // timed_patches)])
    return beside_pyhf(ours, answer, 0.01, "patch_set", PATCH_SET, timed_patches)


def three_leptons():
    timing, rows = run(workspace := {"file": f"{FOLDER}/three_leptons.json"}, fit=FIT)
    note = f"{timing.megabytes:.0f} MB; log likelihood"
    work = "the fit of `three_leptons`, with errors, in 1 GB"
    ours = Measurement(work, timing.seconds, "pyhf", target=2, agree=timing.megabytes < 1024, note=note)
    # Without gradients, MINUIT takes many minutes over 327 parameters.
    return beside_pyhf(ours, number(rows, quantity="log_likelihood"), 0.02, "fit", workspace, 0, ["jax"])


def generated(seed=2027, channels=5, bins=12, backgrounds=4, variations=25):
    """Unlike the published ones, it has more bins than systematic variations, and thousands of events."""
    rng, x = np.random.default_rng(seed), np.linspace(-1, 1, bins)

    def modifier(name, kind, data=None):
        return {"name": name, "type": kind, "data": data}

    def sample(name, channel, nominal, *modifiers):
        own = [*modifiers, modifier(f"stat_{channel}", "staterror", (0.2 * np.sqrt(nominal)).tolist())]
        for i in rng.choice(variations, variations // 2, replace=False):
            tilt, shift = rng.normal(0, 0.04, 2)
            ends = {
                "lo_data": (nominal * (1 - 0.8 * tilt * x)).tolist(),
                "hi_data": (nominal * (1 + tilt * x)).tolist(),
            }
            own.append(modifier(f"syst{i}", "histosys", ends))
            own.append(modifier(f"syst{i}", "normsys", {"lo": 1 - shift, "hi": 1 + shift}))
        return {"name": name, "data": nominal.tolist(), "modifiers": own}

    listed, observations = [], []
    for channel in (f"region{i}" for i in range(channels)):
        counts = [rng.uniform(20, 200) * np.exp(-rng.uniform(0, 2) * x) for _ in range(backgrounds)]
        samples = [sample(f"background{i}", channel, nominal) for i, nominal in enumerate(counts)]
        peak = 8 * np.exp(-(((x - 0.4) / 0.3) ** 2)) + 0.01
        samples.append(sample("signal", channel, peak, modifier("mu", "normfactor")))
        listed.append({"name": channel, "samples": samples})
        observations.append({"name": channel, "data": rng.poisson(sum(counts)).tolist()})
    measurements = [{"name": "main", "config": {"poi": "mu", "parameters": []}}]
    return {
        "channels": listed,
        "observations": observations,
        "measurements": measurements,
        "version": "1.0.0",
    }


def untuned():
    """It has no peer, since on NumPy pyhf was still at work on it after 100 s."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "workspace.json")).write_text(json.dumps(generated()))
        timing = run({"file": str(file)}, **ANALYSIS)[0]
    work = "a generated workspace of 60 bins and 86 parameters: its fit, asymptotic limit and impacts"
    return Measurement(work, timing.seconds)


PUBLISHED = (toys, toy_limit, analysis, patch_set, three_leptons)


def measure() -> Iterator[Measurement]:
    if not FOLDER.is_dir():
        print("The published workspaces are not beside the checkout.")
        return
    yield from (work() for work in (*PUBLISHED, untuned))


if __name__ == "__main__":
    works = {work.__name__: work for work in (*PUBLISHED, untuned)}
    print(table(works[name]() for name in sys.argv[1:] or works))
