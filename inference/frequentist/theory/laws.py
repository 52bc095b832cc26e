"""Closed forms for the distribution of a statistic: exact for linear normal models, else asymptotic."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from inference.arrays import Floats
from inference.distributions.incomplete import beta_tails, gamma_tails
from inference.numerics.roots import bisect_each

LOG_HALF = np.log(0.5)
# A statistic this small is zero but for rounding.
ZERO = 1e-9


class Law(Protocol):
    """The formula for a statistic's tail."""

    @property
    def name(self) -> str: ...

    def log_tail(self, q: Floats | float, shift: float = 0.0) -> Floats:
        """ln P(statistic >= q), when the truth lies `shift` from the null."""


@dataclass(frozen=True)
class NormalLaw:
    """For `dof` linear restrictions. The shift is in standard errors.

    With one restriction, `below` and `above` are the room between the null and the parameter's limits, in
    standard errors (Cowan et al. 2011). With more, `below` = 0 puts one of them on its limit (Self and Liang
    1987). A `side` of -1 or 1 makes it the law of the signed statistic, positive for estimates on that side.
    """

    dof: int
    below: Floats | float = np.inf
    above: Floats | float = np.inf
    side: int = 0
    # With a fitted scale: the rows, and the degrees of freedom that the fit leaves.
    rows: int = 0
    residual: int = 0

    @property
    def name(self) -> str:
        if self.residual:
            return "Fisher's F distribution" if self.dof > 1 else "Student's t distribution"
        is_cut = np.isfinite(self.below).any() or np.isfinite(self.above).any()
        return "the chi-square distribution" + ", as changed by the parameter's limits" * bool(is_cut)

    def distance(self, q: Floats, room: Floats | float) -> Floats:
        """How far the unlimited estimate lies from the null when the statistic is q."""
        if self.residual:
            return np.where(np.asarray(room) > 0, np.sqrt(self.residual * np.expm1(q / self.rows)), np.inf)
        return np.where(q <= np.square(room), np.sqrt(q), (q + np.square(room)) / (2 * np.asarray(room)))

    def log_beyond(self, distance: Floats, shift: Floats | float) -> Floats:
        if not self.residual:
            return np.asarray(special.log_ndtr(shift - distance))
        if np.any(shift):
            tail = special.nctdtr(self.residual, -shift, -distance)
            return np.asarray(np.log(np.where(np.isnan(tail), shift > distance, tail)))
        share = self.residual / (self.residual + distance**2)
        far = LOG_HALF + log_beta_cdf(self.residual / 2, 0.5, share, 1 / (1 + self.residual / distance**2))
        return np.asarray(np.where(distance > 0, far, np.log1p(-np.exp(far))))

    @np.errstate(all="ignore")
    def log_tail(self, q: Floats | float, shift: Floats | float = 0.0) -> Floats:
        q = np.asarray(q, float)
        if self.side:
            near, far = (self.above, self.below) if self.side > 0 else (self.below, self.above)
            distance = np.where(q > 0, self.distance(np.abs(q), near), -self.distance(np.abs(q), far))
            return self.log_beyond(distance, self.side * shift)
        positive = np.maximum(q, ZERO)
        if self.dof == 1:
            up, down = self.distance(positive, self.above), self.distance(positive, self.below)
            tail = np.logaddexp(self.log_beyond(up, shift), self.log_beyond(down, -shift))
        elif np.all(self.below == 0):
            tail = LOG_HALF + np.logaddexp(
                *(self.log_squares(positive, k, shift) for k in (self.dof - 1, self.dof))
            )
        else:
            tail = self.log_squares(positive, self.dof, shift)
        return np.where(q > ZERO, np.minimum(tail, 0.0), 0.0)

    def log_squares(self, q: Floats, dof: int, shift: Floats | float) -> Floats:
        if not np.any(shift):
            if not self.residual:
                return log_chi2_sf(q, dof)
            return log_beta_cdf(self.residual / 2, dof / 2, np.exp(-q / self.rows), -np.expm1(-q / self.rows))
        if not self.residual:
            return np.asarray(np.log1p(-special.chndtr(q, dof, shift**2)))
        ratio = np.expm1(q / self.rows) * self.residual / dof
        return np.asarray(np.log1p(-np.nan_to_num(special.ncfdtr(dof, self.residual, shift**2, ratio))))


