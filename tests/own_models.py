"""Blocks and models of a user's own, good and bad."""

import random
from fractions import Fraction

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm


def in_place(h):
    out = torch.zeros(len(h), 4, dtype=h.dtype)
    out[:, 1:] = h[:, :3]
    out[:, 0] += h[:, 3]
    view = out[:, ::2]
    view.mul_(2).add_(1)
    return out.relu_() + h.clone().sub_(1)


def across(*columns):
    return torch.stack(columns, dim=1)


# Each maps four features to four. A class is a layer.
OPERATIONS = {
    "arithmetic": lambda h: (2 - h) * h.flip(1) / 3 - torch.addcmul(h, h, -h, value=0.3) + 1 / (2 + h * h),
    "indexing": lambda h: torch.cat([h[:, [3, 0]], h[:, None, 1:3].squeeze(1).tanh()], dim=1),
    "reshaping": lambda h: (
        h.view(-1, 2, 2).transpose(1, 2).reshape(-1, 4).tanh().T.T + h.repeat(1, 2)[:, 3:7]
    ),
    "splitting": lambda h: torch.cat([functional.glu(h), h.chunk(2, dim=1)[0]], dim=1),
    "products": lambda h: (h[:, :, None] @ h[:, None, :]).sum(2) + torch.einsum("ni,nj->ni", h, h.tanh()),
    "in_place": in_place,
    "powers": lambda h: h**2 - h**3 / 4 + (1 + h.square()) ** -1.5 + (2 + h.sin()) ** 0.3 + 2**h,
    "roots": lambda h: (h * h + 0.1).sqrt() + (h.abs() + 1).rsqrt(),
    "exp_and_log": lambda h: (-h * h).exp() + (h.exp() + 1).log() + torch.log1p(h * h),
    "waves": lambda h: (3 * h).sin() * h.cos(),
    "special": lambda h: (
        h.erf() + h.sinh() - h.cosh() + h.expm1() + torch.logaddexp(h, -h) + torch.lerp(h, h * h, 0.3)
    ),
    "extremes": lambda h: (
        torch.maximum(h, h.flip(1)) + torch.min(h, h * h) + h.clamp(-0.5, 0.7) + h.clamp(min=0)
    ),
    "choices": lambda h: (
        torch.where((h > 0) & ~(h >= 1), h * h, -h) + h.masked_fill(h < -0.5, 0.2) + h.sign()
    ),
    "sums": lambda h: across(h.sum(1), h.tanh().mean(-1), h.prod(1), h.logsumexp(1)),
    "spreads": lambda h: across(h.var(1), h.std(1, correction=0), h.norm(dim=1), h.norm(p=1, dim=1)),
    "peaks": lambda h: across(h.amax(1), h.amin(1), h[:, :2].max(1).values, h[:, 1:].min(dim=1)[0]),
    "cumsum": lambda h: functional.pad(h.tanh().cumsum(1), (1, 0), value=0.5)[:, :4],
    "normalize": lambda h: functional.normalize(h) + h.softmax(1) + h.log_softmax(1),
    "relu_family": lambda h: (
        h.relu() + functional.leaky_relu(h) + functional.leaky_relu(-h, 0.3) + functional.relu6(9 * h)
    ),
    "elu_family": lambda h: functional.elu(h) + functional.elu(-h, 0.5) + functional.selu(h),
    "gelu": lambda h: functional.gelu(h) + functional.gelu(-2 * h, approximate="tanh"),
    "gates": lambda h: functional.silu(h) + functional.mish(h) + h.sigmoid() + functional.hardswish(3 * h),
    "softplus": lambda h: functional.softplus(h) + functional.softplus(h, 30) + functional.logsigmoid(h),
    "masked": lambda h: h.masked_fill(torch.tensor([True, False, False, False]), -1e4).softmax(1),
    "log_sigmoid": lambda h: (30 * h).sigmoid().log() / 30,
    "padded_norm": lambda: nn.Sequential(nn.Linear(4, 3), nn.ZeroPad1d((0, 1)), nn.BatchNorm1d(4), nn.Tanh()),
    "powers_at_zero": lambda h: h.relu() ** 1.7 + (h * h) ** 1.5 + h.relu() ** (2 + h.flip(1).tanh()),
    "distances": lambda h: torch.cdist(h[:, None, :2], h.view(-1, 2, 2) + 1).repeat(1, 1, 2)[:, 0] + h,
    "counting": lambda h: h * (2 * (h > 0)) + (h < 0.5).sum(1, keepdim=True),
    "group_norm": lambda: nn.GroupNorm(1, 4),
    "recurrent": lambda: nn.GRUCell(4, 4),
    "prelu": lambda: nn.PReLU(4),
    "batch_norm": lambda: nn.Sequential(
        nn.BatchNorm1d(4), nn.Tanh(), nn.BatchNorm1d(4, affine=False, momentum=0.3)
    ),
    "layer_norm": lambda: nn.LayerNorm(4),
    "weight_norm": lambda: nn.Sequential(weight_norm(nn.Linear(4, 4)), nn.Tanh()),
    "dropout": lambda: nn.Sequential(nn.Dropout(0.3), nn.Tanh()),
}


