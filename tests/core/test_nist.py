"""NIST's 27 nonlinear regressions: six digits in the estimates and three in the errors, from both starts."""

import json

import pytest

NAMES = """Bennett5 BoxBOD Chwirut1 Chwirut2 DanWood ENSO Eckerle4 Gauss1 Gauss2 Gauss3 Hahn1 Kirby2 Lanczos1
Lanczos2 Lanczos3 MGH09 MGH10 MGH17 Misra1a Misra1b Misra1c Misra1d Nelson Rat42 Rat43 Roszman1 Thurber"""


@pytest.mark.parametrize("name", NAMES.split())
def test_certified_values(analyse, reference, name):
    problem = json.loads((reference / "nist" / "certified.json").read_text())["problems"][name]
    data = {"table": {"file": str(reference / "nist" / f"{name}.csv")}, "response": problem["response"]}
    for start in (problem["start1"], problem["start2"]):
        parameters = {f"b{i}": {"start": value} for i, value in enumerate(start, 1)}
        study = {
            "parameters": {**parameters, "sigma": {"min": 0}},
            "model": {"response": f"normal({problem['model']}, sigma)"},
        }
        found = analyse(study, data, kind="estimate")
        assert [found("estimate", b) for b in parameters] == pytest.approx(
            problem["certified_values"], rel=1e-6, abs=0
        )
        assert [found("error", b) for b in parameters] == pytest.approx(
            problem["certified_sd"], rel=1e-3, abs=0
        )
