"""Finds which class the other surrounds, and points deep within it."""

import numpy as np

from tunnelmap.arrays import Flags, Floats, Ids

_SAMPLE = 2000
_VOTERS = 5
_DIRECTIONS = 512
_SURROUNDED_SHARE = 0.95
_LEAST_CLUSTER_SHARE = 0.05
# These factors on the distance from the other class are squared, as the distances are. An anchor has at least
# a third of the greatest in its cluster, and 0.8 of that nearby. A blob lies within twice its anchor's.
_LEAST_DEPTH, _MIDDLE, _REACH = 1 / 9, 0.64, 4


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

    def anchors(self, inner: bool) -> tuple[list[int], list[int]]:
        """The row of each cluster that is farthest from the other class, and further rows along the clusters.

        Two points are linked when one is nearer to the other than to any point of the other class. The
        largest cluster comes first.
        """
        from scipy.sparse.csgraph import connected_components

        own = self._members(inner)
        clearance, distances = (
            self._distances(own, self._members(not inner)).min(axis=1),
            self._distances(own, own),
        )
        count, labels = connected_components(
            distances < np.maximum.outer(clearance, clearance), directed=False
        )
        clusters = sorted((np.flatnonzero(labels == label) for label in range(count)), key=len, reverse=True)
        least = min(len(clusters[0]), max(3, _LEAST_CLUSTER_SHARE * len(clusters[0])))
        deepest = [each[clearance[each].argmax()] for each in clusters if len(each) >= least]
        # A point at the rim of its class is often misclassified by a good network, so it makes no anchor.
        is_deep = (distances < clearance[:, None]).sum(axis=1) > _VOTERS
        depths = np.array([clearance[labels == label].max() for label in range(count)])
        is_open = is_deep & (clearance >= _LEAST_DEPTH * depths[labels])
        is_open &= np.isin(labels, labels[deepest]) | (clearance >= _LEAST_DEPTH * clearance.max())
        chosen = list(deepest)
        is_blob = np.ones(count, bool)
        is_blob[labels[is_open & (distances[chosen] > _REACH * clearance[chosen, None]).all(axis=0)]] = False
        # The others get anchors along their middle, each as near to the next as to the other class.
        nearby = np.where(distances < clearance[:, None], clearance, 0).max(axis=1)
        is_open &= ~is_blob[labels] & (clearance >= _MIDDLE * nearby)
        while (is_open := is_open & (distances[chosen] > clearance[chosen, None]).all(axis=0)).any():
            chosen.append(np.where(is_open, clearance, -1).argmax())
        return own[deepest].tolist(), own[chosen[len(deepest) :]].tolist()

    def _members(self, label: bool) -> Ids:
        return np.compress(self._classes[self._sample] == label, self._sample)

    def _distances(self, rows: Ids, columns: Ids) -> Floats:
        """Squared."""
        from scipy.spatial.distance import cdist

        distances: Floats = cdist(self._points[rows], self._points[columns], "sqeuclidean")
        return distances
