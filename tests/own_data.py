"""Functions that draw data, and measures, as users write them."""

import os

import numpy as np


def rings(rng, count=300, radius=1.0, labels=("in", "out")):
    """Sorted by class, and far from the origin."""
    angles, is_outer = rng.uniform(0, 2 * np.pi, count), np.arange(count) >= count // 2
    radii = np.where(is_outer, rng.uniform(2, 3, count) * radius, rng.uniform(0, 1, count))
    points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
    return points + np.array([10, -5]), np.array(labels)[is_outer.astype(int)]


def unseeded(rng):
    return rings(np.random.default_rng())


def wandering(rng):
    points = rng.uniform(-1, 1, (2000, 2))
    return points, np.linalg.norm(points - rng.uniform(-0.6, 0.6, 2), axis=1) > 0.3


def uneven(rng):
    return rings(rng, count=rng.integers(200, 300))


def points_alone(rng):
    return rings(rng)[0]


def three_classes(rng):
    return rings(rng)[0], np.arange(300) % 3


def output_bias(net):
    return net.b_out


def norms(net):
    return {"largest": np.abs(net.w).max(), "depth": len(net.w), "a/b $x": len(net.data.points)}


def fussy(net):
    if net.b_out > 0:
        raise ValueError("the bias is positive")
    return 1


def wordy(net):
    return "large"


def deadly(net):
    os._exit(1)


FACTOR, CALLS = 1, []


def reach(net):
    CALLS.append(net)
    return FACTOR * net.box
