"""Keys to a pydantic model, with every error turned into a located Problem."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from inference.errors import Problem, closest, nearest
from inference.study.document import KeyPath
from inference.study.fields import Constants, Slip, shown
from inference.study.limits import MAX_PROBLEMS
from inference.study.pitfalls import COLON_REMEDY, QUOTE
from inference.study.source import Source, dotted

Model = TypeVar("Model", bound=BaseModel)

# What other tools call our keys.
SYNONYMS = {
    "lower": "min",
    "low": "min",
    "upper": "max",
    "high": "max",
    "init": "start",
    "initial": "start",
    "guess": "start",
    "value": "start",
    "shape": "size",
    "cl": "level",
    "confidence": "level",
    "parameter": "of",
    "null": "h0",
    "alternative": "h1",
    "likelihood": "model",
    "samples": "draws",
    "tune": "warmup",
    "path": "file",
    "filter": "where",
    "delimiter": "separator",
}


class Unavailable(Slip):
    """A value depends on data whose own problem has been reported."""


@dataclass(frozen=True)
class Validated(Generic[Model]):
    # Without the keys that were wrong, so that the others can still be checked; None if one was required.
    value: Model | None
    problems: tuple[Problem, ...] = ()
    # Whether every known key was taken.
    whole: bool = True


def validate(
    model: type[Model], raw: Any, path: KeyPath, source: Source, constants: Constants | None = None
) -> Validated[Model]:
    if not isinstance(raw, dict):
        unspaced = isinstance(raw, str) and re.match(r"\w+:\S", raw)
        remedy = COLON_REMEDY if unspaced else f"Write it as `{{key: value}}`. {nearest('', keys_of(model))}"
        cause = f"`{dotted(path)}` is {shown(raw)}, where a mapping should be."
        return Validated(None, (source.problem(path, cause, remedy),), False)
    try:
        return Validated(model.model_validate(raw, context=constants))
    except ValidationError as error:
        errors = error.errors(include_url=False)
    problems = tuple(problem for e in errors[:MAX_PROBLEMS] for problem in explain(e, model, path, source))
    wrong = {error["loc"][0] for error in errors if error["loc"]}
    try:
        rest = model.model_validate({key: raw[key] for key in raw if key not in wrong}, context=constants)
    except ValidationError:
        return Validated(None, problems, False)
    return Validated(rest, problems, wrong.isdisjoint(keys_of(model)))


def keys_of(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field for name, field in model.model_fields.items()}


def inner_model(model: type[BaseModel], keys: KeyPath) -> type[BaseModel]:
    steps = iter(keys)
    for key in steps:
        options = get_args(annotation := keys_of(model)[str(key)].annotation)
        if get_origin(annotation) is dict:
            next(steps)
        model = next(kind for kind in options if isinstance(kind, type) and issubclass(kind, BaseModel))
    return model


def explain(
    error: Mapping[str, Any], model: type[BaseModel], path: KeyPath, source: Source
) -> Iterator[Problem]:
    inner: KeyPath = error["loc"]
    place, given, context = (*path, *inner), error["input"], error.get("ctx", {})
    name = dotted(tuple(key for key in place if isinstance(key, str)))
    owner = f"`{dotted(place[:-1])}`" if len(place) > 1 else "a study"
    match error["type"], context.get("error"):
        case _, Unavailable():
            return
        case _, Slip(cause=cause, remedy=remedy):
            cause = f"`{name}`: {cause}"
        case "extra_forbidden", _:
            known = keys_of(inner_model(model, inner[:-1]))
            cause = f"`{place[-1]}` is not a key of {owner}."
            remedy = key_remedy(str(place[-1]), given, known)
        case "missing", _:
            field = keys_of(inner_model(model, inner[:-1]))[str(inner[-1])]
            cause, remedy = f"`{place[-1]}` is missing from {owner}.", f"Add it. {field.description}"
        case "literal_error", _:
            choices = re.findall(r"'([^']*)'", context["expected"])
            cause, remedy = f"`{name}` cannot be {shown(given)}.", nearest(shown(given).strip("`"), choices)
        case "bool_type", _:
            cause, remedy = f"`{name}` cannot be {shown(given)}.", "Write `true` or `false`."
        case "dict_type" | "model_type", _:
            cause = f"`{name}` is {shown(given)}, where a mapping should be."
            remedy = "Write `name: value` pairs, with a space after each colon and no dash in front."
        case _:
            cause = f"`{name}` cannot be {shown(given)}."
            remedy = f"{error['msg'].replace('Input', 'It').removeprefix('Value error, ').rstrip('.')}."
    yield source.problem(place, cause, remedy)


def key_remedy(key: str, value: Any, known: Mapping[str, Any]) -> str:
    if SYNONYMS.get(key) in known:
        return f"Did you mean `{SYNONYMS[key]}`?"
    if key == "prior" and "start" in known:
        return "Give it under `priors`."
    remedy = nearest(key, known)
    return f"{remedy} {QUOTE}" if value is None and known and closest(key, known) is None else remedy
