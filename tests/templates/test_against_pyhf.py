"""Likelihoods, yields, constraints and fits of workspaces, beside pyhf's."""

import json

import numpy as np
import pyhf
import pytest

from inference.model.build import build_model
from inference.model.constraints import constraints_of
from inference.model.stacking.stack import stack_of
from inference.outputs.load import load_study

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")
FIT = {"fit": {"kind": "estimate"}}
NAMES = ["jes", "JET-b tag", "2j.scale", "and", "\N{MULTIPLICATION SIGN}`x`", "pdf"]


def generated(seed, channels=None, names=NAMES):
    """Every kind of modifier, shared at random, with empty bins, negative yields and awkward names."""
    rng = np.random.default_rng(seed)

    def modifier(name, kind, data=None):
        return {"name": name, "type": kind, "data": data}

    def sample(channel, name, bins):
        nominal = rng.uniform(2, 40, bins) * (rng.random(bins) > 0.15)
        nominal = {"main": nominal + 60, "weights": nominal / 20 - 1}.get(name, nominal)
        errors = (rng.uniform(0.5, 3, bins) * (rng.random(bins) > 0.2)).tolist()
        offered = [
            modifier("lumi", "lumi"),
            modifier(str(rng.choice(["k", "k 2"])), "normfactor"),
            modifier(f"free{bins}", "shapefactor"),
            modifier(f"stat {channel}", "staterror", errors),
            modifier(f"own {channel} {name}", "shapesys", errors),
        ]
        for shared in names:
            low, high = (nominal * rng.uniform(0.93, 1.07, (2, bins)) + 0.1).tolist()
            offered.append(modifier(shared, "histosys", {"lo_data": low, "hi_data": high}))
            offered.append(
                modifier(shared, "normsys", {"lo": rng.uniform(0.6, 1.2), "hi": rng.uniform(0.8, 1.5)})
            )
        chosen = [one for one in offered if rng.random() < 0.55 or (name == "main" and one["name"] == "lumi")]
        chosen += [modifier("mu", "normfactor")] * (name == "main")
        return {"name": name, "data": nominal.tolist(), "modifiers": chosen}

    listed, observations = [], []
    for channel in channels or rng.permutation(["SR", "CR-top", "b"])[: rng.integers(1, 4)].tolist():
        bins = int(rng.integers(1, 5))
        samples = ["main", "t tbar", "total", "weights"][: rng.integers(1, 5)]
        listed.append({"name": channel, "samples": [sample(channel, name, bins) for name in samples]})
        observations.append(
            {"name": channel, "data": (rng.poisson(90, bins) + 0.5 * (seed % 4 == 0)).tolist()}
        )
    lumi = {"name": "lumi", "auxdata": [1.02], "sigmas": [0.04], "inits": [1.0], "bounds": [[0.5, 1.5]]}
    measurements = [{"name": "m", "config": {"poi": "mu", "parameters": [lumi]}}]
    return {
        "channels": listed,
        "observations": observations,
        "measurements": measurements,
        "version": "1.0.0",
    }


def both(workspace, save):
    ours = build_model(load_study({"workspace": {"file": save(workspace)}, "outputs": FIT}))
    theirs = (workspace := pyhf.Workspace(workspace)).model()
    order = np.concatenate([ours.layout.positions[name] for name in theirs.config.par_order])
    return ours, theirs, workspace.data(theirs), order


@pytest.mark.parametrize("seed", range(40))
def test_the_log_likelihood_and_the_yields_are_pyhfs(seed, save):
    ours, theirs, data, order = both(generated(seed), save)
    assert sorted(order) == list(range(ours.layout.size))
    assert (~ours.free[order]).tolist() == theirs.config.suggested_fixed()
    assert ours.start[order].tolist() == theirs.config.suggested_init()
    rng, channels = np.random.default_rng(seed), ours.compiler.study.lowered["templates"].channels
    for _ in range(4):
        alphas = rng.choice([-1, 0, 1, *rng.uniform(-1.8, 1.8, 12)], len(order))
        theta = np.where(ours.start == 0, alphas, rng.uniform(0.8, 1.2, len(order)))
        theta = np.where(ours.free, theta, ours.start)
        right = theirs.logpdf(theta[order], data)[0]
        assert ours.log_likelihood(theta) == pytest.approx(-np.inf if np.isnan(right) else right, rel=1e-11)
    by_sample = theirs.main_model.expected_data(theta[order], return_by_sample=True)
    for channel in channels:
        names = dict(zip(channel.yields, map(ours.parse, channel.formulas.values()), strict=True))
        for sample, values in ours.compile(names).evaluate(np, theta, ours.data).items():
            right = by_sample[theirs.config.samples.index(sample), theirs.config.channel_slices[channel.name]]
            assert values == pytest.approx(right, rel=1e-11)


