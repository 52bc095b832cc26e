from collections.abc import Iterator
from typing import Literal

from pydantic import Field, StrictBool

from inference.study.fields import Text
from inference.study.options import TOY_KEYS, Conflict, WithAsimov, WithOf, WithToys, WithUnder, Work


class Estimate(WithOf, WithUnder, WithAsimov, WithToys):
    """The best fit, with errors and correlations."""

    method: Literal["mle", "map", "reml"] = Field(
        "mle", description="The maximum of the likelihood, of the posterior, or of the restricted likelihood."
    )
    errors: Literal["hessian", "least_squares", "fisher", "bootstrap", "sandwich"] | None = Field(
        None,
        description="By default `hessian`, but `least_squares` for one `normal` line with a fitted scale.",
    )
    cluster: Text | None = Field(
        None, description="For `sandwich`: a column whose rows may depend on each other."
    )
    residuals: StrictBool | None = Field(
        None,
        description="Writes `residuals.csv`: by default with `terms`, outside sweeps, to 100,000 rows.",
    )

    rule = "estimate"
    refits = False
    needs_quantities = False
    reports_latent = True
    defaults_to_poi = False
    answers = ("estimate", "error")
    answers_each_quantity = True

    def places_rows(self, is_regression: bool) -> bool:
        return is_regression if self.residuals is None else self.residuals

    def reads_priors(self) -> bool:
        return self.method == "map"

    @property
    def weighs_each_event(self) -> bool:
        return self.errors == "sandwich"

    def work(self) -> Work:
        return Work(only_fits=0 if self.errors == "bootstrap" else 1)

    def conflicts(self) -> Iterator[Conflict]:
        if self.errors != "sandwich":
            yield from self.ignored(("cluster",), "without `errors: sandwich`", ", or add that")
        elif self.method != "mle":
            yield "errors", f"`sandwich` errors are not for `method: {self.method}`.", "Remove one of them."
        if self.errors == "bootstrap":
            yield from super().conflicts()
        else:
            yield from self.ignored(TOY_KEYS, "without `errors: bootstrap`")
