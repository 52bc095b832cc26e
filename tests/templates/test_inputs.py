"""Histograms with errors, and studies combined by `extends`."""

import numpy as np
import pytest
import uproot

from inference.outputs.load import load_study

MODEL = {"parameters": {"k": None}, "model": {"h": "normal(k, 1)"}, "outputs": {"fit": {"kind": "estimate"}}}


def test_weighted_events():
    rng = np.random.default_rng(1)
    x, w, edges = rng.uniform(-1, 11, 200), rng.normal(1, 2, 200), [0, 2, 7, 10]
    data = {"mc": {"table": {"x": x, "w": w}}, "h": {"histogram": "x", "bins": edges, "weights": "2 * mc.w"}}
    values = load_study(MODEL | {"data": data}).data.values
    assert values["h"] == pytest.approx(np.histogram(x, edges, weights=2 * w)[0])
    assert values["h.errors"] ** 2 == pytest.approx(np.histogram(x, edges, weights=4 * w**2)[0])
    values = load_study(MODEL | {"data": data}, {"data.h.weights": 0.5}).data.values
    assert values["h.errors"] == pytest.approx(0.5 * np.sqrt(np.histogram(x, edges)[0]))


def test_root_histograms(tmp_path, refusal):
    with uproot.recreate(path := tmp_path / "h.root") as file:
        file["SR/2j-data"] = np.array([4.0, 9.0]), np.array([0.0, 1.0, 5.0])
        file["plane"] = np.histogram2d([1, 2], [1, 2])
    study = MODEL | {"data": {"h": {"histogram": "SR/2j-data", "file": str(path)}}}
    data = load_study(study).data
    found = [data.values[f"h{part}"].tolist() for part in ("", ".errors", ".edges", ".centres")]
    assert found == [[4, 9], [2, 3], [0, 1, 5], [0.5, 3]]
    assert len(data.files[0].sha256) == 64
    assert "Did you mean `SR/2j-data`?" in refusal(study, {"data.h.histogram": "SR/2jdata"})
    assert "is a TH2D" in refusal(study, {"data.h.histogram": "plane"})
    assert "`bins` has no effect" in refusal(study, {"data.h.bins": 2})
    path.write_bytes(path.read_bytes()[:300])
    assert "cannot be read" in refusal(study)


def test_a_channels_histograms_have_the_same_edges(refusal):
    data = {"x": [1, 2, 4], **{name: {"histogram": "x", "bins": [0, 3, 5]} for name in ("n", "b", "up")}}
    sample = {"nominal": "b", "times": "k", "shape": {"a": ["b", "1.1 * up"]}}
    channels = {"SR": {"observed": "n", "samples": {"top": sample}}}
    study = MODEL | {"data": data, "model": None, "channels": channels}
    assert load_study(study).data.values["n"].tolist() == [2, 1]
    assert "`b` and `up` have different edges" in refusal(study, {"data.up.bins": [0, 1.5, 5]})
    assert "`n` and `b` have different edges" in refusal(study, {"data.n.bins": [0, 3, 6]})


def test_faulty_histograms(refusal):
    study = MODEL | {"data": {"x": [1, 2, 3], "h": {"histogram": "x", "bins": [0, 5]}}}
    assert "but weights for 2 values" in refusal(study, {"data.h.weights": [1, 2]})
    assert "`bins` is missing" in refusal(study, {"data.h.bins": "remove"})
    assert "Add `weights: 1`" in refusal(study, {"model.h": "normal(k, h.errors)"})


def test_combined_studies(save, refusal):
    save("x\n1\n3\n", "runs.csv")
    save({"data": {"runs": {"file": "runs.csv"}}, "parameters": {"mu": None}}, "common.yaml")
    north = {"data": {"n": 1}, "parameters": {"mu": {"min": 0}}, "model": {"n": "normal(mu, 1)"}}
    south = {"data": {"runs": {"file": "../runs.csv"}}, "model": {"x": "normal(mu, 2)"}}
    save(north | {"extends": "common.yaml", "title": "North"}, "north.yaml")
    save(south | {"extends": "../common.yaml", "title": "South"}, "far/south.yaml")
    both = {"extends": ["north.yaml", "far/south.yaml"], "outputs": MODEL["outputs"]}
    study = load_study(save(both | {"title": "Both"}, "both.yaml"))
    assert (study.title, list(study.model), study.parameters["mu"].min) == ("Both", ["n", "x"], 0)
    assert "both.yaml:1: `title` differs between" in refusal(save(both, "both.yaml"))
    save(south | {"data": {"runs": {"file": "../runs.csv", "where": "x > 2"}}}, "far/south.yaml")
    assert "`data.runs` differs" in refusal(save(both, "both.yaml"))
    assert "must name study files" in refusal(save(both | {"extends": []}, "both.yaml"))