def test_a_staterror_may_span_channels(small, save):
    small["channels"][0]["samples"][1]["modifiers"][0]["type"] = "staterror"
    other = json.loads(json.dumps(small["channels"][0])) | {"name": "CR"}
    other["samples"][1]["data"] = [20, 90]
    small["channels"].append(other)
    small["observations"].append({"name": "CR", "data": [30, 95]})
    ours, theirs, data, order = both(small, save)
    theta = ours.start + np.linspace(-0.2, 0.2, len(order))
    assert ours.log_likelihood(theta) == pytest.approx(theirs.logpdf(theta[order], data)[0], rel=1e-12)


def test_the_kernels_program_does_not_grow_with_the_model(save):
    import jax

    from inference.model.likelihood import log_kernel

    def operations(channels, modifiers):
        names = [f"a{i}" for i in range(modifiers)]
        file = save(generated(1, [f"c{i}" for i in range(channels)], names))
        model = build_model(load_study({"workspace": file, "outputs": FIT}))
        stack = stack_of(model)
        data = stack.data(model.data)
        assert log_kernel(np, stack.formulas, model.start, data) == pytest.approx(
            log_kernel(np, model.formulas, model.start, model.data)
        )
        return len(jax.make_jaxpr(lambda x: log_kernel(jax.numpy, stack.formulas, x, data))(model.start).eqns)

    assert operations(40, 50) <= 1.1 * operations(15, 10)


def test_every_constraint_is_recognised(small, save):
    model = both(small, save)[0]
    found = constraints_of(model)
    widths = dict(zip(model.layout.names, found.width, strict=True))
    right = {"mu": np.nan, "gamma[0]": 3 / 50, "gamma[1]": 7 / 52, "jes": 1, "lumi": 0.03, "xsec": 1}
    assert widths == pytest.approx(right, nan_ok=True)
    assert found.measured[found.is_constrained] == pytest.approx(model.start[found.is_constrained])


def test_fit_and_cls_with_empty_bins_and_a_fixed_parameter_are_pyhfs(small, save, analyse):
    samples = small["channels"][0]["samples"]
    samples[0]["data"] += [0, 2]
    samples[1]["data"] += [0, 1]
    samples[1]["modifiers"][0]["data"] += [0, 0]
    for key in ("lo_data", "hi_data"):
        samples[1]["modifiers"][1]["data"][key] += [0, 1]
    small["observations"][0]["data"] += [0, 1]
    small["measurements"][0]["config"]["parameters"].append({"name": "xsec", "fixed": True, "inits": [0.5]})
    _, theirs, data, _ = both(small, save)
    best, twice_nll = pyhf.infer.mle.fit(data, theirs, return_fitted_val=True, tolerance=1e-12)
    found = analyse({"workspace": {"file": save(small)}}, kind="estimate")
    assert {row.status for row in found.rows} == {"ok"}
    assert found("log_likelihood") == pytest.approx(-twice_nll / 2, abs=1e-6)
    assert found("estimate", "mu") == pytest.approx(best[theirs.config.poi_index], abs=1e-4)
    assert {row.of for row in found.all("estimate")} == {"mu", "gamma[0]", "gamma[1]", "jes", "lumi"}
    for mu in (0.3, 2):
        found = analyse(
            {"workspace": save(small)}, kind="test", h0={"mu": mu}, method="cls", via="asymptotic"
        )
        assert found("cls") == pytest.approx(float(pyhf.infer.hypotest(mu, data, theirs)), rel=2e-3)


@pytest.mark.parametrize("name", ["three_leptons", "coupled_shapes", "cabinetry_example"])
def test_published_workspaces(name, reference, save):
    workspace = json.loads((reference / "workspaces" / f"{name}.json").read_text())
    if name == "three_leptons":
        # It has no signal.
        workspace["measurements"][0]["config"]["poi"] = ""
    ours, theirs, data, order = both(workspace, save)
    theta = ours.start + np.random.default_rng(0).uniform(-0.05, 0.05, len(order)) * ours.free
    assert ours.log_likelihood(theta) == pytest.approx(theirs.logpdf(theta[order], data)[0], rel=1e-11)
