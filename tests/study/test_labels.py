"""Labels that are spelt nearly alike, and headers with dots."""

import pytest

from inference.outputs.load import load_points, load_study


@pytest.fixture
def visits(write):
    def study(sites, data={}, mean="a[site]", **keys):  # noqa: B006
        path = write("site,y\n" + "".join(f"{site},{y}\n" for y, site in enumerate(sites.split())), "v.csv")
        return {
            "data": {"v": {"file": str(path), **keys}, **data},
            "parameters": {"a": {"index": "site"} if "[" in mean else None},
            "model": {"y": f"normal({mean}, 1)"},
            "outputs": {"fit": {"kind": "estimate"}},
        }

    return study


@pytest.mark.parametrize("other", ["OSLO", "Oslo.", "oslo!", "\N{FULLWIDTH LATIN CAPITAL LETTER O}slo"])
def test_similar_labels_stop_the_study_until_it_says_what_they_are(visits, refusal, other):
    sites = f"{other} Oslo Bern Oslo"
    (problem,) = refusal(visits(sites)).problems
    assert f"`{other}`, `Oslo`" in problem.cause
    assert (problem.file[-5:], problem.line) == ("v.csv", 3)
    assert load_study(visits(sites, similar_labels="keep")).data.labels("site").tolist() == sites.split()
    data = load_study(visits(sites, similar_labels="merge")).data
    assert data.labels("site").tolist() == data.values["v.site"].tolist() == ["Oslo", "Oslo", "Bern", "Oslo"]
    assert "merged" in data.files[0].how


def test_signs_and_accents_make_other_labels(visits):
    assert len(set(load_study(visits("A A- A+ C C# Koln Köln 1 01")).data.labels("site"))) == 9


@pytest.mark.parametrize(
    ("keys", "is_ambiguous"),
    [
        ({"mean": "a"}, False),
        ({"mean": "a * len(site)"}, False),
        ({"where": "y != 1"}, False),
        ({"where": 'site == "Bern"'}, False),
        ({"where": 'site != "OSLO"'}, False),
        ({"only": {"site": "Bern"}}, False),
        ({"mean": 'a * (site == "Bern")'}, False),
        ({"mean": 'a * (site == "Oslo" or site == "OSLO")'}, False),
        ({"mean": 'a * (site == "Oslo")'}, True),
        ({"mean": "a * b", "data": {"b": 'v.site == "OSLO"'}}, True),
        ({"mean": "a", "where": 'site == "Oslo"'}, True),
        ({"mean": "a", "where": 'site != "Oslo"'}, True),
        ({"mean": "a", "only": {"site": "Oslo"}}, True),
        ({"where": 'site != "Bern"'}, True),
    ],
)
def test_only_labels_in_use_are_ambiguous(visits, refusal, keys, is_ambiguous):
    study = visits("Oslo OSLO Bern Oslo", **keys)
    if is_ambiguous:
        assert "similar_labels" in refusal(study).problems[0].remedy
    else:
        assert load_study(study).data.values["v.y"].size


@pytest.mark.parametrize("keys", [{"where": 'site == "OSLO"'}, {"only": {"site": "OSLO"}}])
def test_a_merged_label_is_found_by_its_rarer_spelling(visits, keys):
    study = load_study(visits("Oslo OSLO Bern Oslo", similar_labels="merge", **keys))
    assert study.data.values["v.y"].tolist() == [0, 1, 3]


def test_a_sweep_over_similar_labels(visits, refusal):
    sweep = {"sweep": {"each": "site"}}
    assert "`Oslo`, `OSLO`" in str(refusal(visits("Oslo OSLO Bern", mean="a") | sweep))
    points = load_points(visits("Oslo OSLO Bern", mean="a", similar_labels="merge") | sweep)
    assert [study.data.values["v.y"].tolist() for _, study, _ in points] == [[0, 1], [2]]


@pytest.mark.parametrize("name", ["ph.ecog", "lung.ph.ecog", "ph_ecog"])
def test_a_header_with_dots(write, refusal, name):
    path = write('"wt.loss","ph.ecog"\n1,0\n2,1\n4,1\n5,NA\n', "lung.csv")
    study = {
        "data": {"lung": {"file": str(path), "missing": "drop", "where": "wt.loss > 1"}},
        "parameters": {"wt": None, "a": {"index": name}},
        "model": {"wt.loss": f"normal(wt * {name} + a[{name}], 1)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    data = load_study(study).data
    assert (data.values["lung.wt.loss"].tolist(), data.labels(name).tolist()) == ([2, 4], ["1", "1"])
    points = load_points(study | {"sweep": {"each": name}})
    assert [list(point.values()) for point, _, _ in points] == [["1"]]
    study["model"] = {"wt.loss": "normal(wt * ph.ecgo + a[ph.ecog], 1)"}
    assert "ph.ecog`" in refusal(study).problems[0].remedy


@pytest.mark.parametrize(
    ("mean", "is_ambiguous"),
    [("a[g]", True), ('a * (g == "Aa")', True), ('a * (g == "B")', False), ("a", False)],
)
def test_similar_labels_in_a_list(refusal, mean, is_ambiguous):
    labels = ["AA", "Aa", "B", "Aa"]
    study = {
        "data": {"g": labels, "y": [1, 2, 3, 4]},
        "parameters": {"a": {"index": "g"} if "[" in mean else None},
        "model": {"y": f"normal({mean}, 1)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    if is_ambiguous:
        (problem,) = refusal(study).problems
        assert "`AA`, `Aa`" in problem.cause
        study["data"]["g"] = {"table": {"g": labels}, "similar_labels": "keep"}
    assert load_study(study).data.labels("g").tolist() == labels
