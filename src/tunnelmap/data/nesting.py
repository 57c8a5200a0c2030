"""Finds which class the other surrounds, and a point deep in each of its clusters."""

import numpy as np
from numpy.typing import NDArray

from tunnelmap.models.exchange import MAX_ANCHORS
from tunnelmap.models.network import Floats

Flags = NDArray[np.bool_]
Ids = NDArray[np.int64]

_SAMPLE = 2000
_VOTERS = 5
_DIRECTIONS = 512
_SURROUNDED_SHARE = 0.95
_LEAST_CLUSTER_SHARE = 0.05


class Nesting:
    """Works on standardised points: at most 2,000 of each class, less the strays among the other."""

    def __init__(self, points: Floats, classes: Flags) -> None:
        random = np.random.default_rng(0)
        order = random.permutation(len(points))
        sample = np.sort(np.concatenate([order[classes[order] == each][:_SAMPLE] for each in (False, True)]))
        self._points, self._classes = (points - points.mean(axis=0)) / points.std(axis=0), classes
        self._directions = random.standard_normal((points.shape[1], _DIRECTIONS))
        voters = min(_VOTERS, len(sample))
        nearest = self._distances(sample, sample).argpartition(voters - 1, axis=1)[:, :voters]
        kept = sample[2 * (classes[sample[nearest]] == classes[sample, None]).sum(axis=1) > voters]
        # In a small file a whole class can be outvoted.
        self._sample = kept if len(set(classes[kept])) == 2 else sample

    def is_surrounded(self, inner: bool) -> bool:
        """Whether, in every direction, the other class reaches farther than nearly all of this one."""
        own, other = (self._points[self._members(each)] @ self._directions for each in (inner, not inner))
        return bool((np.quantile(own, _SURROUNDED_SHARE, axis=0) < other.max(axis=0)).all())

    def anchors(self, inner: bool) -> list[int]:
        """The row of each cluster that is farthest from the other class, largest cluster first.

        Two points are linked when one is nearer to the other than to any point of the other class.
        """
        from scipy.sparse.csgraph import connected_components

        own = self._members(inner)
        clearance = self._distances(own, self._members(not inner)).min(axis=1)
        links = self._distances(own, own) < np.maximum.outer(clearance, clearance)
        count, labels = connected_components(links, directed=False)
        clusters = [np.flatnonzero(labels == label) for label in range(count)]
        clusters.sort(key=len, reverse=True)
        least = min(len(clusters[0]), max(3, _LEAST_CLUSTER_SHARE * len(clusters[0])))
        deepest = [each[clearance[each].argmax()] for each in clusters if len(each) >= least]
        return [int(own[index]) for index in deepest[:MAX_ANCHORS]]

    def _members(self, label: bool) -> Ids:
        return np.compress(self._classes[self._sample] == label, self._sample)

    def _distances(self, rows: Ids, columns: Ids) -> Floats:
        """Squared."""
        from scipy.spatial.distance import cdist

        distances: Floats = cdist(self._points[rows], self._points[columns], "sqeuclidean")
        return distances
