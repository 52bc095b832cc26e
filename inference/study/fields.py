"""The kinds of value that keys hold: how each is written, and what it resolves to."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetPydanticSchema,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
)

from inference.errors import FormulaError, nearest
from inference.formula.parser import parse
from inference.formula.tree import Node
from inference.study.limits import MAX_GRID
from inference.study.pitfalls import COLON_REMEDY, NUMBER_REMEDY

T = TypeVar("T")
# The context of validation: the value of a formula of constant data.
Constants = Callable[[str], Any]

SUFFIXED = re.compile(r"\s*([0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?)\s*-?(%|sigmas?|\u03c3)\s*", re.IGNORECASE)
DURATION = re.compile(r"([0-9]*\.?[0-9]+) *(|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)")
SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
DATE = re.compile(r"[0-9]{4}-[0-9]{2}(-[0-9]{2})?|[0-9]{1,2}/[0-9]{1,2}/[0-9]{4}")


class Slip(ValueError):
    """A value that its key cannot take. The caller knows its place, and makes it a Problem."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy


@dataclass(frozen=True)
class NumberContext:
    """Stands in for pydantic's `ValidationInfo`, so that a value can be read outside a section."""

    context: Constants


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def shown(value: Any) -> str:
    if value is None or isinstance(value, dict | list | np.ndarray):
        return "empty" if value is None else "a mapping" if isinstance(value, dict) else "a list"
    if isinstance(value, float):
        return f"`{value:.15g}`"
    return f"`{str(value).lower() if isinstance(value, bool) else str(value)[:80]}`"


def tree(text: str) -> Node:
    """A formula's tree, unless the text is a number or a date as other conventions write them."""
    if re.fullmatch(r"\s*[-+]?[0-9][0-9.]*([, '][0-9][0-9.]*)+\s*", text):
        raise Slip(f"`{text[:80]}` is not one number.", f"{NUMBER_REMEDY} Put a list in […].")
    if DATE.fullmatch(text):
        raise Slip(f"`{text}` looks like a date.", "Give a number, or put spaces around the operators.")
    if re.match(r"\s*\w+:\S", text):
        raise Slip(f"YAML read `{text[:80]}` as text, not as a key and its value.", COLON_REMEDY)
    try:
        return parse(text)
    except FormulaError as error:
        raise Slip(error.cause, error.remedy) from None


def formula_text(value: Any) -> str:
    """YAML reads the formulas `3` and `[a, b]` as a number and a list."""
    if isinstance(value, list):
        return f"[{', '.join(map(formula_text, value))}]"
    if isinstance(value, str) or (type(value) in (int, float) and value == value):
        return str(value)
    raise Slip(
        f"This is {shown(value)}, where a formula should be.", "Write a formula; quote it if it holds `: `."
    )


def formula(value: Any) -> str:
    tree(text := formula_text(value))
    return text


def text(value: Any) -> str:
    if value is None or isinstance(value, dict | list | np.ndarray):
        remedy = "Give text; quote it if it holds `: ` or brackets."
        raise Slip(f"This is {shown(value)}, where text should be.", remedy)
    return str(value).lower() if isinstance(value, bool) else str(value)


def evaluated(value: Any, info: ValidationInfo) -> Any:
    """A formula's value as a number or a list; anything else as it is."""
    if not isinstance(value, str):
        return value.tolist() if isinstance(value, np.ndarray) else value
    constants: Constants = info.context or float
    result = np.asarray(constants(value))
    if result.size > MAX_GRID * 10:
        raise Slip(f"`{value}` has {result.size:,} values, which is too many here.", "Use a smaller formula.")
    return result.tolist()


def number(value: Any, info: ValidationInfo) -> float:
    result = evaluated(value, info)
    if type(result) not in (int, float) or result != result or (type(result) is int and abs(result) > 1e308):
        what = f"`{value}` gives" if isinstance(value, str) else "This is"
        raise Slip(
            f"{what} {shown(result)}, where one number should be.", "Give a number, or a formula of data."
        )
    return float(result)


def finite(value: float) -> float:
    if not math.isfinite(value):
        raise Slip(f"`{value}` is not allowed here.", "Give a finite number.")
    return value


def whole(value: Any, info: ValidationInfo) -> int:
    if type(value) is int:
        return value
    result = finite(number(value, info))
    if abs(result - round(result)) > 1e-13 * abs(result):
        raise Slip(f"`{result:.15g}` is not a whole number.", "Give a whole number.")
    return round(result)


def duration(value: Any) -> float:
    """In seconds."""
    found = DURATION.fullmatch(text(value).strip().lower())
    if not found or not 0 < (seconds := float(found[1]) * SECONDS[found[2][:1]]) < math.inf:
        raise Slip(f"{shown(value)} is not a length of time.", "Write one such as `90s`, `5m` or `1.5h`.")
    return seconds


def numbers(value: Any, info: ValidationInfo) -> float | list[float]:
    result = evaluated(value, info)
    if isinstance(result, list) and result:
        return [finite(number(item, info)) for item in result]
    return finite(number(result, info))


def span(value: Any, info: ValidationInfo) -> tuple[float, float]:
    ends = evaluated(value, info)
    if not isinstance(ends, list) or len(ends) != 2:
        raise Slip("This needs a low and a high end.", "Write `[low, high]`.")
    low, high = (number(end, info) for end in ends)
    if not low < high:
        raise Slip(f"The low end, {low:g}, is not below the high end, {high:g}.", "Write `[low, high]`.")
    return low, high


