import math
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

import tunnelmap as tm
from tunnelmap.analysis.figures.style import summary
from tunnelmap.rounding import lower, upper


@given(st.floats(-1e300, 1e300, allow_subnormal=False), st.integers(1, 6))
def test_a_written_bound_holds_and_is_tight(value, digits):
    low, high = Fraction(lower(value, digits)), Fraction(upper(value, digits))
    assert low <= Fraction(value) <= high
    assert high - low <= abs(Fraction(value)) / 10 ** (digits - 1)


def test_a_caption_rounds_its_barrier_outward():
    net = tm.witness(alpha=1, depth=2)

    def caption(*barrier):
        return summary(tm.Verdict(outcome=tm.Outcome.CLOSED, method="quadtree", barrier=barrier), net)

    assert caption(60.959, 60.961) == "closed, barrier 60.9 to 61"
    assert caption(-0.12341, math.inf) == "closed, barrier -0.124 to inf"
    assert caption(0.5, 0.5) == "closed, barrier 0.5"