class Around(nn.Module):
    def __init__(self, name):
        super().__init__()
        operation = OPERATIONS[name]
        self.first, self.last = nn.Linear(2, 4), nn.Linear(4, 1)
        self.middle = operation if operation.__code__.co_argcount else operation()

    def forward(self, x):
        return self.last(self.middle(self.first(x)))


class Gate(nn.Module):
    def __init__(self, width, eps, delta, hidden=2, squash="tanh"):
        super().__init__()
        self.eps, self.delta, self.squash = eps, delta, getattr(torch, squash)
        self.value = nn.Sequential(nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, width))
        self.gate = nn.Linear(width, width)

    def forward(self, h):
        return self.eps * h + self.delta * self.gate(h).sigmoid() * self.squash(self.value(h))


class Renamed(Gate):
    pass


class Edited(Gate):
    def forward(self, h):
        return super().forward(h) * 0.9


class Mixed(nn.Module):
    """Has all that a constructor can name, and most of a graph's functions."""

    def __init__(self, width, eps, delta, depth, index, batch_norm, activation):
        super().__init__()
        self.scale = eps, delta / depth, index
        self.layers = nn.Sequential(
            nn.Linear(width, width), nn.BatchNorm1d(width) if batch_norm else nn.Identity()
        )
        self.activation, self.drop = activation, nn.Dropout(0.25)

    def forward(self, h):
        eps, step, index = self.scale
        z = self.layers(h)
        rest = (
            functional.gelu(z)
            + functional.elu(z)
            + (z + index).sin()
            + (1 + z * z).log()
            + functional.softplus(z)
        )
        return eps * h + step * self.drop(self.activation(z) + rest.clamp(max=3) / 8)


class Step(nn.Module):
    """Names no setting but the width."""

    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, h):
        return h + self.step(self.linear(h))

    def step(self, z):
        return z.tanh()


class Unknown(Step):
    def step(self, z):
        return z.atan()


class Branching(Step):
    def step(self, z):
        return z.tanh() if z.isfinite().all() else z


class StraightThrough(Step):
    def step(self, z):
        return z + (z.tanh() - z).detach()


class _Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, z):
        return z.view_as(z)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


class Reversing(Step):
    def step(self, z):
        return _Reversed.apply(z).tanh()


class WarmingUp(Step):
    def __init__(self, width):
        super().__init__(width)
        self.calls = 0

    def step(self, z):
        self.calls += self.training
        return z.tanh() * (min(1, self.calls / 4) if self.training else 1)


class Skipping(Step):
    def step(self, z):
        return z.tanh() * (not self.training or random.random() < 0.999)


class Widening(Step):
    def forward(self, h):
        return torch.cat([h, h], dim=1)


class Shuffling(Step):
    def __init__(self, width):
        super().__init__(width)
        self.factor = random.random()

    def step(self, z):
        return z.tanh() * self.factor


class Net(nn.Module):
    """A whole model as in the paper's own code, which ends in a sigmoid."""

    def __init__(self, depth=2, eps=1.0, delta=1.0, hidden=2, scores=1, dim=2):
        super().__init__()
        self.eps, self.delta = eps, delta
        self.register_buffer("features", torch.randn(dim, hidden))
        self.blocks = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(depth))
        self.last = nn.Linear(hidden, scores)

    def forward(self, x):
        h = torch.tanh(x @ self.features)
        for block in self.blocks:
            h = self.eps * h + self.delta * self.squash(block(h))
        scores = self.last(h)
        return (scores.sigmoid() if scores.shape[1] == 1 else scores.softmax(1)), h

    def squash(self, z):
        return z.tanh()


class UnknownNet(Net):
    def squash(self, z):
        return z.atan()


class Rescaled(Net):
    def forward(self, x):
        return super().forward(x)[0] * 0.98 + 0.01


def huge():
    return nn.Sequential(nn.Linear(2, 900), nn.Tanh(), nn.Linear(900, 900), nn.Tanh(), nn.Linear(900, 1))


