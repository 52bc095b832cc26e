import json
import re

import numpy as np
import pytest

from inference.distributions.registry import DISTRIBUTIONS
from inference.formula.functions import FUNCTIONS
from inference.formula.parser import parse
from inference.formula.scope import Scope


@pytest.fixture
def manual(root):
    return (root / "docs" / "formulas.md").read_text(encoding="utf-8")


def test_everything_is_listed(manual):
    names = {name for name in (*FUNCTIONS, *DISTRIBUTIONS) if " " not in name}
    assert names <= set(re.findall(r"`(\w+)[`(]", manual))


def test_examples_have_the_values_shown(manual):
    examples = re.findall(r"\| `([^`]+)` \| ([-\d\[\], .]+) \|$", manual, re.MULTILINE)
    assert len(examples) >= 10
    for formula, value in examples:
        assert Scope(np, {}).evaluate(parse(formula)) == pytest.approx(json.loads(value)), formula
