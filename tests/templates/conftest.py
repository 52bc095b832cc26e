import json

import pytest

from inference.errors import InvalidStudy
from inference.outputs.load import load_points
from inference.pipeline.survey import check_point


@pytest.fixture
def small():
    """pyhf's `uncorrelated_background`, with a luminosity and one variation of each kind."""
    signal = [
        {"name": "mu", "type": "normfactor", "data": None},
        {"name": "lumi", "type": "lumi", "data": None},
    ]
    background = [
        {"name": "gamma", "type": "shapesys", "data": [3.0, 7.0]},
        {"name": "jes", "type": "histosys", "data": {"lo_data": [47, 51], "hi_data": [52, 55]}},
        {"name": "xsec", "type": "normsys", "data": {"lo": 0.95, "hi": 1.08}},
    ]
    samples = [
        {"name": "signal", "data": [12.0, 11.0], "modifiers": signal},
        {"name": "background", "data": [50.0, 52.0], "modifiers": background},
    ]
    lumi = {"name": "lumi", "auxdata": [1.0], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.5, 1.5]]}
    return {
        "channels": [{"name": "SR", "samples": samples}],
        "observations": [{"name": "SR", "data": [66, 59]}],
        "measurements": [{"name": "main", "config": {"poi": "mu", "parameters": [lumi]}}],
        "version": "1.0.0",
    }


@pytest.fixture
def save(tmp_path):
    """Writes JSON, which is YAML too, or text. Returns the path."""

    def save(content, name="workspace.json"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return str(path)

    return save


@pytest.fixture
def refusal():
    """The text of a study's problems, each of which must have a remedy and name nothing generated."""

    def refusal(study, changes={}):  # noqa: B006
        if isinstance(study, dict):
            study = {"outputs": {"fit": {"kind": "estimate"}}, **study}
        with pytest.raises(InvalidStudy) as caught:
            load_points(study, changes, check=check_point)
        assert caught.value.problems and all(problem.remedy for problem in caught.value.problems)
        assert "`templates." not in str(caught.value)
        return str(caught.value)

    return refusal
