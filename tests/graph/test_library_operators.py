"""PyTorch's and ONNX's own operator tests go through the tracers. `make soak` runs all of them."""

import collections
import math
import random

import pytest
from operator_cases import (
    SPECIAL_VALUES,
    gradient_ending,
    onnx_cases,
    onnx_ending,
    torch_ending,
    torch_operations,
    torch_samples,
)

from tunnelmap.graph.tracing.torch_calls import tensors_in

FUNCTIONAL = """
    linear bilinear conv1d conv2d relu relu6 leaky_relu prelu elu selu celu gelu silu mish softplus softsign
    glu hardtanh hardsigmoid hardswish hardshrink softshrink tanhshrink threshold logsigmoid softmin normalize
    layer_norm group_norm rms_norm cosine_similarity pairwise_distance pad.constant pad.reflect pad.replicate
    pad.circular
"""
PLAIN = """
    add sub rsub mul div.no_rounding_mode neg reciprocal pow __rpow__ square sqrt rsqrt exp exp2 expm1 log
    log2 log10 log1p logit sin cos sinh cosh erf erfc abs sign tanh sigmoid hypot lerp addcmul addcdiv
    logaddexp matmul mm bmm mv dot vdot addmm addmv addr addbmm baddbmm outer inner kron tensordot einsum
    cdist dist maximum minimum clamp clamp_min clamp_max gt ge lt le where masked_fill softmax log_softmax sum
    mean prod var std var_mean std_mean amax amin max.reduction_with_dim max.reduction_no_dim
    min.reduction_with_dim min.reduction_no_dim norm linalg.vector_norm logsumexp cumsum __getitem__
    index_select index_fill index_copy gather take cat stack split chunk unbind repeat tile expand reshape
    view permute transpose flip roll tril triu diag diagonal unfold narrow fill zero_
"""
# The operations that docs/own-model.md lists.
LISTED_BY_TORCH = [*(f"nn.functional.{name}" for name in FUNCTIONAL.split()), *PLAIN.split()]
LISTED_BY_ONNX = """
    Add Sub Mul Div Neg Reciprocal Sum Mean Sqrt Exp Log Sin Cos Sinh Cosh Erf Abs Sign MatMul Gemm Einsum
    Conv Max Min Clip Greater GreaterOrEqual Less LessOrEqual Where Tanh Sigmoid Relu LeakyRelu PRelu Elu Selu
    Celu Gelu Swish Softplus Softsign HardSigmoid HardSwish Shrink ThresholdedRelu Softmax LogSoftmax CumSum
    ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum
    ReduceLogSumExp LayerNormalization GroupNormalization InstanceNormalization RMSNormalization Identity
    Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Slice Gather GatherElements GatherND Expand Tile
    Pad
""".split()  # noqa: SIM905


def some(items, count):
    return items if count is None else random.Random(0).sample(items, min(count, len(items)))


def torch_endings(names, count):
    """Those of a listed operation with and without the test of its rule, which would hide a wrong one."""
    endings = collections.defaultdict(collections.Counter)
    for name in names:
        for sample in some(torch_samples(name), count):
            endings[name][torch_ending(name, sample, tests_rules=False)] += 1
            if name in LISTED_BY_TORCH:
                endings[name][torch_ending(name, sample)] += 1
    return endings


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, pytest.param(None, marks=pytest.mark.soak)])
def test_every_listed_operation_of_pytorch_is_traced_rightly(count):
    endings = torch_endings(LISTED_BY_TORCH, count)
    assert endings.keys() == set(LISTED_BY_TORCH)
    assert {name: each for name, each in endings.items() if each.keys() != {"right"}} == {}


# docs/own-model.md names the ties. A trained exponent of a negative base makes PyTorch's weights NaN too.
UNEVEN = ("amax", "amin", "max.reduction_no_dim", "min.reduction_no_dim")
LOSSES = "mse_loss l1_loss smooth_l1_loss huber_loss soft_margin_loss binary_cross_entropy_with_logits"


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, pytest.param(None, marks=pytest.mark.soak)])
def test_gradients_are_pytorchs_at_zeros_kinks_and_ties(count):
    endings = collections.defaultdict(set)
    for name in {*LISTED_BY_TORCH, *(f"nn.functional.{x}" for x in LOSSES.split())} - {*UNEVEN}:
        samples = [x for x in torch_samples(name) if is_compared(name, x)]
        for sample in some(samples, count):
            for kind in ("zeros", "ones") if "pow" in name else SPECIAL_VALUES:
                endings[gradient_ending(name, sample, SPECIAL_VALUES[kind])].add(name)
    assert endings["wrong"] | endings["undefined"] == set()
    assert {"std", "std_mean", "pow", "norm", "nn.functional.relu"} < endings["right"]
    assert len(endings["right"]) > 0.8 * len(LISTED_BY_TORCH)


def is_compared(name, sample):
    """Not a large sample, nor a norm that is a maximum or has a pole at 0."""
    orders = [
        x for x in (*sample.args[:2], *map(sample.kwargs.get, ("p", "ord"))) if isinstance(x, int | float)
    ]
    is_odd = ("norm" in name or "dist" in name) and any(not 0 <= x < math.inf for x in orders)
    return not is_odd and sum(x.numel() for x in tensors_in([sample.input, sample.args])) < 300


@pytest.mark.slow
@pytest.mark.parametrize("count", [60, pytest.param(None, marks=pytest.mark.soak)])
def test_no_other_operation_of_pytorch_is_traced_wrongly(count):
    # These need a GPU, minutes, or the very memory that their samples come in.
    others = [x for x in torch_operations() if not x.startswith(("jiterator", "bmm.triton", "as_strided."))]
    endings = torch_endings(some(sorted({*others} - {*LISTED_BY_TORCH}), count), count and 2)
    total = sum(endings.values(), collections.Counter())
    print(f"{total.total()} cases, of which {total['right']} are traced")
    assert [name for name, each in endings.items() if "wrong" in each] == []
    assert total["right"] > total.total() / 8


@pytest.mark.parametrize("count", [120, pytest.param(None, marks=pytest.mark.soak)])
def test_onnxs_cases_are_traced_rightly_or_not_at_all(count):
    cases = some(list(onnx_cases().values()), count)
    endings = {case.name: onnx_ending(case) for case in cases}
    listed = [
        x.name for x in cases if [node.op_type in LISTED_BY_ONNX for node in x.model.graph.node] == [True]
    ]
    traced = [*endings.values()].count("right")
    print(f"{len(cases)} cases, of which {len(listed)} are listed and {traced} traced")
    assert [name for name, ending in endings.items() if ending == "wrong"] == []
    assert {name: endings[name] for name in listed if endings[name] != "right"} == {}
    assert len(listed) > len(cases) / 8


@pytest.mark.slow
def test_zero_over_zero_is_not_simplified_to_zero():
    """The mean of an empty selection, which only the whole of PyTorch's cases has."""
    (endings,) = torch_endings(["masked.mean"], None).values()
    assert "wrong" not in endings
    assert endings["right"] > 10
