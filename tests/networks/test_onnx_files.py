"""ONNX files are proved as their tools write them."""

import tracemalloc
import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from own_models import Formula, diamond
from problems import FIXTURES

import tunnelmap as tm
from tunnelmap.graph.tracing import agreement, formulas, onnx_rules

DIAMOND = {"w": [[1, -1, 0, 0], [0, 0, 1, -1]], "v": [[1]] * 4, "b": [-1]}
LAYERS = [("MatMul", "fw", "z"), ("Relu", "z", "r"), ("MatMul", "rv", "s"), ("Add", "sb", "y")]


@pytest.fixture
def saved(tmp_path):
    """Saves a model from x to y. A step is an operator, its inputs' letters, an output and attributes."""

    def save(steps, weights=DIAMOND, shape=("N", 2), opset=13, **options):
        graph = helper.make_graph(
            [
                helper.make_node(op, list(inputs), [output], **dict(*more))
                for op, inputs, output, *more in steps
            ],
            "model",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None])],
            [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        onnx.save(model, tmp_path / "model.onnx", **options)
        return tmp_path / "model.onnx"

    return save


def proved(path, **options):
    result = tm.verdict(tm.Network.from_onnx(path), **options)
    return result.reason if result.method == "sampled" else result.outcome


@pytest.mark.parametrize("path", sorted((FIXTURES / "onnx").iterdir()), ids=lambda path: path.stem)
def test_files_that_keras_and_scikit_learn_wrote(path):
    """Each model was fitted to a disc of class 0 within class 1, and saved with its tool's defaults."""
    assert (proved(path), proved(path, box=0.3)) == ("closed", "tunnel")


@pytest.mark.parametrize("shape", [[2], [1, 2], [1, 1, 1, 2], [-1, 2], ["N", 2, 1, 1], [4, 1, 2]])
def test_an_input_of_another_shape(saved, shape):
    first = "Flatten" if len(shape) > 2 else "Identity"
    assert proved(saved([(first, "x", "f"), *LAYERS], shape=shape, opset=10)) == "closed"


@pytest.mark.slow
@pytest.mark.parametrize("opset", [9, 14])
def test_layers_as_convolutions_with_a_softmax_over_images(saved, opset):
    """The form that MATLAB gives to fully connected layers. The second probability is 0.27 at the origin."""
    weights = {"m": np.zeros((1, 1, 1, 2)), "w": np.transpose(DIAMOND["w"]).reshape(4, 1, 1, 2)}
    weights |= {"v": np.reshape([[0] * 4, [1] * 4], (2, 4, 1, 1)), "b": [0, -1]}
    steps = [("Sub", "xm", "f"), ("Conv", "fw", "z"), ("Relu", "z", "r"), ("Conv", "rvb", "s")]
    softmax = ("Softmax", "s", "y", {"axis": 1} if opset > 12 else {})
    path = saved([*steps, softmax], weights, [1, 1, 1, 2], opset)
    assert [proved(path, level=x) for x in (None, 0.25, 0.3)] == ["closed", "unfitted", "closed"]


def slit(p):
    return p.square().sum(1, keepdim=True) - 1 - 50 * (0.2 - p.tensor_split(2, 1)[1].abs()).relu()


def assembled(p):
    h = torch.nn.functional.pad(torch.stack([p[:, 0] ** 2, p[:, 1] ** 2], 1), (1, 0), value=-1.0)
    return h.clamp(max=9).sum(1, keepdim=True).squeeze(1)


@pytest.mark.parametrize(
    ("function", "opset", "outcome"),
    [(slit, 17, "tunnel"), *((assembled, opset, "closed") for opset in (9, 10, 11, 12, 13, 18, 20))],
)
def test_pytorchs_files_of_every_operator_set(tmp_path, function, opset, outcome):
    options = {"opset_version": opset, "input_names": ["x"], "dynamic_axes": {"x": {0: "points"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Formula(function), (torch.zeros(3, 2),), tmp_path / "m.onnx", dynamo=False, **options
        )
    assert proved(tmp_path / "m.onnx") == outcome


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([("Cast", "x", "h", {"to": 10}), ("Cast", "h", "f", {"to": 1})], "float16, which has fewer bits"),
        ([("Cast", "x", "h", {"to": 7}), ("Cast", "h", "f", {"to": 1})], "int64, which does not keep"),
        ([("Atan", "x", "h"), ("Mul", "hn", "g"), ("Add", "xg", "f")], "Atan"),
        (
            [("NonZero", "x", "h"), ("Size", "h", "i"), ("Cast", "i", "g", {"to": 1}), ("Min", "xg", "f")],
            "NonZero",
        ),
        (
            [
                ("Atan", "x", "h"),
                ("SplitToSequence", "h", "g", {"axis": 1}),
                ("ConcatFromSequence", "g", "f", {"axis": 1}),
            ],
            "Atan",
        ),
    ],
)
def test_what_is_not_understood_stops_the_proof(saved, steps, reason):
    assert reason in tm.Network.from_onnx(saved([*steps, *LAYERS], DIAMOND | {"n": 0})).reason


def test_any_operator_may_work_on_the_weights_alone(saved):
    steps = [("Atan", "u", "a"), ("Ceil", "a", "c"), ("Mul", "xc", "f"), *LAYERS]
    assert proved(saved(steps, DIAMOND | {"u": [1, 1]})) == "closed"


def test_each_guard_catches_a_wrong_rule(saved, monkeypatch):
    def wrong(x):
        return formulas.apply("relu", x) + formulas.apply("relu", 0.004 - formulas.apply("abs", x))

    monkeypatch.setitem(onnx_rules.RULES, "Relu", wrong)
    path = saved([("Identity", "x", "f"), *LAYERS])
    assert proved(path) == "the rule for the operator Relu does not give ONNX's values"
    monkeypatch.setattr(agreement, "_agrees", lambda _: True)
    assert "by more than rounding explains" in proved(path)


def test_weights_in_another_file_count_toward_the_limit(saved):
    steps, options = [("Identity", "x", "f"), *LAYERS], {"save_as_external_data": True, "size_threshold": 0}
    assert proved(saved(steps, **options, location="small")) == "closed"
    with pytest.raises(tm.InputError, match="under 64 MiB"):
        tm.Network.from_onnx(saved(steps, DIAMOND | {"u": np.zeros(2**24)}, **options, location="large"))


def test_sampling_a_wide_model_takes_bounded_memory(saved):
    weights = {"w": np.ones((2, 250_000)), "v": np.ones((250_000, 1)), "b": [-1]}
    net = tm.Network.from_onnx(saved([("Identity", "x", "f"), *LAYERS], weights))
    tracemalloc.start()
    logits, (_, peak) = net.logit(np.zeros((600, 2))), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert logits.tolist() == [-1] * 600
    assert peak < 2**28


def test_the_default_exporters_file_with_its_weights_beside_it(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(diamond(), (torch.zeros(1, 2),), tmp_path / "m.onnx", verbose=False)
    assert proved(tmp_path / "m.onnx") == "closed"


@pytest.mark.slow
def test_zero_weights_cost_no_bounds_and_hide_nothing(saved):
    steps = [*LAYERS[:2], ("MatMul", "rm", "q"), ("MatMul", "qv", "s"), LAYERS[3]]
    sparse = {
        "w": np.pad(DIAMOND["w"], [(0, 0), (0, 106)]),
        "m": np.eye(110),
        "v": np.ones((110, 1)),
        "b": [-1],
    }
    net = tm.Network.from_onnx(saved([("Identity", "x", "f"), *steps], sparse))
    assert net.graph.products < 300
    assert tm.verdict(net).outcome == "closed"
    module = net.to_torch()
    with torch.no_grad():
        module.weights += 0.01
    assert tm.Network.from_torch(module).logit([1, 1]) == pytest.approx(module(torch.ones(1, 2)).item(), 1e-4)
    # The root has no value on half of the domain, and no weight of 0 gives it one.
    rooted = [("Identity", "x", "f"), steps[0], ("Sqrt", "z", "r"), *steps[2:]]
    hidden = tm.Network.from_onnx(saved(rooted, sparse | {"m": np.diag(np.arange(110) > 3)}))
    assert np.isnan(hidden.logit([1, 1]))
