"""The options that several output kinds share."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field, PlainValidator, ValidationInfo, WithJsonSchema

from inference.study import fields
from inference.study.fields import Finite, OneOrList, Section, Slip, Sweep, Text, Whole
from inference.study.limits import MAX_TOYS

# A key, what is wrong with it given the other keys, and the remedy.
Conflict: TypeAlias = tuple[str, str, str]
TOY_KEYS = ("toys", "precision", "max_toys")


def hypothesis(value: Any, info: ValidationInfo) -> str | dict[str, float]:
    if value is None:
        raise Slip("YAML reads `null` as nothing.", "Give the hypothesis another name, such as `no_effect`.")
    if not isinstance(value, dict):
        return fields.text(value)
    return {name: fields.finite(fields.number(fixed, info)) for name, fixed in value.items()} or "full"


def true_values(value: Any, info: ValidationInfo) -> list[float] | Literal["prior"]:
    return "prior" if value == "prior" else fields.distinct(fields.grid(value, info))


# The name of a hypothesis, or the values that it fixes.
Under = Annotated[
    str | dict[str, float], PlainValidator(hypothesis), WithJsonSchema({"type": ["string", "object"]})
]
TrueValues = Annotated[
    list[float] | Literal["prior"],
    PlainValidator(true_values),
    WithJsonSchema(fields.either(fields.NUMBER, fields.array_of(fields.NUMBER), fields.SPACED)),
]
# For each parameter the values to simulate at, or "prior".
Truth = dict[str, TrueValues]
Count = Annotated[Whole, Field(ge=1, le=MAX_TOYS)]
Positive = Annotated[Finite, Field(gt=0)]

TRUTH = "The parameter values to simulate at: each a number, a grid, or `prior`. Others take their best fit."


class Options(Section):
    kind: str = Field(description="What to compute.")
    sweep: Sweep | None = Field(None, description="As the study's `sweep`, for this output alone.")

    def conflicts(self) -> Iterator[Conflict]:
        """The keys that cannot be honoured together with the others."""
        yield from ()

    def ignored(self, keys: tuple[str, ...], reason: str, remedy: str = "") -> Iterator[Conflict]:
        for key in keys:
            if key in self.model_fields_set and getattr(self, key) not in (None, "auto"):
                yield key, f"`{key}` has no effect {reason}.", f"Remove `{key}`{remedy}."


class WithOf(Options):
    of: OneOrList[Text] | None = Field(
        None,
        description="The parameters, elements or definitions to report; by default every free parameter.",
    )


class WithUnder(Options):
    under: OneOrList[Under] = Field(["full"], description="The hypothesis to work in, or a list of them.")


class WithToys(Options):
    toys: Count | None = Field(None, description="A fixed number of simulated experiments.")
    precision: Positive | None = Field(None, description="Simulates until `mc_error` meets this.")
    max_toys: Count | None = Field(None, description="The most toys to spend on `precision`.")

    def conflicts(self) -> Iterator[Conflict]:
        if (via := getattr(self, "via", "")) in ("exact", "asymptotic"):
            yield from self.ignored(TOY_KEYS, f"with `via: {via}`", ", or use `via: toys`")
        elif self.toys is not None:
            yield from self.ignored(TOY_KEYS[1:], "with a fixed number of `toys`", " or `toys`")
