"""Differentiates a batch's loss. Some scalars then have a value for each point, and the rest one in all."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from tunnelmap.graph.derivatives import MASKING, masked, slopes
from tunnelmap.graph.scalar import ONE, ZERO, Scalar, dependent, dot, ordered

REDUCTIONS = ("total", "first")


class PerPoint(dict[Scalar, bool]):
    """Whether a scalar differs from point to point. Ask for a long chain in order."""

    def __missing__(self, x: Scalar) -> bool:
        by_args = x.op not in REDUCTIONS and any(self[each] for each in x.args)
        self[x] = by_args or x.op in ("input", "noise")
        return self[x]


class Backward:
    """Reverse mode, with factors that are the same for all points kept out of the work on each.

    Batch norm ignores a shift of its input, so the adjoints of a `shifted` scalar sum to exactly zero. Using
    that removes rounding noise from gradients that vanish, which Adam would magnify into steps.
    """

    def __init__(self) -> None:
        self.per_point = PerPoint()
        self._balanced: set[Scalar] = set()
        self._totals: dict[tuple[Scalar, Scalar], Scalar] = {}
        self._shifted: dict[Scalar, Scalar] = {}

    def gradients(
        self, result: Scalar, adjoint: Scalar, weights: Sequence[Scalar], marks: Collection[Scalar]
    ) -> tuple[list[Scalar], list[int]]:
        """The gradients from each point's adjoint of the result, and the serials at which marks pass."""
        scalars = ordered([result])
        moving, passed = dependent(scalars, weights), []
        terms: dict[Scalar, list[tuple[Scalar, Scalar]]] = defaultdict(list)
        for each in scalars:
            self.per_point[each]
        self._add(terms, result, ONE, adjoint, True)
        for each in reversed(scalars):
            if each in marks:
                # Summed before the cut, one number crosses it for each adjoint.
                for pending in [x for x, own in terms.items() if self.per_point[x] and len(own) > 1]:
                    terms[pending] = [(ONE, dot(terms[pending]))]
                passed.append(Scalar("mark").serial)
            own = dot(terms.pop(each, ())) if each.args else ZERO
            if own is ZERO or each.op == "step":
                continue
            if each.op == "shifted":
                self._balanced.add(own)
            along = [ONE] if each.op in ("shifted", "total") else slopes(each)
            for arg, slope in zip(each.args, along, strict=True):
                if arg in moving and not (each.op == "select" and arg is each.args[0]):
                    factors = self._masked(each, slope, own) if each.op in MASKING else (slope, own)
                    self._add(terms, arg, *factors, self.per_point[each] or each.op == "total")
        return [dot(terms[each]) for each in weights], passed

    def _masked(self, result: Scalar, slope: Scalar, own: Scalar) -> tuple[Scalar, Scalar]:
        shared, rest = self._factored(own) if self.per_point[own] else (ONE, own)
        return shared, masked(result, slope, rest)

    def _add(
        self,
        terms: dict[Scalar, list[tuple[Scalar, Scalar]]],
        arg: Scalar,
        slope: Scalar,
        own: Scalar,
        each: bool,
    ) -> None:
        """Adds slope × own to the argument's adjoint. It comes from `each` point, or once."""
        (a, x), (b, y) = self._factored(slope), self._factored(own)
        terms[arg].append((a * b, self._total(x, y) if each and not self.per_point[arg] else x * y))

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
