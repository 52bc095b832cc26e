import json
import math

import jsonschema
import pytest
from pytest import approx

from inference.outputs.load import load_study
from inference.outputs.registry import KINDS, specs
from inference.study.document import read_document
from inference.study.schema import json_schema


def output(base, **keys):
    return load_study(base, {"outputs.x": keys}).outputs["x"]


@pytest.mark.parametrize(
    ("keys", "levels"),
    [
        ({}, [0.95]),
        ({"level": "68.3%"}, [0.683]),
        ({"level": [0.9, "2 sigma", "1 - sigma / 100"]}, [0.9, 0.954499736104, 0.99]),
        ({"level": "2 sigma", "side": "lower"}, [0.977249868052]),
        ({"level": "2 sigma", "method": "cls"}, [0.977249868052]),
    ],
)
def test_levels(base, keys, levels):
    assert output(base, kind="interval", **keys).level == approx(levels, rel=1e-11)


def test_five_sigma_is_one_sided(base):
    assert output(base, kind="test", h0={"mu": 0}, alpha="5 sigma").alpha == approx(
        2.866515718792e-7, rel=1e-11
    )


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (2, [2]),
        ("prior", "prior"),
        ("y / 2", [0.5, 1, 2]),
        ({"from": 0, "to": 0.4, "steps": 5}, [0, 0.1, 0.2, 0.3, 0.4]),
        ({"from": 0.01, "to": "10 * sigma", "steps": 4, "log": True}, [0.01, 0.1, 1, 10]),
    ],
)
def test_grids_hit_round_numbers_exactly(base, written, values):
    assert output(base, kind="simulate", truth={"mu": written}).truth == {"mu": values}


def test_formulas_stand_for_numbers(base):
    changes = {"parameters.mu": {"size": "len(y)", "max": "inf", "min": "-pi"}, "seed": "2^10"}
    study = load_study(base, changes)
    mu = study.parameters["mu"]
    assert (mu.size, mu.min, mu.max, study.seed) == (3, -math.pi, math.inf, 1024)
    assert output(base, kind="test", h0={"mu": "sigma / 2"}, toys=1e5).toys == 100_000


def test_a_hypothesis_may_be_written_in_place_and_in_short(base):
    outputs = {
        "a": {"kind": "test", "h0": {"fix": {"mu": 1}}, "h1": {"range": {"mu": [1, 2]}}},
        "b": {"kind": "compare", "hypotheses": [{"mu": 0}, "one", "full"]},
    }
    study = load_study(base, {"outputs": outputs, "hypotheses.one": {"mu": 1}})
    assert study.outputs["a"].h0 == {"mu": 1}
    assert study.hypotheses[study.outputs["a"].h1].range == {"mu": (1, 2)}
    assert [study.hypotheses[name].fix for name in study.outputs["b"].hypotheses[:2]] == [
        {"mu": 0},
        {"mu": 1},
    ]


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(json.dumps(json_schema(specs()), allow_nan=False))
    return jsonschema.Draft202012Validator(schema)


def test_the_schema_is_a_schema_and_describes_every_key(validator):
    validator.check_schema(validator.schema)
    branches = validator.schema["properties"]["outputs"]["anyOf"][0]["additionalProperties"]["anyOf"][0][
        "allOf"
    ]
    assert len(branches) == len(KINDS)
    for mapping in (validator.schema, *(branch["then"] for branch in branches)):
        assert all(key["description"] for key in mapping["properties"].values())


def test_the_schema_accepts_the_examples(validator, root):
    examples = list((root / "config").glob("*.yaml"))
    assert examples
    for path in examples:
        validator.validate(read_document(path.read_bytes(), "").value)


@pytest.mark.parametrize(
    ("keys", "is_valid"),
    [
        ({"outputs": {"a": {"kind": "interval", "level": ["90%", 0.5], "of": "mu"}}}, True),
        ({"outputs": {"a": {"kind": "simulate", "truth": {"mu": {"from": 0, "to": "n", "steps": 2}}}}}, True),
        ({"extends": "base.yaml", "outputs": {"a": {"level": 0.9}, "b": "remove"}}, True),
        (
            {"parameters": {"mu": None, "a": {"size": "len(y)"}}, "sweep": {"seed": [1, 2], "each": "a.b"}},
            True,
        ),
        ({"data": {"a": {"file": "a.csv", "where": "x > 0"}, "b": {"planned": "n"}, "c": "planned"}}, True),
        ({"outputs": {"a": {"level": 0.9}}}, False),
        ({"outputs": {"a": {"kind": "test"}}}, False),
        ({"outputs": {"a": {"kind": "interval", "level": 95}}}, False),
        ({"outputs": {"a": {"kind": "estimate", "level": 0.9}}}, False),
        ({"parameters": {"mu": {"minimum": 0}}}, False),
        ({"data": {"a": {"where": "x > 0"}}}, False),
    ],
)
def test_the_schema_describes_the_file_as_it_is_written(validator, base, keys, is_valid):
    assert validator.is_valid({**base, **keys}) == is_valid
