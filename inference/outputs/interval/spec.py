from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, get_args

from pydantic import Field, model_validator

from inference.study.fields import Formula, Level, OneOrList
from inference.study.options import (
    ESS,
    TOY_KEYS,
    VIA,
    BayesianVia,
    Conflict,
    Count,
    FrequentistVia,
    WithAsimov,
    WithOf,
    WithToys,
    WithUnder,
    Work,
)

AnyVia = Literal[FrequentistVia, BayesianVia]
BAYESIAN_METHODS = ("credible", "hdi", "mode_centred")
# The ways in which each interval method can be computed.
VIAS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("neyman", "central", "cls"), get_args(FrequentistVia)),
    **dict.fromkeys(("profile", "wald"), ("auto", "asymptotic")),
    "bootstrap": ("auto", "toys"),
    **dict.fromkeys(BAYESIAN_METHODS, get_args(BayesianVia)),
}
LEVEL = "A level such as `0.9`, `90%` or `2 sigma`, or a list of them."


class WithMethod(WithOf, WithUnder, WithAsimov, WithToys):
    """What an interval and a region share. Each declares `method` and `via`, with choices of its own."""

    if TYPE_CHECKING:
        method: str
        via: str

    rule = "interval"

    def is_bayesian(self) -> bool:
        return self.method in BAYESIAN_METHODS

    def work(self) -> Work:
        return Work(only_fits=5 if self.method in ("profile", "wald") else 0)

    def conflicts(self) -> Iterator[Conflict]:
        reason, vias = f"with `method: {self.method}`", VIAS[self.method]
        if self.via not in vias:
            methods = ", ".join(f"`{method}`" for method in VIAS if self.via in VIAS[method])
            choices = ", ".join(f"`{via}`" for via in vias)
            remedy = f"Choose `via` from {choices}; `{self.via}` goes with {methods}."
            yield "via", f"`via: {self.via}` cannot be used {reason}.", remedy
        if self.method not in BAYESIAN_METHODS:
            yield from self.ignored(("ess",), reason, ", or choose a Bayesian `method`")
        if "toys" in vias:
            yield from super().conflicts()
        else:
            yield from self.ignored(TOY_KEYS, f"{reason}, which draws no toys")


class Interval(WithMethod):
    """A confidence or credible interval, or a limit."""

    method: Literal[
        "neyman", "central", "cls", "profile", "wald", "bootstrap", "credible", "hdi", "mode_centred"
    ] = Field("neyman", description="The last three are Bayesian.")
    # `method` and `side` come before `level`, since a level in sigmas depends on them.
    side: Literal["both", "upper", "lower"] = Field(
        "both", description="Which ends to find; `cls` gives `upper`."
    )
    level: OneOrList[Level] = Field([0.95], description=LEVEL)
    via: AnyVia = Field("auto", description=VIA)
    statistic: Formula | None = Field(
        None, description="For `central`: a formula of the data to order them by."
    )
    ess: Count = Field(4000, description=ESS)

    answers = ("lower", "upper")
    answers_each_quantity = True
    formulas = {"statistic": "statistic"}

    def work(self) -> Work:
        return replace(super().work(), seconds=3.0)

    @model_validator(mode="before")
    @classmethod
    def upper_side_of_cls(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {"side": "upper", **keys} if keys.get("method") == "cls" else keys

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.method != "central":
            reason = f"with `method: {self.method}`"
            yield from self.ignored(("statistic",), reason, ", or use `method: central`")
        if self.method == "cls" and self.side != "upper":
            remedy = "Remove `side`, or use `method: neyman`."
            yield "side", "`method: cls` gives an upper limit only.", remedy
        if self.method in ("hdi", "mode_centred") and self.side != "both":
            yield "side", f"`method: {self.method}` has two sides.", "For a limit, use `method: credible`."
