"""What a kind of output declares, and the keys that several kinds share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, TypeAlias, get_args, get_origin

from pydantic import Field, PlainValidator, ValidationInfo, WithJsonSchema

from inference.errors import Problem
from inference.study import fields
from inference.study.document import KeyPath
from inference.study.fields import Finite, OneOrList, Section, Slip, Sweep, Text, Whole
from inference.study.formulas import OutputKeys, Role
from inference.study.limits import MAX_TOYS
from inference.study.plot import Plot
from inference.study.values import Values

# A key, what is wrong with it given the other keys, and the remedy.
Conflict: TypeAlias = tuple[str, str, str]
TOY_KEYS = ("toys", "precision", "max_toys")
# The keys of an output that no one result depends on.
NOT_COMPUTED = {"sweep", "plot"}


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
BayesianVia = Literal["auto", "quadrature", "mcmc", "smc", "nuts", "metropolis", "laplace"]
FrequentistVia = Literal["auto", "exact", "toys", "importance", "asymptotic"]

TRUTH = "The parameter values to simulate at: each a number, a grid, or `prior`. Others take their best fit."


VIA = "How it is computed."
ESS = "The effective sample size to reach, where the posterior is sampled."


@dataclass(frozen=True)
class Work:
    """Roughly what a task does, from which the pipeline estimates its time and memory."""

    # The number of fits, if it neither simulates nor samples.
    only_fits: int = 0
    # Its usual time where no number of toys is given.
    seconds: float = 10.0
    # The cost of a toy, in refits.
    fits_per_toy: int = 10
    # The posteriors that it samples: of the observed data, and of toys.
    sampler_runs: int = 0
    toy_posteriors: int = 0
    # Whether it is sure to work through blocks of toys. By default, if a number or a precision is given.
    will_simulate: bool | None = None


class Options(Section):
    """The base of every kind's spec. Fields are its keys, and the rest says how the kind is handled."""

    kind: str = Field(description="What to compute.")
    sweep: Sweep | None = Field(None, description="As the study's `sweep`, for this output alone.")
    plot: Plot | None = Field(None, description="Changes its pictures, and never a number.")

    # The keys that name other outputs, with the kinds that those may be.
    references: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # The keys that name hypotheses, or give one in place.
    hypothesis_keys: ClassVar[tuple[str, ...]] = ()
    # The keys that hold a formula or a mapping of formulas, and the words that may stand in place of one.
    formulas: ClassVar[Mapping[str, Role]] = {}
    keywords: ClassVar[tuple[str, ...]] = ()
    # If so, it gives no rows on planned data, and only serves the simulation studies that name it.
    needs_observations: ClassVar[bool] = True
    # Whether it runs last, on the stored rows of the outputs that it names, and has no model.
    reads_results: ClassVar[bool] = False
    # Whether it may fit the model many times, so that it pays to compile for that from the first fit.
    refits: ClassVar[bool] = True
    # The Snakemake rule that runs it.
    rule: ClassVar[str] = "simulation"
    # The rows that a failure leaves in summary.csv, and whether there are such for each quantity in `of`.
    answers: ClassVar[tuple[str, ...]] = ("p",)
    answers_each_quantity: ClassVar[bool] = False
    # Whether its `of`, if it has one, defaults to a workspace's parameter of interest.
    defaults_to_poi: ClassVar[bool] = True

    def is_bayesian(self) -> bool:
        """Whether it integrates over the parameters instead of fitting them."""
        return False

    def fits_model(self) -> bool:
        return not (self.is_bayesian() or self.reads_results)

    def places_rows(self, is_regression: bool) -> bool:
        """Whether its result may say on which line of a file each row lies."""
        return False

    def reads_priors(self) -> bool:
        """If not, a changed prior does not rerun it."""
        return self.is_bayesian() or "prior" in getattr(self, "truth", {}).values()

    @property
    def weighs_each_event(self) -> bool:
        """Whether it sets single observations against the model, and not just their log likelihood."""
        return False

    def work(self) -> Work:
        return Work()

    def why_no_plot(self) -> str:
        """Why it draws nothing unless it is swept, if that is known before it is run."""
        return ""

    def conflicts(self) -> Iterator[Conflict]:
        """The keys that cannot be honoured together with the others."""
        yield from ()

    def problems(self, values: Values, path: KeyPath) -> Iterator[Problem]:
        """What is wrong with its own keys, given the study's parameters and data."""
        yield from ()

    def ignored(self, keys: tuple[str, ...], reason: str, remedy: str = "") -> Iterator[Conflict]:
        for key in keys:
            if key in self.model_fields_set and getattr(self, key) not in (None, "auto"):
                yield key, f"`{key}` has no effect {reason}.", f"Remove `{key}`{remedy}."


class WithOf(Options):
    # Whether it has nothing to report of a model with no free parameter.
    needs_quantities: ClassVar[bool] = True
    # Whether `of` may name latent values.
    reports_latent: ClassVar[bool] = False

    of: OneOrList[Text] | None = Field(
        None,
        description="The parameters, elements or definitions to report; by default every free parameter.",
    )


class WithUnder(Options):
    under: OneOrList[Under] = Field(["full"], description="The hypothesis to work in, or a list of them.")

    hypothesis_keys = ("under",)


class WithAsimov(Options):
    asimov: dict[str, Finite] | None = Field(
        None, description="Analyses the expected data at this truth, as `{mu: 1}`, in place of the real ones."
    )

    @property
    def needs_observations(self) -> bool:  # type: ignore[override]
        return self.asimov is None


class WithToys(Options):
    toys: Count | None = Field(None, description="A fixed number of simulated experiments.")
    precision: Positive | None = Field(None, description="Simulates until `mc_error` meets this.")
    max_toys: Count | None = Field(None, description="The most toys to spend on `precision`.")

    def conflicts(self) -> Iterator[Conflict]:
        if (via := getattr(self, "via", "")) in ("exact", "asymptotic"):
            yield from self.ignored(TOY_KEYS, f"with `via: {via}`", ", or use `via: toys`")
        elif self.toys is not None:
            yield from self.ignored(TOY_KEYS[1:], "with a fixed number of `toys`", " or `toys`")


class WithTruth(Options):
    truth: Truth = Field({}, description=TRUTH)
    others: Literal["conditional", "fit"] = Field(
        "conditional",
        description="What `truth` leaves out is fitted given it, or keeps its unconstrained estimate.",
    )


class Simulation(WithTruth, WithToys):
    needs_observations = False

    def work(self) -> Work:
        return Work(will_simulate=True)


class Kinds(dict[str, type[Options]]):
    """The spec of each kind of output, by name. A study is given them when it is loaded."""

    @cached_property
    def output_keys(self) -> OutputKeys:
        text = [
            field.alias or key
            for spec in self.values()
            for key, field in spec.model_fields.items()
            if is_text(field.annotation)
        ]
        return OutputKeys(
            references=tuple({key: None for spec in self.values() for key in spec.references}),
            hypotheses=tuple({key: None for spec in self.values() for key in spec.hypothesis_keys}),
            formulas={key: role for spec in self.values() for key, role in spec.formulas.items()},
            by_kind={kind: (spec.formulas, spec.keywords) for kind, spec in self.items()},
            text={*NOT_COMPUTED, *text},
        )


def is_text(annotation: Any) -> bool:
    """Whether a key of this type holds no numbers."""
    if (origin := get_origin(annotation)) is None:
        return annotation in (str, type(None))
    return origin is Literal or all(map(is_text, get_args(annotation)[: 1 if origin is Annotated else None]))
