"""Where a function changes sign: smooth, stepped, or seen through Monte Carlo noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from inference.arrays import Floats

MOST_STEPS = 100


def bisect_each(
    function: Callable[[Floats], Floats], negative: Floats, positive: Floats, steps: int = 60
) -> Floats:
    """Many roots at once, each between a point where the function is negative and one where it is not."""
    for _ in range(steps):
        middle = (negative + positive) / 2
        below = function(middle) < 0
        negative, positive = np.where(below, middle, negative), np.where(below, positive, middle)
    return (negative + positive) / 2


@dataclass
class Crossing:
    """The search for the end of a region: `function` is not negative inside it, and negative past the end."""

    function: Callable[[float], float]
    # 1 if the outside lies above the inside, else -1.
    outward: int
    whole: bool = False
    seen: dict[float, float] = field(default_factory=dict)

    def at(self, x: float) -> float:
        if x not in self.seen:
            self.seen[x] = self.function(x)
        return self.seen[x]

    def bracket(
        self, guess: float, step: float, inmost: float, outmost: float
    ) -> tuple[float | None, float | None]:
        """A point inside and one outside. None where even `inmost` is outside, or `outmost` is inside."""
        low, high = sorted((inmost, outmost))
        x = min(max(round(guess) if self.whole else guess, low), high)
        is_inside = self.at(x) >= 0
        direction = self.outward if is_inside else -self.outward
        for taken in range(14):
            moved = min(max(x + direction * (math.ceil(step) if self.whole else step), low), high)
            if moved != x and (self.at(moved) >= 0) != is_inside:
                return (x, moved) if is_inside else (moved, x)
            x, step = moved, step * 2 ** (1 + taken // 2)
        return (x, None) if is_inside else (None, x)

    def narrow(self, inside: float, outside: float, tolerance: float) -> tuple[float, float]:
        """Interpolates where that closes in, and halves where it does not."""
        tolerance = 1.0 if self.whole else max(tolerance, 4e-16 * abs(inside))
        widths = [math.inf, math.inf]
        for _ in range(MOST_STEPS):
            if (width := abs(outside - inside)) <= tolerance:
                break
            share = self.share(inside, outside) if width < 0.5 * widths[-2] or len(widths) % 3 != 1 else 0.5
            # Aiming a little past the root, towards the further end, closes the bracket from that side too.
            share = min(max(share + math.copysign(0.45 * tolerance / width, 0.5 - share), 0.0), 1.0)
            x = inside + share * (outside - inside)
            if self.whole:
                x = min(max(round(x), min(inside, outside) + 1), max(inside, outside) - 1)
            inside, outside = (x, outside) if self.at(x) >= 0 else (inside, x)
            widths.append(width)
        return inside, outside

    def share(self, inside: float, outside: float) -> float:
        a, b = self.at(inside), self.at(outside)
        return a / (a - b) if math.isfinite(a - b) else 0.5

    def root(self, inside: float, outside: float) -> float:
        if self.whole or not math.isfinite(self.at(outside)):
            return inside
        return inside + self.share(inside, outside) * (outside - inside)

    def reach(self, root: float, level: float, step: float, limit: float) -> float:
        """How far from the root the function first passes `level`, on the side where it has that sign."""
        direction = -self.outward if level > 0 else self.outward
        for _ in range(8):
            distances = (((x - root) * direction, y / level) for x, y in self.seen.items())
            side = sorted(pair for pair in distances if pair[0] > 0)
            for (near, short), (far, past) in zip([(0.0, 0.0), *side], side, strict=False):
                if past >= 1:
                    return near + (far - near) * (1 - short) / (past - short) if math.isfinite(past) else far
            distance = min(max(step, 2.5 * side[-1][0] if side else 0.0), abs(limit - root))
            if distance <= (side[-1][0] * (1 + 1e-9) if side else 0.0):
                break
            self.at(root + direction * distance)
        return side[-1][0] if side else 0.0


def last_inside(
    function: Callable[[Floats], Floats], inside: float, outside: float, points: int, tolerance: float
) -> float:
    """For a function with steps that is cheap in batches: the last point towards `outside` that is inside."""
    while abs(outside - inside) > max(tolerance, 1e-15 * abs(inside)):
        grid = np.linspace(inside, outside, points + 2)
        last = int(np.flatnonzero(np.r_[True, function(grid[1:-1]) >= 0])[-1])
        inside, outside = float(grid[last]), float(grid[last + 1])
    return (inside + outside) / 2
