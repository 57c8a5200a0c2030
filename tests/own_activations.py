"""Activations of a user's own, good and bad."""

import torch


def swish(z):
    return z * torch.sigmoid(z)


def centred(z):
    return z - z.mean()


def summed(z):
    return z.sum()


def untraceable_tanh(z):
    return torch.tan(torch.atan(torch.tanh(z)))
