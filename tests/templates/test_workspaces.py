"""The `workspace` key: patches, measurements, combinations and faults."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import jsonpatch
import numpy as np
import pyhf
import pytest

from inference.model.build import build_model
from inference.outputs.load import load_points, load_study
from inference.pipeline.keys import Keys
from inference.study.lowering.templates.json_values import Json
from inference.study.lowering.templates.patches import patched
from inference.tables import documents

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")
FIT = {"fit": {"kind": "estimate"}}
SIGNAL, BACKGROUND = "/channels/0/samples/0", "/channels/0/samples/1"
CONFIG = "/measurements/0/config/parameters"


def replace(path, value, op="replace"):
    return {"op": op, "path": path, "value": value}


def patch_set(workspace):
    patches = [
        {"metadata": {"name": f"m{m}", "values": [m, 0.5]}, "patch": [replace(f"{SIGNAL}/data", [m, 2 * m])]}
        for m in (3, 5, 8)
    ]
    metadata = {"labels": ["mass", "width"], "digests": {"sha256": pyhf.utils.digest(workspace)}}
    return {"metadata": metadata, "patches": patches}


def signal_of(study):
    return study.lowered["templates"].channels[0].samples[0].nominal.tolist()


def test_a_patch_and_a_gzipped_patch_set(small, save, tmp_path):
    (packed := tmp_path / "set.json.gz").write_bytes(gzip.compress(json.dumps(patch_set(small)).encode()))
    single = {"file": save(small), "patch": save([replace(f"{SIGNAL}/data", [5, 10])], "patch.json")}
    named = {"file": save(small), "patch": str(packed), "name": "m5"}
    studies = [load_study({"workspace": keys, "outputs": FIT}) for keys in (single, named)]
    assert list(map(signal_of, studies)) == [[5, 10], [5, 10]]
    assert [len(record.sha256) for record in studies[1].data.files] == [64, 64]
    assert len({Keys("").task(study, "fit", {}).key for study in studies}) == 1


def test_a_sweep_of_a_patch_set_reads_it_once_and_shares_one_program(small, save, monkeypatch):
    workspace = {"file": save(small), "patch": save(patch_set(small), "set.json")}
    reads, read_text = [], documents.read_text
    monkeypatch.setattr(documents, "read_text", lambda *given: reads.append(given) or read_text(*given))
    found = list(load_points({"workspace": workspace, "sweep": {"each": "workspace.patch"}, "outputs": FIT}))
    assert [point for point, _, _ in found] == [{"mass": m, "width": 0.5} for m in (3, 5, 8)]
    assert [signal_of(study) for _, study, _ in found] == [[3, 6], [5, 10], [8, 16]]
    assert len({build_model(study).formulas.program for _, study, _ in found}) == 1
    assert len({Keys("").task(study, "fit", {}).key for _, study, _ in found}) == 3
    assert len(reads) == 2


def test_a_label_does_not_replace_a_column_of_the_summary(small, save):
    patches = patch_set(small)
    patches["metadata"]["labels"] = ["value", "width"]
    study = {"workspace": {"file": save(small), "patch": save(patches, "set.json")}, "outputs": FIT}
    point, _, _ = next(iter(load_points({**study, "sweep": {"each": "workspace.patch"}})))
    assert point == {"patch.value": 3, "width": 0.5}
    study["data"] = {"runs": {"table": {"method": ["a", "b"], "y": [1, 2]}}}
    study |= {"workspace": save(small), "model": {"y": "normal(mu, 1)"}, "sweep": {"each": "method"}}
    assert [point for point, _, _ in load_points(study)] == [{"runs.method": "a"}, {"runs.method": "b"}]


def test_a_patch_leaves_the_workspace_as_it_was(small):
    operations = [
        {"op": "copy", "from": SIGNAL, "path": "/channels/0/samples/-"},
        replace("/channels/0/samples/0", {"name": "new", "data": [1, 2]}, "add"),
        replace(f"{SIGNAL}/data/0", 7),
        {"op": "move", "from": SIGNAL, "path": f"{BACKGROUND}/modifiers/0"},
        {"op": "remove", "path": f"{SIGNAL}/modifiers/1"},
    ]
    before = json.dumps([small, operations])
    right = jsonpatch.apply_patch(*json.loads(before))
    assert patched(small, Json(operations)) == right
    assert json.dumps([small, operations]) == before


def test_of_defaults_to_the_parameter_of_interest(small, save):
    outputs = {kind: {"kind": kind} for kind in ("estimate", "posterior", "interval", "fisher")}
    study = load_study(
        {"workspace": save(small), "outputs": outputs | {"own": {"kind": "interval", "of": "jes"}}}
    )
    assert [options.of for options in study.outputs.values()] == [None, None, ["mu"], ["mu"], ["jes"]]


def test_a_workspace_of_backgrounds_needs_its_signal_for_a_limit(small, save, refusal):
    del small["channels"][0]["samples"][0]
    study = {"workspace": save(small), "outputs": {"limit": {"kind": "interval", "method": "cls"}}}
    assert "Add the signal's `patch`" in refusal(study)
    assert "mu" not in load_study(study | {"outputs": FIT}).parameters


def test_thousands_of_long_names(small, save):
    data = {"lo": 0.999, "hi": 1.001}
    many = [{"name": f"{'JET_' * 20}{i}", "type": "normsys", "data": data} for i in range(1300)]
    small["channels"][0]["samples"][1]["modifiers"] = many
    model = build_model(load_study({"workspace": save(small), "outputs": FIT}))
    expected = model.evaluated(np.where(model.start == 0, 1, model.start))
    (line,) = (line for line in expected if line.name == "SR")
    assert line.distribution.mean() == pytest.approx([12, 11] + np.array([50, 52]) * 1.001**1300)


def test_bounds_are_hints_and_the_study_has_the_last_word(small, save):
    small["measurements"].append({"name": "signed", "config": {"poi": "mu", "parameters": []}})
    small["measurements"][1]["config"]["parameters"] = [
        *small["measurements"][0]["config"]["parameters"],
        {"name": "mu", "bounds": [[-5, 5]], "inits": [2]},
    ]
    study = {"workspace": {"file": save(small), "measurement": "main"}, "outputs": FIT}

    def mu(changes):
        found = load_study(study, changes).parameters["mu"]
        return found.min, found.max, found.start

    assert mu({}) == (0, float("inf"), 1)
    assert mu({"workspace.measurement": "signed"}) == (-float("inf"), float("inf"), 2)
    assert mu({"parameters.mu.max": 0.5}) == (0, 0.5, None)
    assert mu({"workspace.measurement": "signed", "parameters.mu.max": 20}) == (-float("inf"), 20, 2)
    assert mu({"data.top": 3, "parameters.mu.max": "2 * top"}) == (0, 6, 1)
    assert mu({"data.top": 3, "parameters.mu.min": "2 * top"}) == (6, float("inf"), None)
    assert load_study(study).with_changes({"parameters.jes.fixed": 1}).parameters["jes"].fixed == 1
    assert load_study(study, {"data.SR": "planned"}).data.planned == {"SR": None}
    assert load_study(study, {"data.SR": [1, 2]}).data.values["SR"].tolist() == [1, 2]


def test_two_workspaces_combine_as_in_pyhf(small, save, refusal):
    other = pyhf.Workspace(small).rename(channels={"SR": "VR"}, modifiers={"gamma": "gamma2"})
    save(small, "a/w.json"), save(small, "b/w.json")
    save({"workspace": {"file": "w.json"}}, "a/study.yaml")
    save({"workspace": {"file": "w.json", "rename": {"SR": "VR", "gamma": "gamma2"}}}, "b/study.yaml")
    both = save({"extends": ["a/study.yaml", "b/study.yaml"], "outputs": FIT}, "both.yaml")
    combined = pyhf.Workspace.combine(pyhf.Workspace(small), other, join="outer")
    ours, theirs = build_model(load_study(Path(both))), combined.model()
    theta = ours.start + 0.1
    order = [i for name in theirs.config.par_order for i in ours.layout.positions[name]]
    assert ours.log_likelihood(theta) == pytest.approx(theirs.logpdf(theta[order], combined.data(theirs))[0])
    assert "have a channel `SR`" in refusal(both, {"workspace.1.rename": "remove"})
    small["measurements"][0]["config"]["parameters"][0]["sigmas"] = [0.1]
    save(small, "b/w.json")
    assert "b/study.yaml:1: Two workspaces limit, fix or constrain `lumi` differently" in refusal(both)


@pytest.mark.parametrize(
    ("operation", "said"),
    [
        (replace(f"{BACKGROUND}/data", [1, 2, 3]), f"at `{BACKGROUND}/data`: This has 3 values"),
        (replace(f"{BACKGROUND}/data/1", "52"), f"at `{BACKGROUND}/data/1`: This is `52`"),
        (replace(f"{BACKGROUND}/data/1", float("nan")), "where a finite number should be"),
        (replace(f"{BACKGROUND}/data/1", -52), "The samples of `SR` sum to -41 in bin 2"),
        (replace(f"{BACKGROUND}/name", "signal"), f"also the name of `{SIGNAL}`"),
        (replace(f"{BACKGROUND}/modifiers/0/type", "shapesyst"), "Did you mean `shapesys`?"),
        (replace(f"{BACKGROUND}/modifiers/0/name", "mu"), "`mu` is a `normfactor` of `SR.signal`, but"),
        (replace(f"{BACKGROUND}/modifiers/0/data/0", -3), "modifiers/0/data`: The error -3 is negative"),
        (replace(f"{BACKGROUND}/modifiers/1/data", {"hi_data": [1, 2]}), "1/data`: `lo_data` is missing"),
        (replace(f"{BACKGROUND}/modifiers/2/data/lo", 0), "2/data`: The factor 0 is not above 0"),
        (replace("/observations/0/name", "sr"), "at `/observations`: The channel `SR` has no counts"),
        (replace("/observations/0/data", [1]), "at `/observations/0/data`: This has 1 value"),
        (replace("/observations/0/data/0", -1), "The count -1 is negative"),
        (replace(f"{BACKGROUND}/modifiers/1/name", "jes [GeV]"), "a workspace takes `rename"),
        (replace("/channels", []), "at `/channels`: This list is empty"),
        (replace(CONFIG, []), "`lumi` has no `sigmas`"),
        (replace(f"{CONFIG}/-", {"name": "mu", "init": [1]}, "add"), "Did you mean `inits`?"),
        (replace(f"{CONFIG}/-", {"name": "mu", "sigmas": [1]}, "add"), "A `normfactor` has no `sigmas`"),
        (replace("/measurements/-", {"name": "other"}, "add"), "Add `measurement`. Choose from `main`"),
    ],
)
def test_a_faulty_workspace(operation, said, small, save, refusal):
    text = refusal({"workspace": {"file": save(jsonpatch.apply_patch(small, [operation]))}})
    assert said in text and text.startswith("workspace")


def test_faulty_files_and_keys(small, save, refusal):
    file, patches = save(small), save(patch_set(small), "set.json")

    def said(**keys):
        return refusal({"workspace": {"file": file, **keys}})

    assert "is a set of 3 patches" in said(patch=patches)
    assert "Did you mean `m5`?" in said(patch=patches, name="M5")
    assert "is no patch set" in said(name="m5")
    assert "is a patch set" in said(file=patches)
    assert "at line 1, column 2" in said(file=save("{channels", "bad.json"))
    assert "cannot be read" in said(file=save("{}", "plain.json.gz"))
    assert "Did you mean `workspace.json`?" in said(file=file.replace("workspace.json", "workspce.json"))
    assert "at `/0`: Its `replace` at `/channels/3` does not fit" in said(
        patch=save([replace("/channels/3", 1)], "patch.json")
    )
    assert f"as patched at `{SIGNAL}/data`" in said(patch=save([replace(f"{SIGNAL}/data", 1)], "patch.json"))
    assert "no channel or parameter `CR`" in said(rename={"CR": "SR"})
    assert "`jez` is not used" in refusal({"workspace": file}, {"parameters.jez.fixed": 0})
    assert "does not name a patch set" in refusal({"workspace": file, "sweep": {"each": "workspace.patch"}})
    sweep = {"each": "workspace.patch", "workspace.name": ["m3", "m5"]}
    assert "already swept" in refusal({"workspace": {"file": file, "patch": patches}, "sweep": sweep})
    small["observations"][0]["data"] = [1, 2]
    assert "made for another workspace" in said(file=save(small, "other.json"), patch=patches, name="m5")


def test_check_outlines_the_model_without_jax(small, save):
    study = save({"workspace": {"file": save(small)}, "outputs": FIT}, "study.yaml")
    code = "import sys; from inference.cli import main; main(sys.argv[1:], standalone_mode=False)"
    line = [sys.executable, "-c", f"{code}; assert 'jax' not in sys.modules", "check", study]
    printed = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert "channel SR, with 2 bins:" in printed
    assert "background: nominal total 102; shapesys gamma; histosys jes; normsys xsec" in printed
    assert "3 with a normal constraint" in printed


def test_a_run_reports_the_channels_and_records_the_files(small, save, command, tmp_path):
    save(small), save(patch_set(small), "set.json")
    workspace = {"file": "workspace.json", "patch": "set.json"}
    save({"workspace": workspace, "sweep": {"each": "workspace.patch"}, "outputs": FIT}, "study.yaml")
    command("run", "study.yaml", "--cores", "1")
    page, summary = (
        (tmp_path / "results/study" / name).read_text() for name in ("report.html", "summary.csv")
    )
    assert "shapesys gamma; histosys jes" in page and "SHA-256 of set.json" in page
    assert "positions" not in page
    assert {"mass", "width"} <= set(summary.splitlines()[0].split(","))
