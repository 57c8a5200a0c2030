"""The limit ε = 0: multilayer perceptrons, and the unrolled map of a ResNet."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap.arguments import as_points, of_type
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, shown
from tunnelmap.graph.activations import activation_named
from tunnelmap.graph.activations.built_in import BUILT_IN
from tunnelmap.networks.network import Network, resnet
from tunnelmap.user_code import is_import_path


@dataclass(frozen=True, eq=False, kw_only=True)
class MLP:
    """An MLP is a multilayer perceptron, which a ResNet becomes at ε = 0.

    It applies affine maps h ↦ W h + b in turn, and the last of them gives the logit.

    Attributes:
        weights: Each map's matrix W, of shape (outputs, inputs). The last has one row.
        biases: Each map's vector b.
        activated: For each map, whether the activation follows it.
        activation: The name of a built-in activation, or the import path of your own.

    Raises:
        InputError: The weights and biases are not arrays of finite numbers, their sizes or their counts do
            not match each other and `activated`, or there is not exactly one output.
    """

    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]
    activated: tuple[bool, ...]
    activation: str = "tanh"

    def __post_init__(self) -> None:
        try:
            weights, biases = (
                tuple(np.array(each, float) for each in part) for part in (self.weights, self.biases)
            )
        except (TypeError, ValueError):
            raise InputError("an MLP's weights and biases must be arrays of numbers") from None
        for each in of_type("activated", self.activated, list | tuple | np.ndarray, "a sequence of flags"):
            of_type("each of activated", each, Integral | np.bool_, "True or False")
        if not (
            is_import_path(self.activation)
            or of_type("activation", self.activation, str, "a name") in BUILT_IN
        ):
            raise InputError(
                f"activation must be a built-in one or an import path, got {shown(self.activation)}"
            )
        fits = len(weights) == len(biases) == len(self.activated) > 0
        fits = fits and all(
            w.ndim == 2 and b.shape == w.shape[:1] for w, b in zip(weights, biases, strict=True)
        )
        if not fits or len(weights[-1]) != 1 or any(len(a) != b.shape[1] for a, b in pairwise(weights)):
            raise InputError("an MLP needs a bias and a flag for each matrix, matching sizes, and one output")
        if not all(np.isfinite(each).all() for each in (*weights, *biases)):
            raise InputError("an MLP needs finite weights")
        vars(self).update(weights=weights, biases=biases, activated=tuple(self.activated))

    @classmethod
    def from_resnet(cls, network: Network) -> MLP:
        """Make the MLP that is left when a ResNet loses its skips (Proposition 4.9).

        Args:
            network: A ResNet of the paper's blocks.

        Returns:
            The MLP. It is the same function as the network where ε = 0.

        Raises:
            InputError: The network is not a ResNet of the paper's blocks, or a weight is not finite.

        Example:
            >>> mlp = tm.MLP.from_resnet(tm.witness(alpha=1, depth=2))
        """
        if not resnet(network, "from_resnet").is_finite:
            raise InputError("the network has diverged: a weight is not finite")
        tilde, shift = tildes(network)
        layers = [(network.w_in, network.b_in, network.input_layer)]
        for w, b, w_tilde, b_tilde in zip(network.w, network.b, tilde, shift, strict=True):
            layers += [(w, b, True), (network.delta * w_tilde, network.delta * b_tilde, False)]
        return _of([*layers, (network.w_out[None], np.array([network.b_out]), False)], network.activation)

    @property
    def widths(self) -> list[int]:
        """The widths are the sizes of the layers, from the input to the output."""
        return [self.weights[0].shape[1], *map(len, self.weights)]

    def logit(self, points: ArrayLike) -> Floats:
        """Evaluate the MLP at the given points.

        Args:
            points: Inputs of shape (..., dim), where dim is the first of the `widths`.

        Returns:
            The logits, of shape (...).

        Raises:
            InputError: The last axis of `points` has another length, or the activation cannot be loaded.

        Example:
            >>> tm.MLP(weights=([[1, 2]],), biases=([3],), activated=(False,)).logit([[1, 1]])
            array([6.])
        """
        h, value = as_points(points, self.widths[0]), activation_named(self.activation).value
        for w, b, is_activated in zip(self.weights, self.biases, self.activated, strict=True):
            h = value(h @ w.T + b) if is_activated else h @ w.T + b
        return h[..., 0]

    def normal_form(self) -> MLP:
        """Rewrite the MLP with matrices of full rank alone (Theorem 4.7), so that its bottlenecks show.

        The affine maps between two activations are joined, and split again at their rank. Rank is taken as
        NumPy takes it, up to rounding.

        Returns:
            An MLP of the same function, whose `widths` show any hidden bottleneck.

        Raises:
            InputError: A joined matrix is zero, so the function is constant and has no such form.

        Example:
            >>> weights = [[1, 1], [2, 2]], [[1, 1]]
            >>> mlp = tm.MLP(weights=weights, biases=([0, 0], [0]), activated=(True, False))
            >>> mlp.normal_form().widths
            [2, 1, 2, 1]
        """
        layers: list[tuple[Floats, Floats, bool]] = []
        w, b = np.eye(self.widths[0]), np.zeros(self.widths[0])
        for index, (weights, bias, is_activated) in enumerate(
            zip(self.weights, self.biases, self.activated, strict=True)
        ):
            w, b = weights @ w, weights @ b + bias
            if is_activated or index == len(self.weights) - 1:
                if not (rank := np.linalg.matrix_rank(w)):
                    raise InputError("the MLP is constant, so it has no form with matrices of full rank")
                if rank < min(w.shape):
                    left, values, right = np.linalg.svd(w)
                    layers.append((right[:rank], np.zeros(rank), False))
                    w = left[:, :rank] * values[:rank]
                layers.append((w, b, is_activated))
                w, b = np.eye(len(w)), np.zeros(len(w))
        return _of(layers, self.activation)


def _of(layers: list[Any], activation: str) -> MLP:
    weights, biases, activated = zip(*layers, strict=True)
    return MLP(weights=weights, biases=biases, activated=activated, activation=activation)


def tildes(network: Network) -> tuple[Floats, Floats]:
    """W̃ and b̃, which for outer blocks are the identity and zero."""
    if network.w_tilde is None or network.b_tilde is None:
        return np.tile(np.eye(network.width), (network.depth, 1, 1)), np.zeros((network.depth, network.width))
    return network.w_tilde, network.b_tilde


def unrolled(network: Network, points: ArrayLike) -> Floats:
    """Split a ResNet's last state into what the input layer and each block add to it (Lemma 4.10).

    With the input layer λ and the depth L, the terms are ε^L λ(x) and δ ε^(L−j) f_j(h_(j−1)) for each block
    j. The logit is w_out · their sum + b_out.

    Args:
        network: A ResNet of the paper's blocks.
        points: Inputs of shape (..., dim).

    Returns:
        The terms, of shape (..., 1 + depth, width), with the input layer's first.

    Raises:
        InputError: The network is not a ResNet of the paper's blocks, or `points` has the wrong shape.

    Example:
        >>> net = tm.witness(alpha=1, depth=2)
        >>> tm.unrolled(net, [0, 0]).shape
        (3, 2)
    """
    layers = resnet(network, "unrolled").layers
    x = as_points(points, network.dim)
    (_, first), *blocks = layers(x)
    value, (tilde, shift) = activation_named(network.activation).value, tildes(network)
    residuals = [w @ value(z) + b[:, None] for (z, _), w, b in zip(blocks, tilde, shift, strict=True)]
    terms = np.array([first, *(network.delta * each for each in residuals)]).transpose(2, 0, 1)
    decay = network.eps ** np.arange(network.depth, -1, -1)
    return np.asarray(terms * decay[:, None]).reshape(*x.shape[:-1], network.depth + 1, network.width)
