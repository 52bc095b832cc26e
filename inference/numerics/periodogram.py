"""The generalised Lomb-Scargle periodogram (Zechmeister and Kurster 2009), by non-uniform FFTs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Array, Floats

# A Kaiser-Bessel kernel this many points wide, on a grid of twice the bins, is good to about 1e-5
# (Beatty, Nishimura and Pauly 2005, equation 5).
WIDTH = 6
BETA = np.pi * np.sqrt((0.75 * WIDTH) ** 2 - 0.8)
# Added to the information, in proportion, so that a wave which the other terms imitate gains nothing.
RIDGE = 2e-4
# The phases tried, over half a turn, for a wave of a given amplitude.
PHASES = 12
# Rows lie on a lattice if none is further from it than this share of its step.
OFF_LATTICE = 0.01
# The closest rows of a sparse lattice are taken to be at most this many steps apart.
SPARSEST = 64


@dataclass(frozen=True)
class FourierSums:
    """F[j] = sum over rows of u * exp(-2 pi i (first + j) x), for j under `count`."""

    x: Floats
    first: int
    count: int

    @cached_property
    def plan(self) -> tuple[Array, Floats]:
        """The sparse matrix that spreads rows onto an even grid, and the kernel's transform."""
        from scipy.fft import next_fast_len
        from scipy.sparse import csr_array
        from scipy.special import i0

        size, middle = next_fast_len(2 * self.count + 2 * WIDTH), self.count // 2
        place = self.x % 1 * size
        points = np.ceil(place - WIDTH / 2).astype(int)[:, None] + np.arange(WIDTH)
        kernel = i0(BETA * np.sqrt(np.maximum(1 - ((points - place[:, None]) * 2 / WIDTH) ** 2, 0)))
        # The band is moved to the middle of the transform, and then rolled to its start.
        turns = (self.first + middle) * self.x[:, None] % 1 - middle * points / size
        starts = WIDTH * np.arange(len(place) + 1)
        weights = (kernel * np.exp(-2j * np.pi * turns)).astype(np.complex64)
        spread = csr_array((weights.ravel(), (points % size).ravel(), starts), shape=(len(place), size))
        root = np.sqrt(BETA**2 - (np.pi * WIDTH * (np.arange(self.count) - middle) / size) ** 2)
        return spread, (root / (WIDTH * np.sinh(root))).astype(np.float32)

    def __call__(self, u: Floats) -> Array:
        """From (sets, rows) to (sets, count), in single precision: they only rank frequencies."""
        from scipy.fft import fft

        spread, correction = self.plan
        return fft(u.astype(np.complex64) @ spread, overwrite_x=True)[:, : self.count] * correction


class Periodogram:
    """The gain in a normal log likelihood from a sine and a cosine at each frequency of `sums`.

    `weights` are the rows' inverse variances, and `nuisances` (rows, terms) are fitted with each wave.
    """

    def __init__(self, sums: FourierSums, weights: Floats, nuisances: Floats) -> None:
        self.sums, self.total = sums, weights.sum()
        self.root = np.sqrt(weights / self.total)
        columns = nuisances * self.root[:, None]
        norms = np.linalg.norm(columns, axis=0)
        basis, singular, _ = np.linalg.svd(columns[:, norms > 0] / norms[norms > 0], full_matrices=False)
        self.basis = basis[:, singular > 1e-7]
        doubled = FourierSums(2 * sums.x, sums.first, sums.count)(self.root[None] ** 2)[0].astype(complex)
        cc, ss, cs = (1 + doubled.real) / 2 + RIDGE, (1 - doubled.real) / 2 + RIDGE, doubled.imag / 2
        for column in self.basis.T:
            part = sums((column * self.root)[None])[0]
            cc, ss, cs = cc - part.real**2, ss - part.imag**2, cs - part.real * part.imag
        self.information = np.array([(cc + ss) / 2, (cc - ss) / 2, cs], np.float32)
        self.form = (np.array([ss, -2 * cs, cc]) / (2 * (cc * ss - cs**2))).astype(np.float32)

    def __call__(self, residuals: Floats, amplitudes: Floats | None = None) -> Floats:
        """From (sets, rows) to (sets, frequencies). With `amplitudes` (sets), only the phase is fitted."""
        white = residuals * (self.root * np.sqrt(self.total))
        found = self.sums((white - white @ self.basis @ self.basis.T) * self.root)
        real, imaginary = found.real, found.imag
        if amplitudes is None:
            return np.asarray(
                (self.form[0] * real + self.form[1] * imaginary) * real + self.form[2] * imaginary**2
            )
        size = (amplitudes * np.sqrt(self.total)).astype(np.float32)[:, None]
        mean, cosine, sine = self.information

        def gain_at(phase: Array) -> Array:
            curvature = mean + cosine * np.cos(2 * phase) + sine * np.sin(2 * phase)
            return size * (np.abs(real * np.cos(phase) + imaginary * np.sin(phase)) - size / 2 * curvature)

        step = np.float32(np.pi / PHASES)
        gains = np.stack([gain_at(step * np.float32(i)) for i in range(PHASES)])
        best = gains.argmax(axis=0)[None]
        before, here, after = (np.take_along_axis(gains, (best + i) % PHASES, 0)[0] for i in (-1, 0, 1))
        return np.asarray(gain_at(step * (best[0] + vertex(before, here, after)).astype(np.float32)))


@np.errstate(all="ignore")
def vertex(before: Floats, here: Floats, after: Floats, reach: float = 0.5) -> Floats:
    """The top of the parabola through three evenly spaced heights, in steps from the middle one."""
    bend = 2 * here - before - after
    offset = np.where(bend > 0, (after - before) / (2 * bend), np.sign(after - before) * reach)
    return np.asarray(np.clip(np.where(np.isfinite(bend), offset, 0.0), -reach, reach))


def lattice_steps(x: Floats) -> int | None:
    """For x from 0 to 1, evenly spaced but perhaps with gaps and rounding: the number of steps."""
    values = np.unique(x.round(10))
    gaps = np.diff(values)
    closest = gaps[gaps < (1 + 3 * OFF_LATTICE) * gaps.min()].mean()
    # With fewer values, some fine lattice fits by chance.
    for step in closest / np.arange(1, (SPARSEST if len(values) > 5 else 1) + 1):
        places = np.r_[0, np.cumsum(np.round(gaps / step))]
        if np.abs(values * places[-1] - places).max() < OFF_LATTICE:
            return int(places[-1])
    return None