@dataclass(frozen=True)
class CLsLaw:
    """CLs of the statistic q-tilde (Cowan et al. 2011, section 3.7).

    `asimov` is the statistic of the background's expected data, whose root is the signal in standard errors.
    """

    asimov: float
    # Whether estimates stop at no signal. Those of a definition may not, and the statistic is then plain q.
    is_stopped: bool = True
    name = "the ratio of two chi-square tails"

    @property
    def signal(self) -> float:
        return max(math.sqrt(self.asimov), 1e-12)

    @np.errstate(all="ignore")
    def log_tail(self, q: Floats | float, shift: float = 0.0) -> Floats:
        law = NormalLaw(1, below=self.signal if self.is_stopped else np.inf, side=-1)
        return np.where(
            np.isfinite(q + self.signal), law.log_tail(q) - law.log_tail(q, -self.signal), -np.inf
        )

    def log_expected(self, sigmas: int) -> float:
        """Ln CLs for a background that fluctuates up by that many sigmas."""
        return float(special.log_ndtr(sigmas - self.signal) - special.log_ndtr(sigmas))


@dataclass(frozen=True)
class ScaleLaw:
    """For the common sigma of a linear normal model. The shift is ln(true sigma / tested sigma)."""

    rows: int
    residual: int
    side: int = 0
    name = "the chi-square distribution of the residuals"

    @np.errstate(all="ignore")
    def log_tail(self, q: Floats | float, shift: float = 0.0) -> Floats:
        q = np.asarray(q, float)
        size = np.abs(q) / self.rows

        def excess(log_u: Floats) -> Floats:
            """The statistic is rows * (u - 1 - ln u), u being the fitted variance over the tested one."""
            return np.asarray(np.expm1(log_u) - log_u - size)

        ends = bisect_each(excess, 0 * size, -size - 1), bisect_each(excess, 0 * size, np.log(2 * size + 2))
        low, high = (self.rows * np.exp(end - 2 * shift) / 2 for end in ends)
        half = np.float64(self.residual / 2)
        if self.side:
            return np.asarray(gamma_tails(np, half, np.where(q * self.side > 0, high, low))[self.side > 0])
        return np.where(
            q > ZERO, np.logaddexp(gamma_tails(np, half, low)[0], gamma_tails(np, half, high)[1]), 0.0
        )


@dataclass(frozen=True)
class KolmogorovLaw:
    """For the Kolmogorov-Smirnov distance of that many rows, with Stephens' (1970) correction."""

    rows: int
    name = "Kolmogorov's distribution"

    def log_tail(self, q: Floats | float, shift: float = 0.0) -> Floats:
        root = np.sqrt(self.rows)
        return np.asarray(np.log(special.kolmogorov((root + 0.12 + 0.11 / root) * q)))


def log_chi2_sf(q: Floats | float, dof: float) -> Floats:
    finite = np.where(np.isfinite(q), np.maximum(q, 1e-300), 1.0)
    return np.where(np.isposinf(q), -np.inf, gamma_tails(np, np.float64(dof / 2), finite / 2)[1])


def log_beta_cdf(a: float, b: float, x: Floats, rest: Floats) -> Floats:
    inside = (x > 0) & (rest > 0)
    tail = beta_tails(
        np, np.float64(a), np.float64(b), np.where(inside, x, 0.5), np.where(inside, rest, 0.5)
    )[0]
    return np.where(inside, tail, np.where(x > 0, 0.0, -np.inf))


def critical_value(law: Law, log_tail: float, shift: float = 0.0) -> float:
    """The statistic above which that share of its distribution lies."""

    def excess(root: Floats) -> Floats:
        return law.log_tail(np.sinh(root) * np.abs(np.sinh(root)), shift) - log_tail

    root = np.sinh(bisect_each(lambda r: -excess(r), np.array(-20.0), np.array(20.0)))
    return float(root * abs(root))


def mills_ratio(z: float) -> float:
    """How far z moves for a unit change in ln p."""
    return float(special.erfcx(z / math.sqrt(2))) * math.sqrt(math.pi / 2)


def z_of(log_p: Floats | float) -> Floats:
    """The one-sided normal quantile, negative above one half."""
    return np.asarray(-special.ndtri_exp(np.minimum(log_p, 0.0)))
