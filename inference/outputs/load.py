"""A path or a dict to a validated study, or to its sweep points. All that is wrong raises InvalidStudy."""

from collections.abc import Mapping
from typing import Any

from inference.outputs.registry import specs
from inference.study.build import build_study
from inference.study.load import StudyLike, load_source
from inference.study.points import Check, Points
from inference.study.study import Study


def load_study(source: StudyLike, changes: Mapping[str, Any] = {}, trust: bool = False) -> Study:
    """The study as it stands, with no sweep applied."""
    return build_study(load_source(source, changes, trust), specs())


def load_points(
    source: StudyLike, changes: Mapping[str, Any] = {}, trust: bool = False, check: Check | None = None
) -> Points:
    """The sweep points, every one of them validated, by `check` too."""
    points = open_points(source, changes, trust)
    points.validate(check)
    return points


def open_points(source: StudyLike, changes: Mapping[str, Any] = {}, trust: bool = False) -> Points:
    """The sweep points, each validated only when its study is asked for."""
    return Points(load_source(source, changes, trust), specs())