class Dropping(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.drop, self.weights = nn.Dropout(rate), nn.Parameter(torch.zeros(8))

    def forward(self, x):
        return self.drop(x.new_ones(len(x), 8)) @ self.weights + x[:, 0] * 1e-3 - 1e-3


class Adapted(nn.Linear):
    """Merges its adapter into its weight in evaluation mode, as LoRA layers do."""

    def __init__(self, width=2):
        super().__init__(width, width)
        self.adapter = nn.Parameter(torch.zeros(width, width))

    def train(self, mode=True):
        self.weight.data += (self.training - mode) * self.adapter.data
        return super().train(mode)

    def forward(self, h):
        return functional.linear(h, self.weight + self.adapter * self.training, self.bias)


class Guarded(Step):
    def step(self, z):
        return torch.where(z > 0, (1 + 9 * z).log(), z) + z.relu() ** 1.5 + functional.normalize(z.relu())


class FromZero(Step):
    def __init__(self, width):
        super().__init__(width)
        for each in self.linear.parameters():
            nn.init.zeros_(each)

    def step(self, z):
        return functional.selu(z) + z.norm(dim=1, keepdim=True) + z.abs() ** 1.5


class Copying(Step):
    def step(self, z):
        return z * torch.tensor([self.linear.bias[0].cos(), 1.0])


class Noted(nn.Linear):
    def __init__(self, width, note=""):
        super().__init__(width, width)


class Scaled(nn.Module):
    def __init__(self, factor=1):
        super().__init__()
        self.factor, self.first, self.last = factor, nn.Linear(2, 2), nn.Linear(2, 1)

    def forward(self, points):
        return self.last(self.factor * self.first(points).tanh())


class Formula(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, points):
        return self.function(points)


def diamond():
    """|x| + |y| − 1, which is closed."""
    model = nn.Sequential(nn.Linear(2, 4, bias=False), nn.ReLU(), nn.Linear(4, 1))
    model[0].weight.data = torch.tensor([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
    nn.init.ones_(model[2].weight)
    nn.init.constant_(model[2].bias, -1)
    return model.eval()


class _Scaling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, z):
        return z.view_as(z)

    @staticmethod
    def backward(ctx, gradient):
        return Editable.steepness * gradient


class Editable(nn.Module):
    """Tests edit it by setting these attributes of the class."""

    frozen, steepness, noise, detached, factor = False, 2.0, 0.0, False, 1.0

    def __init__(self, form="plain"):
        super().__init__()
        self.form, self.hidden, self.head = form, nn.Linear(2, 4), nn.Linear(4, 1)
        self.head.requires_grad_(not (self.frozen or form == "frozen"))

    def forward(self, x):
        z = self.hidden(x)
        if self.noise and self.training:
            z = z + self.noise * torch.randn_like(z)
        forms = {
            "steered": _Scaling.apply,
            "unknown": torch.atan,
            "power": lambda z: (z * z) ** 1.5,
            "grouped": lambda z: functional.group_norm(z, 2),
        }
        z = self.factor * forms.get(self.form, torch.tanh)(z)
        return self.head(z * (z.detach() if self.detached else z).cos())


class Idle(Step):
    """Its threshold and its spare layer get no gradient."""

    def __init__(self, width):
        super().__init__(width)
        self.threshold, self.spare = nn.Parameter(torch.tensor(0.5)), nn.Linear(width, width)

    def step(self, z):
        return z.tanh() * (z > self.threshold - 9)


class Alternating(Step):
    """Its second layer gets a gradient in every third step."""

    def __init__(self, width):
        super().__init__(width)
        self.calls, self.second = 0, nn.Linear(width, width)

    def step(self, z):
        self.calls += self.training
        return (z if self.training and self.calls % 3 != 2 else self.second(z)).tanh()


class Raising(Step):
    def __init__(self, width):
        super().__init__(width)
        self.exponent = nn.Parameter(torch.tensor(2.0))

    def step(self, z):
        return z.relu() ** self.exponent


def _straight_through(z):
    return z + (z.tanh() - z).detach()


class Scripted(Step):
    def __init__(self, width):
        super().__init__(width)
        self.step = torch.jit.script(_straight_through)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down, self.head = nn.Linear(2, 3), nn.Linear(3, 2), nn.Linear(2, 1)
        self.down.weight.data = self.up.weight.data.t()

    def forward(self, x):
        return self.head(self.down(self.up(x).tanh()).tanh())


class Parametrised(nn.Sequential):
    def __init__(self, kind):
        first = getattr(nn.utils.parametrizations, kind)(nn.Linear(2, 3))
        super().__init__(first, nn.Tanh(), nn.Linear(3, 1))


class Voting(nn.Module):
    def __init__(self):
        super().__init__()
        self.members = nn.Linear(2, 2)
        self.register_buffer("shares", torch.tensor([0.25, 0.75]))

    def forward(self, x):
        return self.members(x).sigmoid() @ self.shares


class TwoFaced(Editable):
    """Once it is trained, it is another function on large batches than on those that are traced."""

    def __init__(self):
        super().__init__()
        self.late = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return super().forward(x) + self.late * (1 + 9 * (len(x) > 200))


class Schedule:
    """A helper that is no module, with the settings that tests edit."""

    warm_up, rate, layer, ramp, gain = 10, 0.0, nn.Tanh, np.ones(50), 1.0
    # An object of a library, whose numbers show only when it is used.
    share = Fraction(1, 2)


def _late_gain():
    return Schedule.gain


class Late(Step):
    """All that `Schedule` sets acts only after the warm-up."""

    def __init__(self, width):
        super().__init__(width)
        self.steps, self.drop, self.later = 0, nn.Dropout(Schedule.rate), Schedule.layer()

    def step(self, z):
        self.steps += self.training
        return self.warm(z) if self.steps > Schedule.warm_up else z.tanh()

    def warm(self, z):
        return (
            self.later(self.drop(z))
            * float(Schedule.ramp[self.steps % 50])
            * _late_gain()
            * float(Schedule.share)
        )


class Flipping(nn.Linear):
    """An edit changes the start of some seeds, but not that of seed 0."""

    flipped_below, nudge = -9.0, 0.0

    def __init__(self):
        super().__init__(2, 1)
        if self.bias < self.flipped_below:
            self.weight.data *= -1
        self.weight.data += self.nudge


class Defaulting(nn.Linear):
    def __init__(self, width, activation=nn.ReLU(), batch_norm=None, eps=1e-5, delta=0.5):  # noqa: B008
        super().__init__(width, width)
        self.activation, self.eps, self.delta = activation, eps, delta

    def forward(self, h):
        return self.eps * h + self.delta * self.activation(super().forward(h))


_GENERATOR, _STEPS = np.random.default_rng(1), [0]


class Hidden(Step):
    """Each `way` changes training, where a single traced step does not show it."""

    def __init__(self, width, way):
        super().__init__(width)
        self.way, self.generator = way, np.random.default_rng(1)
        if way == "accumulated":
            next(self.parameters()).register_post_accumulate_grad_hook(_zero_gradient)

    def step(self, z):
        if self.way == "node" and z.grad_fn:
            z.grad_fn.register_prehook(lambda gradients: (-gradients[0],))
        if self.way == "counter" and self.training:
            _STEPS[0] += 1
        generator = {"attribute": self.generator, "global": _GENERATOR}.get(self.way)
        is_skipped = self.training and generator and generator.random() < 1e-3
        return z if is_skipped else z.tanh()


def _zero_gradient(parameter):
    parameter.grad.zero_()


class Ghost(Step):
    """Its batch norm takes the points in chunks, and its gain depends on the size of the batch."""

    def __init__(self, width, chunk=10**6, favoured=0):
        super().__init__(width)
        self.chunk, self.favoured, self.norm = chunk, favoured, nn.BatchNorm1d(width)

    def step(self, z):
        gain = 2 if self.training and len(z) == self.favoured else 1
        return gain * torch.cat([self.norm(each) for each in z.view(len(z), -1).split(self.chunk)]).tanh()


class Stochastic(Step):
    """It is skipped in half of the steps, or shaken by a generator that has no seed."""

    def __init__(self, width, unseeded=False):
        super().__init__(width)
        self.generator = np.random.default_rng() if unseeded else None

    def step(self, z):
        if self.training and self.generator:
            return z.tanh() * self.generator.random()
        return z.detach() if self.training and torch.rand(()) < 0.5 else z.tanh()


class Moody(Step):
    """Each `way` changes training as its mode is set, or as it runs."""

    def __init__(self, width, way):
        super().__init__(width)
        self.way, self.epochs, self.second = way, 0, nn.Linear(width, width)
        self.second.requires_grad_(way != "thawing")

    def train(self, mode=True):
        self.epochs += mode and self.way == "counting"
        if self.way == "clamping":
            self.second.weight.data.clamp_(-5, 5)
        if self.way == "shrinking" and mode:
            self.second.weight.data.mul_(0.9)
        if self.way in ("freezing", "thawing"):
            self.second.requires_grad_(self.way == "thawing")
        return super().train(mode)

    def step(self, z):
        if self.way == "freezing_late":
            self.second.requires_grad_(False)
        return self.second(z).tanh() * (1 if self.epochs < 9 else 2)


class Writing(Step):
    """Each `way` writes to the module in its forward pass."""

    def __init__(self, width, way):
        super().__init__(width)
        self.way, self.steps, self.second = way, 0, nn.Linear(width, width)
        self.register_buffer("mean", torch.zeros(width))

    def step(self, z):
        if self.training and self.way == "assigning":
            self.mean = 0.5 * self.mean + 0.5 * z.mean(dim=0).detach()
        if self.training and self.way == "clipping":
            self.second.weight.data.clamp_(-0.1, 0.1)
        if self.way in ("annealing", "switching"):
            self.steps += self.training
        gain = 1 + self.steps if self.way == "annealing" else 1 + (self.steps > 3)
        return gain * self.second(z - self.mean).tanh()