def probability(value: Any, info: ValidationInfo, of_sigmas: Callable[[float], float] | None = None) -> float:
    suffixed = SUFFIXED.fullmatch(value) if isinstance(value, str) else None
    if suffixed and suffixed[2] == "%":
        result = float(Decimal(repr(float(suffixed[1]))) / 100)
    elif suffixed and of_sigmas:
        result = of_sigmas(float(suffixed[1]))
    else:
        result = number(value, info)
    if not 0 < result < 1:
        remedy = "Give a fraction such as `0.9`, or a percentage such as `90%`."
        if 1 <= result < 100 and not suffixed:
            sigmas = f", or `{result:g} sigma`" if of_sigmas and result < 8 else ""
            remedy = f"Write `{result / 100:g}` or `{result:g}%`{sigmas}."
        raise Slip(f"{shown(value)} is not a probability between 0 and 1.", remedy)
    return result


def upper_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def alpha(value: Any, info: ValidationInfo) -> float:
    return probability(value, info, upper_tail)


def level(value: Any, info: ValidationInfo) -> float:
    earlier = info.data or {}
    tails = 1 if earlier.get("side", "both") != "both" or earlier.get("method") == "cls" else 2
    return probability(value, info, lambda z: 1 - tails * upper_tail(z))


def spaced(grid: dict[str, Any], info: ValidationInfo) -> list[float]:
    """The values of `{from, to, steps}`. Decimal arithmetic makes 0.3 the same number in every grid."""
    for key in grid.keys() - {"from", "to", "steps", "log"}:
        raise Slip(f"`{key}` is not a key of a grid.", nearest(key, ("from", "to", "steps", "log")))
    if not grid.keys() >= {"from", "to", "steps"} or not isinstance(grid.get("log", False), bool):
        raise Slip(
            "This is not a whole grid.", "Write `{from: 0, to: 1, steps: 11}`, with `log: true` if wanted."
        )
    first, last = (finite(number(grid[key], info)) for key in ("from", "to"))
    steps = whole(grid["steps"], info)
    if not (1 if first == last else 2) <= steps <= MAX_GRID:
        cause = f"A grid has from 2 to {MAX_GRID:,} steps, not {steps:,}."
        raise Slip(cause, "`steps` is the number of values, both ends included.")
    if not grid.get("log"):
        start, width = Decimal(repr(first)), Decimal(repr(last)) - Decimal(repr(first))
        return [float(start + width * step / max(steps - 1, 1)) for step in range(steps)]
    if not (min(first, last) > 0 or max(first, last) < 0):
        raise Slip("A grid with `log: true` cannot reach or cross zero.", "Give both ends the same sign.")
    return [float(f"{value:.13g}") for value in np.geomspace(first, last, steps)]


def grid(value: Any, info: ValidationInfo) -> list[float]:
    values = spaced(value, info) if isinstance(value, dict) else numbers(value, info)
    return values if isinstance(values, list) else [values]


def distinct(values: list[T]) -> list[T]:
    if not values:
        raise Slip("This list is empty.", "Give at least one value.")
    seen = set()
    for value in values:
        if repr(value) in seen:
            raise Slip(f"`{str(value)[:80]}` is listed twice.", "List each value once.")
        seen.add(repr(value))
    return values


def either(*schemas: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": list(schemas)}


def array_of(schema: dict[str, Any], **limits: int) -> dict[str, Any]:
    return {"type": "array", "items": schema, **limits}


def one_or_list_schema(schema: Any, handler: Any) -> dict[str, Any]:
    array = handler(schema)
    return either(array["items"], array)


NUMBER = {"type": ["number", "string"]}
SPACED = {
    "type": "object",
    "properties": {
        "from": {**NUMBER, "description": "The first value."},
        "to": {**NUMBER, "description": "The last value."},
        "steps": {**NUMBER, "description": "The number of values, both ends included."},
        "log": {"type": "boolean", "description": "Whether to space them geometrically."},
    },
    "required": ["from", "to", "steps"],
    "additionalProperties": False,
}
PROBABILITY = either(
    {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
    {"type": "string", "examples": ["90%", "2 sigma"]},
)
FORMULA = {"type": ["string", "number", "array"]}
SWEEP = {
    "type": "object",
    "properties": {
        "table": {"type": "string", "description": "A table with a point in each row, and paths as headers."},
        "each": {
            "type": "string",
            "description": "A column, or `workspace.patch`: one point for each label or patch.",
        },
    },
    "additionalProperties": either({"type": ["array", "string"]}, SPACED),
}

Text = Annotated[str, PlainValidator(text), WithJsonSchema({"type": ["string", "number"]})]
Duration = Annotated[float, PlainValidator(duration), WithJsonSchema(NUMBER)]
Formula = Annotated[str, PlainValidator(formula), WithJsonSchema(FORMULA)]
Number = Annotated[float, BeforeValidator(number), WithJsonSchema(NUMBER)]
Finite = Annotated[Number, AfterValidator(finite)]
Whole = Annotated[int, BeforeValidator(whole), WithJsonSchema({"type": ["integer", "string"]})]
Numbers = Annotated[
    float | list[float], PlainValidator(numbers), WithJsonSchema(either(NUMBER, array_of(NUMBER)))
]
Span = Annotated[
    tuple[float, float],
    PlainValidator(span),
    WithJsonSchema(either(array_of(NUMBER, minItems=2, maxItems=2), {"type": "string"})),
]
Probability = Annotated[
    float, PlainValidator(lambda v, info: probability(v, info)), WithJsonSchema(PROBABILITY)
]
Alpha = Annotated[float, PlainValidator(alpha), WithJsonSchema(PROBABILITY)]
Level = Annotated[float, PlainValidator(level), WithJsonSchema(PROBABILITY)]
Sweep = Annotated[dict[str, Any], WithJsonSchema(SWEEP)]
OneOrList = Annotated[
    list[T],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    AfterValidator(distinct),
    GetPydanticSchema(get_pydantic_json_schema=one_or_list_schema),
]
