import math

import pytest

from inference.frequentist.intervals.ends import EndSearch, secant_end
from inference.toys.budget import Budget


def test_a_secant_is_not_misled_by_a_value_with_no_hits():
    """The lower end of a scale, where the gap falls steeply until no toy reaches the statistic."""

    def gap(toys, x):
        return max(5 * math.log(x), -1.5), 1.9 / math.sqrt(toys)

    search = EndSearch(-1, 1.05, 2.5, 1.8, 0.0, False)
    end = secant_end(gap, search, Budget(0.01), 2000, "toys", ())
    assert end.value == pytest.approx(1, abs=end.error)
