import textwrap

import pytest

from inference.errors import InvalidStudy
from inference.outputs.load import load_points


@pytest.fixture
def base():
    return {
        "data": {"y": [1, 2, 4], "sigma": 1},
        "parameters": {"mu": {"min": 0, "max": 10}},
        "model": {"y": "normal(mu, sigma)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }


@pytest.fixture
def write(tmp_path):
    def write(text, name="study.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def refusal():
    def refusal(source, changes={}, **keys):  # noqa: B006
        with pytest.raises(InvalidStudy) as caught:
            load_points(source, changes, **keys)
        assert all(problem.remedy for problem in caught.value.problems)
        return caught.value

    return refusal
