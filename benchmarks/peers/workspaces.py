"""pyhf's side of `benchmarks.workspaces`: `python -m benchmarks.peers.workspaces WORK FILES COUNT BACKEND`.

It prints the answer, and the seconds to add to this command's own for the work that it left out.
"""

import gzip
import json
import sys
import time
from pathlib import Path

import jsonpatch
import numpy as np
import pyhf

from benchmarks.harness import CORES


def read(name):
    content = Path(name).read_bytes()
    return json.loads(gzip.decompress(content) if name.endswith(".gz") else content)


def model_and_data(files):
    spec = read(files["file"])
    workspace = pyhf.Workspace(
        jsonpatch.apply_patch(spec, read(files["patch"])) if "patch" in files else spec
    )
    # A workspace of backgrounds alone lacks its parameter of interest.
    model = workspace.model(**({"poi_name": None} if "three_leptons" in files["file"] else {}))
    return model, workspace.data(model)


def sampled(work, items, total):
    """The results for some items, and what the rest would add if all were shared between the cores."""
    began = time.perf_counter()
    results = [work(item) for item in items]
    seconds = time.perf_counter() - began
    return results, seconds * (total / len(results) / CORES - 1)


def toys(files, count):
    model, data = model_and_data(files)
    config = model.config
    settings = model, config.suggested_init(), config.suggested_bounds(), config.suggested_fixed()

    def statistic(data):
        return float(pyhf.infer.test_statistics.tmu_tilde(1.0, data, *settings))

    observed = statistic(data)
    drawn = model.make_pdf(pyhf.infer.mle.fixed_poi_fit(1.0, data, model)).sample((count,))
    return observed, sampled(statistic, drawn, files["toys"])[1]


def analysis(files, count):
    """cabinetry's ranking makes four fits for each parameter. Only the two that we make are timed.

    Of the dozens of tests in its search for the limits, only one is: the CLs at our limit.
    """
    import cabinetry

    model, data = model_and_data(files)
    best, cls = cabinetry.fit.fit(model, data), pyhf.infer.hypotest(files["limit"], data, model)
    others = [i for i in range(model.config.npars) if i != model.config.poi_index]

    def impacts(i):
        for sign in (1, -1):
            start, fixed = best.bestfit.tolist(), model.config.suggested_fixed()
            start[i], fixed[i] = start[i] + sign * best.uncertainty[i], True
            cabinetry.fit.fit(model, data, init_pars=start, fix_pars=fixed)

    return cls, sampled(impacts, others[:: -(-len(others) // count)], len(others))[1]


def patch_set(files, count):
    background, patches = pyhf.Workspace(read(files["file"])), pyhf.PatchSet(read(files["patch"]))

    def cls(patch):
        workspace = pyhf.Workspace(patch.apply(background))
        model = workspace.model()
        return float(pyhf.infer.hypotest(1.0, workspace.data(model), model, return_expected_set=True)[0])

    values, untimed = sampled(cls, patches.patches[:: -(-len(patches) // count)], len(patches))
    return sum(values), untimed


def fit(files, count):
    pyhf.set_backend(pyhf.tensorlib, "minuit")
    model, data = model_and_data(files)
    _, twice_nll = pyhf.infer.mle.fit(data, model, return_uncertainties=True, return_fitted_val=True)
    return -float(twice_nll) / 2, 0.0


if __name__ == "__main__":
    name, files, count, backend = sys.argv[1:]
    pyhf.set_backend(backend)
    np.random.seed(0)
    work = {work.__name__: work for work in (toys, analysis, patch_set, fit)}[name]
    answer, untimed = work(json.loads(files), int(count))
    print(json.dumps({"answer": float(answer), "untimed": untimed}))
