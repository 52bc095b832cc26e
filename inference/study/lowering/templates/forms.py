"""The keys under `channels` and `workspace`."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, PlainValidator, ValidationInfo, WithJsonSchema

from inference.study import fields
from inference.study.fields import FORMULA, NUMBER, Formula, Numbers, Section, Slip, Text, array_of, either


def ends(value: Any, info: ValidationInfo) -> list[Any]:
    pair = fields.evaluated(value, info)
    if not isinstance(pair, list) or len(pair) != 2:
        raise Slip("This needs the values at -1 and at +1.", "Write `[down, up]`.")
    return [fields.numbers(end, info) for end in pair]


def factors(value: Any, info: ValidationInfo) -> list[float]:
    pair = ends(value, info)
    if any(isinstance(end, list) for end in pair):
        raise Slip("A factor is one number.", "Put the counts of each bin under `shape`.")
    if min(pair) <= 0:
        raise Slip(f"The factor {min(pair):g} is not above 0.", "For 5% either way, write `[0.95, 1.05]`.")
    return pair


def errors(value: Any, info: ValidationInfo) -> float | list[float]:
    found = fields.numbers(value, info)
    if np.min(found) < 0:
        raise Slip(f"The error {np.min(found):g} is negative.", "Give each bin's standard deviation.")
    return found


PAIR = WithJsonSchema(either(array_of(FORMULA, minItems=2, maxItems=2), {"type": "string"}))
Counts = Annotated[Any, WithJsonSchema(FORMULA)]


class SampleForm(Section):
    """One process that contributes to a channel. `SR.top` is the yield of the sample `top` in `SR`."""

    nominal: Counts = Field(description="The expected counts.")
    times: Formula | None = Field(None, description="A formula that multiplies them.")
    norm: dict[str, Annotated[list[float], PlainValidator(factors), PAIR]] = Field(
        {}, description="For each parameter `[down, up]`: the factors when it is -1 and +1."
    )
    shape: dict[str, Annotated[list[Any], PlainValidator(ends), PAIR]] = Field(
        {}, description="For each parameter `[down, up]`: the counts when it is -1 and +1."
    )
    stat_error: (
        Annotated[Numbers, PlainValidator(errors), WithJsonSchema(either(NUMBER, array_of(NUMBER)))] | None
    ) = Field(None, description="Each bin's error from simulation.")


class ChannelForm(Section):
    """Bins whose Poisson counts are a sum of samples. Under the key `SR`, `SR.total` is that sum."""

    observed: Counts = Field(description="The name of the counts under `data`, or the counts themselves.")
    samples: dict[str, Any] = Field(description="The processes that contribute, by name.")


class WorkspaceForm(Section):
    """A pyhf workspace. Any of its files may be gzipped."""

    file: Text = Field(description="The JSON file, from the folder of the study.")
    patch: Text | None = Field(None, description="A JSON Patch to apply to it, or a patch set.")
    name: Text | None = Field(None, description="The patch to take from a patch set.")
    measurement: Text | None = Field(None, description="The measurement to use, if there are several.")
    rename: dict[str, Text] = Field({}, description="New names for channels and parameters, as `old: new`.")
