"""The questions that users ask of one network."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from tunnelmap import progress
from tunnelmap.arguments import number
from tunnelmap.errors import InputError
from tunnelmap.graph.subnormals import exact_subnormals
from tunnelmap.networks.meaning import at_level
from tunnelmap.networks.patches import Patch
from tunnelmap.networks.place import SEPARATION, Box, sides_of
from tunnelmap.proofs.budgets import TOLERANCE, derivative_budget
from tunnelmap.proofs.certificates.certificate import Certificate
from tunnelmap.proofs.certificates.certify import certify, proof_among
from tunnelmap.proofs.critical import sampled
from tunnelmap.proofs.critical.search import CriticalSearch
from tunnelmap.proofs.goals.goal import check_smooth
from tunnelmap.proofs.intake import Model, around_patches, as_network
from tunnelmap.proofs.judge import check_judgeable, judge
from tunnelmap.proofs.outcome import SAMPLED, CriticalPoints, Verdict
from tunnelmap.proofs.provers import is_flow_without_critical_points


@exact_subnormals()
@progress.shown("bounding the model")
def verdict(
    network: Model,
    *,
    box: Box | None = None,
    level: float | None = None,
    anchors: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
    dim: int | None = None,
    inner: int | None = None,
) -> Verdict:
    """Prove whether the region that is predicted to be inner stays off the boundary, around each anchor.

    A network for XOR, the parabola or linked classes is asked for its saddle, minimum or separation instead.

    Args:
        network: A `Network`, a PyTorch module or a method of one, or a plain function of points (N, dim).
        box: The half-width of the domain, or a rectangle as a pair (low, high) for each axis. By default it
            is the network's own, and 2.5 for a module.
        level: The region is where the model's own output is below this. By default it is where the logit is
            below 0, which for a last sigmoid, softmax or log-softmax is the decision threshold. Of two
            probabilities or log-probabilities, it is the second one's level.
        anchors: Points of the inner class, one a row. By default they are the network's own. A module has
            the origin or, if a rectangle does not hold that, its centre.
        tolerance: The barrier's bounds aim to be this far apart, or this share of it.
        dim: The input dimension, for a module that does not tell it. A function's is 2 by default.
        inner: For a module or function with a score for each class, the class that is asked about, counted
            from 0. The logit is then the greatest other score less that class's.

    Returns:
        The verdict. Its `method` is "sampled" where nothing is proved, and then its `reason` says why.

    Raises:
        InputError: The model does not run, its input dimension or its output is ambiguous, or its values
            look like probabilities and no `level` is given. It is also raised for an invalid argument, an
            anchor that is not inside the domain, or a built-in activation with a kink where a saddle or
            minimum is sought.
        RuntimeError: A certificate and the search contradict each other, which means a bug in tunnelmap.

    Example:
        >>> print(tm.verdict(torch.nn.Linear(2, 1), level=100).outcome)
        tunnel
    """
    tolerance = number("tolerance", tolerance, 1e-12, 1e12)
    known = as_network(network, dim, box, anchors, inner)
    check_judgeable(known)
    known, level = at_level(known, level)
    result = judge(known, certify([known])[0], level, tolerance)
    if (sides := sides_of("box", box)) is not None:
        result = replace(result, box=tuple(map(tuple, sides.tolist())))
    if result.method == SAMPLED and not known.computation.needs_a_solver:
        # Drawn up now, as the user's code may compute something else by the time that it is asked for.
        return replace(result, explain=partial(replace, result.evidence))
    return result


def separation(
    network: Model,
    *,
    inner: Patch | Sequence[Patch] | None = None,
    outer: Patch | Sequence[Patch] | None = None,
    level: float | None = None,
    tolerance: float = TOLERANCE,
) -> Verdict:
    """Prove that a model puts every point of some patches in the right class, or find one that it does not.

    Args:
        network: A `Network`, a PyTorch module or a method of one, or a plain function of points (N, dim).
            For one class among several scores, pass `Network.from_torch(module, inner=k)`.
        inner: A patch, or a list of them, on which the logit should be below the level.
        outer: The same for those on which it should not. A network from a study of a separation brings its
            own patches, which are taken if both are left out.
        level: As for `verdict`.
        tolerance: The margin's bounds aim to be this far apart, or this share of it.

    Returns:
        The verdict: `closed` if the patches are separated, and `tunnel` if `evidence.point` is proved to be
        wrong. Its `barrier` bounds the margin, the least of level − logit on `inner` and logit − level on
        `outer`. It has no `box`.

    Raises:
        InputError: A patch does not run or does not trace, the patches and the model differ in their
            dimension, or `verdict` refuses the model.

    Example:
        >>> circle = tm.Patch(lambda t: 2 * torch.cat([t.cos(), t.sin()], dim=1), [(0, 6.284)])
        >>> print(tm.separation(tm.witness(alpha=1, depth=2), outer=circle).outcome)
        closed
    """
    is_its_own = inner is None and outer is None and getattr(network, "goal", None) == SEPARATION
    known = network if is_its_own else around_patches(network, inner, outer)
    return replace(verdict(known, level=level, tolerance=tolerance), box=None)


def certificates(
    network: Model, *, box: Box | None = None, anchors: ArrayLike | None = None, dim: int | None = None
) -> dict[str, Certificate]:
    """Test a network against each sufficient condition for having no critical point on its domain.

    Args:
        network: A `Network`, a PyTorch module or a method of one, or a plain function of points (N, dim).
        box: The domain, as for `verdict`.
        anchors: Points of the inner class, as for `verdict`.
        dim: The input dimension, for a module that does not tell it. A function's is 2 by default.

    Returns:
        Each condition's certificate, with its `status`, `margin`, `block` and `reason`. The keys are
        "theorem_3_10" and "theorem_4_17", both also with "_general", and "corners". These apply to the
        paper's blocks, and a network of any other form also has "waists".

    Raises:
        InputError: The model does not run, its input dimension or its output is ambiguous, or `box` or
            `dim` is invalid.

    Example:
        >>> net = tm.witness(alpha=1, depth=2)
        >>> tm.certificates(net)["corners"].status
        'not_certified'
    """
    return certify([as_network(network, dim, box, anchors)])[0]


@exact_subnormals()
@progress.shown("searching for critical points")
def critical_points(
    network: Model, *, box: Box | None = None, anchors: ArrayLike | None = None, dim: int | None = None
) -> CriticalPoints:
    """Find the points of the domain at which the logit's gradient is zero.

    Args:
        network: A `Network`, a PyTorch module or a method of one, or a plain function of points (N, dim).
        box: The domain, as for `verdict`.
        anchors: Points of the inner class, as for `verdict`.
        dim: The input dimension, for a module that does not tell it. A function's is 2 by default.

    Returns:
        A sequence of critical points, each with its position, kind and method of proof. It is `complete`
        when no other can exist. A degenerate point leaves it incomplete, and so does a sampled search.

    Raises:
        InputError: The model does not run, its input dimension or its output is ambiguous, `box` or `dim`
            is invalid, or a weight is not finite. It is also raised for a built-in activation with a kink,
            unless the network is certified to have no critical point.

    Example:
        >>> net = tm.witness(alpha=1, depth=2)
        >>> "minimum" in [point.kind for point in tm.critical_points(net)]
        True
    """
    network = as_network(network, dim, box, anchors)
    if not network.computation.is_finite:
        raise InputError("the network has diverged: a weight is not finite")
    if proof_among(certify([network])[0]) or is_flow_without_critical_points(network):
        return CriticalPoints(complete=True)
    check_smooth(network.activation, "finding critical points")
    if network.reason:
        return sampled.critical_points(network.logit, network.domain)
    search = CriticalSearch(network, network.domain)
    search.run(derivative_budget(network))
    if not search.is_complete:
        search.guess(sampled.newton_starts(network.dim))
    return CriticalPoints(points=tuple(search.found), complete=search.is_complete)
