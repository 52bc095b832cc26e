"""Labels that may mark a missing value."""

import pytest

from inference.errors import InvalidStudy
from inference.outputs.load import load_study

USES = {
    "compared": {"model": {"y": 'normal(mu * (k == "t"), 1)'}},
    "index": {"parameters": {"mu": {"index": "k"}}, "model": {"y": "normal(mu[k], 1)"}},
    "terms": {"parameters": {"b": {"terms": "k"}}, "model": {"y": "normal(linear(b), 1)"}},
    "outcome": {"model": {"y": "normal(mu, 1)", "k": "categorical([0.2, 0.3, 0.5])"}},
    "cluster": {"outputs": {"fit": {"kind": "estimate", "errors": "sandwich", "cluster": "k"}}},
}


def rows_kept(labels, sections, **keys):
    study = {
        "data": {"d": {"table": {"k": labels, "y": [0, 1, 2, 3]}, "missing": "drop", **keys}},
        "parameters": {"mu": None},
        "model": {"y": "normal(mu, 1)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    return load_study(study | sections).data.values["d.y"].tolist()


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("mark", ["NA", ".", "NaN"])
def test_a_mark_is_what_the_study_says_and_a_regression_must_say(use, mark):
    labels = ["c", mark, "t", "t"]
    if use in ("terms", "outcome"):
        with pytest.raises(InvalidStudy, match="may be a label or a missing value"):
            rows_kept(labels, USES[use])
    else:
        assert rows_kept(labels, USES[use]) == [0, 1, 2, 3]
    assert rows_kept(labels, USES[use], missing_labels="drop") == [0, 2, 3]
    assert rows_kept(labels, USES[use], missing_labels="keep") == [0, 1, 2, 3]
    assert rows_kept(labels, USES[use], where=f'k != "{mark}"') == [0, 2, 3]


def test_a_label_that_the_study_names_is_real():
    labels, compared = ["US", "NA", "?", "DE"], {"model": {"y": 'normal(mu * (k == "NA"), 1)'}}
    assert rows_kept(labels, compared, missing_labels="drop") == [0, 1, 3]
    levels = {"k": ["NA", "US", "DE"]}
    assert rows_kept(labels, USES["index"], missing_labels="drop", levels=levels) == [0, 1, 3]
    assert rows_kept(labels, {}, only={"k": "NA"}) == [1]


def test_words_and_signs_are_labels():
    assert rows_kept(["none", "Na", "+", "-"], USES["index"], missing_labels="drop") == [0, 1, 2, 3]
