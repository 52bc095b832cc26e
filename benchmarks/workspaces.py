"""HistFactory workspaces, beside pyhf, cabinetry and RooFit: `python -m benchmarks.workspaces [WORK…]`.

RooFit is timed if the `bin` of conda-forge's `root_base` is on the PATH.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.harness import CORES, Measurement, number, run_study, table, timed

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT.parent / "shared" / "reference" / "workspaces"
SBOTTOM = {"file": f"{FOLDER}/sbottom_A.json", "patch": f"{FOLDER}/sbottom_A_1300_205_60.patch.json"}
PATCH_SET = SBOTTOM | {"patch": f"{FOLDER}/sbottom_A.patchset.json.gz"}
BACKENDS = ("numpy", "jax")
SMALLER = {"seed": 7, "channels": 3, "bins": 4, "backgrounds": 5, "variations": 40}
FIT = {"kind": "estimate"}
LIMIT = {"kind": "interval", "method": "cls", "via": "asymptotic"}
ANALYSIS = {"fit": FIT, "limit": LIMIT, "ranking": {"kind": "impacts"}}


def beside_pyhf(ours, answer, within, work, workspace, count=0, backends=BACKENDS):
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


def beside_roofit(ours, answer, workspace, count, timed_toys):
    """RooFit in place of pyhf, if it is the faster. Its start-up and its drawing of toys are left out."""
    if not (converter := shutil.which("hist2workspace")) or not find_spec("pyhf"):
        return replace(ours, note=f"{ours.note}; RooFit is not installed")
    with tempfile.TemporaryDirectory() as name:
        folder, patch = Path(name), ["-p", workspace["patch"]] if "patch" in workspace else []
        timed([str(Path(sys.executable).with_name("pyhf")), "json2xml", workspace["file"], *patch], folder)
        timed([converter, "FitConfig.xml"], folder)
        (file,) = folder.glob("config/*_combined_*.root")
        script = [
            Path(converter).with_name("python3"),
            "-I",
            ROOT / "benchmarks/peers/roofit.py",
            file,
            timed_toys,
        ]
        result = json.loads(timed(list(map(str, script)), folder).output.splitlines()[-1])
    seconds = result["seconds"] * count / CORES
    note = f"{ours.note}; RooFit {seconds:.0f} s on {result['backend']}, statistic {result['answer']:.4g}"
    if ours.theirs is not None and ours.theirs < seconds:
        return replace(ours, note=note)
    note += f"; pyhf {ours.theirs:.0f} s" if ours.theirs else ""
    agree = ours.agree and abs(answer - result["answer"]) < 0.02
    return replace(ours, peer="RooFit", theirs=seconds, agree=agree, note=note)


def run(workspace, sweep=None, **outputs):
    return run_study(json.dumps({"workspace": workspace, "outputs": outputs, "sweep": sweep}))


def toys(workspace=SBOTTOM, name="`sbottom_A`", poi="mu_SIG", count=50_000, timed_toys=40):
    timing, rows = run(workspace, test={"kind": "test", "h0": {poi: 1}, "via": "toys", "toys": count})
    note = f"peers timed on {timed_toys} toys; statistic"
    ours = Measurement(f"{count:,} toys of {name}", timing.seconds, "pyhf", target=50, note=note)
    statistic = number(rows, quantity="statistic")
    ours = beside_pyhf(ours, statistic, 0.01, "toys", workspace | {"toys": count}, timed_toys, ["jax"])
    return beside_roofit(ours, statistic, workspace, count, timed_toys)


def toy_limit():
    timing, rows = run(SBOTTOM, limit={"kind": "interval", "method": "cls"})
    (row,) = (row for row in rows if row["quantity"] == "upper")
    note = f"limit {float(row['value']):.3f} by {row['via']}, `{row['status']}`"
    work = "its CLs limit from toys, at default precision"
    return Measurement(work, timing.seconds, target=60, agree=row["status"] == "ok", note=note)


def analysis(workspace=SBOTTOM, name="", ranked=2):
    timing, rows = run(workspace, **ANALYSIS)
    note = f"peer timed on the impacts of {ranked} parameters, and on one test for the limit; CLs there"
    work = f"{name}its fit, asymptotic limit and impacts"
    ours = Measurement(work, timing.seconds, "pyhf + cabinetry", target=2, note=note)
    limit = number(rows, output="limit", quantity="upper")
    return beside_pyhf(ours, 0.05, 0.002, "analysis", workspace | {"limit": limit}, ranked, ["jax"])


def patch_set(workspace=PATCH_SET, name="its patch set", poi="mu_SIG", timed_patches=4):
    test = {"kind": "test", "h0": {poi: 1}, "method": "cls", "via": "asymptotic"}
    timing, rows = run(workspace, {"each": "workspace.patch"}, point=test)
    values = [float(row["value"]) for row in rows if row["quantity"] == "cls"]
    note = f"peer timed on {timed_patches} patches; their summed CLs"
    work = f"asymptotic CLs at the {len(values)} points of {name}"
    ours = Measurement(work, timing.seconds, "pyhf", target=10, note=note)
    answer = sum(values[:: -(-len(values) // timed_patches)])
    return beside_pyhf(ours, answer, 0.01, "patch_set", workspace, timed_patches)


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


def generated_patches(workspace, points=130):
    """The signal at a grid of positions and sizes. Its variations grow with it."""
    samples = [channel["samples"][-1] for channel in workspace["channels"]]
    x, patches = np.linspace(-1, 1, len(samples[0]["data"])), []
    for position, size in product(np.linspace(-0.5, 1, points // 10), np.geomspace(0.3, 4, 10)):
        operations = []
        for i, sample in enumerate(samples):
            ratio = size * (8 * np.exp(-(((x - position) / 0.3) ** 2)) + 0.01) / sample["data"]
            new = {**deepcopy(sample), "name": f"signal_{len(patches)}"}
            for holder in (
                new,
                *new["modifiers"],
                *(m["data"] for m in new["modifiers"] if m["type"] == "histosys"),
            ):
                holder |= {
                    key: (ratio * v).tolist()
                    for key, v in holder.items()
                    if "data" in key and isinstance(v, list)
                }
            place = f"/channels/{i}/samples/{len(workspace['channels'][i]['samples']) - 1}"
            operations.append({"op": "replace", "path": place, "value": new})
        metadata = {"name": f"signal_{len(patches)}", "values": [round(position, 3), round(size, 3)]}
        patches.append({"metadata": metadata, "patch": operations})
    digest = hashlib.sha256(json.dumps(workspace, sort_keys=True).encode()).hexdigest()
    about = {"description": "", "digests": {"sha256": digest}, "references": {"hepdata": "ins0000000"}}
    return {"metadata": {**about, "labels": ["position", "size"]}, "patches": patches, "version": "1.0.0"}


@contextmanager
def saved(**documents):
    with tempfile.TemporaryDirectory() as folder:
        for key, document in documents.items():
            Path(folder, f"{key}.json").write_text(json.dumps(document))
        yield {key: f"{folder}/{key}.json" for key in documents}


def generated_analysis():
    with saved(file=generated()) as files:
        return analysis(files, "a generated workspace of 60 bins and 86 parameters: ")


def generated_toys():
    with saved(file=generated(**SMALLER)) as files:
        return toys(files, "a generated workspace of 12 bins and 53 parameters", "mu")


def generated_patch_set():
    with saved(file=(workspace := generated(**SMALLER)), patch=generated_patches(workspace)) as files:
        return patch_set(files, "a generated patch set of that workspace", "mu", timed_patches=2)


PUBLISHED = (toys, toy_limit, analysis, patch_set, three_leptons)
GENERATED = (generated_analysis, generated_toys, generated_patch_set)


def measure() -> Iterator[Measurement]:
    if not FOLDER.is_dir():
        print("The published workspaces are not beside the checkout.")
    yield from (work() for work in PUBLISHED * FOLDER.is_dir() + GENERATED)


if __name__ == "__main__":
    works = {work.__name__: work for work in PUBLISHED + GENERATED}
    print(table(works[name]() for name in sys.argv[1:] or works))
