"""Differentiates a batch's loss. Some scalars then have a value for each point, and the rest one in all."""

from collections.abc import Collection

from tunnelmap.graph.derivatives import Reverse
from tunnelmap.graph.scalar import ONE, ZERO, Scalar, dot

REDUCTIONS = ("total", "first")


class PerPoint(dict[Scalar, bool]):
    """Whether a scalar differs from point to point. Ask for a long chain in order."""

    def __missing__(self, x: Scalar) -> bool:
        by_args = x.op not in REDUCTIONS and any(self[each] for each in x.args)
        self[x] = by_args or x.op in ("input", "noise")
        return self[x]


class Backward(Reverse):
    """Reverse mode, with factors that are the same for all points kept out of the work on each.

    Batch norm ignores a shift of its input, so the adjoints of a `shifted` scalar sum to exactly zero. Using
    that removes rounding noise from gradients that vanish, which Adam would magnify into steps.
    """

    def __init__(self, layer_ends: Collection[Scalar]) -> None:
        super().__init__(with_masks=True)
        self._layer_ends = layer_ends
        # The serials at which the pass goes back from one layer to the one before.
        self.cuts: list[int] = []
        self.per_point = PerPoint()
        self._balanced: set[Scalar] = set()
        self._totals: dict[tuple[Scalar, Scalar], Scalar] = {}
        self._shifted: dict[Scalar, Scalar] = {}

    def start(self, scalars: list[Scalar], adjoint: Scalar) -> None:
        """The adjoint is each point's own, unless the result is the whole batch's."""
        for each in scalars:
            self.per_point[each]
        self._add(
            scalars[-1], ONE, adjoint, from_each_point=self.per_point[scalars[-1]] or self.per_point[adjoint]
        )

    def adjoint_of(self, each: Scalar) -> Scalar:
        if each in self._layer_ends:
            # Summed before the cut, one number crosses it for each adjoint.
            for pending in [x for x, own in self.terms.items() if self.per_point[x] and len(own) > 1]:
                self.terms[pending] = [(ONE, dot(self.terms[pending]))]
            self.cuts.append(Scalar("mark").serial)
        own = super().adjoint_of(each)
        if each.op == "shifted" and own is not ZERO:
            self._balanced.add(own)
        return own

    def masked(self, result: Scalar, slope: Scalar, adjoint: Scalar) -> tuple[Scalar, Scalar]:
        shared, rest = self._factored(adjoint) if self.per_point[adjoint] else (ONE, adjoint)
        return shared, super().masked(result, slope, rest)[1]

    def add(self, result: Scalar, arg: Scalar, slope: Scalar, adjoint: Scalar) -> None:
        self._add(arg, slope, adjoint, from_each_point=self.per_point[result] or result.op == "total")

    def _add(self, arg: Scalar, slope: Scalar, adjoint: Scalar, from_each_point: bool) -> None:
        (a, x), (b, y) = self._factored(slope), self._factored(adjoint)
        is_summed = from_each_point and not self.per_point[arg]
        self.terms[arg].append((a * b, self._total(x, y) if is_summed else x * y))

    def _factored(self, x: Scalar) -> tuple[Scalar, Scalar]:
        """A factor for the whole batch, and the rest."""
        if not self.per_point[x]:
            return x, ONE
        if x.op == "dot" and len(x.args) == 2 and x not in self._balanced:
            shared, rest = sorted(x.args, key=self.per_point.__getitem__)
            if not self.per_point[shared]:
                return shared, rest
        return ONE, x

    def _total(self, x: Scalar, y: Scalar) -> Scalar:
        if (x, y) not in self._totals:
            self._totals[x, y] = self._new_total(x, y)
        return self._totals[x, y]

    def _new_total(self, x: Scalar, y: Scalar) -> Scalar:
        if y in self._balanced:
            if x is ONE:
                return ZERO
            x = self._shifted.setdefault(x, x.apply("shifted"))
        elif x is ONE and y.op == "dot" and not self._balanced.isdisjoint(y.args):
            pairs = [sorted(pair, key=self.per_point.__getitem__) for pair in y.terms()]
            if not any(self.per_point[shared] for shared, _ in pairs):
                rest = [(a, b) for a, b in pairs if b not in self._balanced]
                return dot((a, self._totals.get((ONE, b)) or self._plain_total(b)) for a, b in rest)
        return self._plain_total(x * y)

    def _plain_total(self, x: Scalar) -> Scalar:
        return x.apply("total") if self.per_point[x] else x * Scalar("count")
