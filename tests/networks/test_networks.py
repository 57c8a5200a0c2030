import dataclasses
import json
import pickle

import numpy as np
import pytest
import torch
from commands import command_here
from own_models import diamond
from problems import CASES, exact, random_network, well

import tunnelmap as tm
from tunnelmap.models.folding import fold
from tunnelmap.models.settings import ModelSettings
from tunnelmap.models.weights import initial_weights
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.tasks.task import Task
from tunnelmap.training.order import batch_orders, order_key


def start(seed=0, **model):
    settings = ModelSettings(**model)
    return settings.layout(2).split(initial_weights(settings, 2, seed))


def test_a_seeds_draws_are_pinned():
    """Stored studies are extended on the promise that these never change."""
    weights = initial_weights(ModelSettings(depth=1), 2, 7)[[0, 5, 6, 9, 12, 14]]
    sample = Task(DataSettings()).draw(7)
    assert weights.tolist() == pytest.approx(
        [0.382037, 0.002444, 0.123828, 0.471559, 0.696962, -0.24628], abs=1e-6
    )
    assert [*sample.train[0], *sample.test[-1]] == pytest.approx(
        [-0.46833, -0.472083, 0, 0.603058, 1.589414, 1], abs=1e-6
    )
    assert batch_orders(np.array([order_key(7)]), 3, 1400)[0, :5].tolist() == [1039, 998, 131, 1116, 436]


def test_initial_weights_have_their_distributions():
    parts = [start(seed, width=8) for seed in range(50)]
    assert np.std([part.w for part in parts]) == pytest.approx(8**-0.5, rel=0.02)
    assert abs(np.array([part.w for part in parts])).max() > 3 * 8**-0.5
    assert abs(np.array([part.w_in for part in parts])).max() == pytest.approx(2**-0.5, rel=0.02)
    assert abs(np.array([part.w_out for part in parts])).max() == pytest.approx(8**-0.5, rel=0.02)
    assert not parts[0].b.any()


def test_a_seed_is_the_same_draw_in_every_cell():
    base, other = start(depth=3), start(depth=9, eps=0.1, batch_norm=False, init_scale=0.5)
    assert np.array_equal(base.w / 2, other.w[:3])
    assert np.array_equal(base.w_out, other.w_out)


def test_init_scope_all_scales_every_parameter_but_no_statistic():
    base, scaled = start(), start(init_scale=0.25, init_scope="all")
    for name in base._fields:
        assert np.array_equal(
            getattr(scaled, name), getattr(base, name) * (1 if name == "variance" else 0.25)
        )


def test_an_overflowed_variance_has_diverged():
    weights = initial_weights(ModelSettings(), 2, 0)
    weights[-1] = np.inf
    assert tm.verdict(fold(weights, ModelSettings(), Task(DataSettings()).frame())).outcome == "diverged"


def test_numpy_and_torch_compute_the_formula():
    net, points = random_network(0, width=3, eps=0.7, delta=1.2), torch.tensor([[0.5, -1.0], [2.0, 0.25]])
    expected = [float(exact(net, point)[0]) for point in points.tolist()]
    state = torch.get_rng_state()
    assert net.to_torch()(points).tolist() == pytest.approx(expected, abs=1e-13)
    assert torch.equal(state, torch.get_rng_state())
    assert net.logit(points).tolist() == pytest.approx(expected, abs=1e-13)


def test_a_network_made_by_hand_is_checked_too():
    net = random_network(0)
    edited = dataclasses.replace(net, b_out=-99, w=np.asfortranarray(net.w, np.float32))
    assert tm.verdict(edited).outcome == "tunnel"
    with pytest.raises(tm.InputError, match="b must be numbers of shape 3 × 2"):
        dataclasses.replace(net, b=net.b[:1])


def test_canonical_weights_are_xavier_normal():
    parts = [start(seed, block="canonical", inner_width=6, init_scale=3) for seed in range(50)]
    assert np.std([[part.w, part.w_tilde.mT] for part in parts], axis=(0, 2, 3, 4)) == pytest.approx(
        [1.5, 1.5], rel=0.03
    )
    assert abs(np.corrcoef(np.ravel([p.w for p in parts]), np.ravel([p.w_tilde for p in parts]))[0, 1]) < 0.05


def test_weights_given_by_hand_replace_only_their_own_parts():
    base, given = start(depth=1, init_scale=2), start(depth=1, init_scale=2, init_weights='{"b":[5,-5]}')
    assert given.b.tolist() == [[5, -5]]
    assert all(np.array_equal(x, getattr(given, name)) for name, x in base._asdict().items() if name != "b")


def test_keys_of_format_2_are_notes_in_format_1():
    notes = {"goal": "fame", "scale": "large", "data": "circle", "w_tilde": 1}
    assert tm.Network.from_dict(CASES[0] | notes).to_dict() == tm.Network.from_dict(CASES[0]).to_dict()


@pytest.mark.parametrize(
    ("options", "version"),
    [
        ({"depth": 0}, 1),
        ({"inner": 3, "activation": "abs"}, 1),
        ({"input_layer": False}, 2),
        ({"goal": "saddle"}, 2),
        ({"centre": [1, 2], "scale": [3, 4]}, 2),
    ],
)
def test_the_exchange_format_round_trips_exactly(options, version):
    net = random_network(0, **options)
    assert net.to_dict()["format"] == version
    again = tm.Network.from_dict(json.loads(json.dumps(net.to_dict())))
    assert all(np.array_equal(value, getattr(again, name)) for name, value in dataclasses.asdict(net).items())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "format is 3"),
        ({"format": True}, "format is True"),
        ({"block": "inner"}, "block is 'inner'"),
        ({"block": "canonical"}, "the key w_tilde is missing"),
        ({"activation": "mish"}, "activation is 'mish'"),
        ({"activation": "torch.sin"}, "would run that code"),
        ({"goal": "saddle"}, 'need "format": 2'),
        ({"w_tilde": [], "b_tilde": []}, 'need "block": "canonical"'),
        ({"format": 2, "goal": "ridge"}, "goal must be"),
        ({"format": 2, "goal": "minimum"}, "needs input dimension 1"),
        ({"format": 2, "scale": [1, 0]}, "scale must lie within"),
        ({"input_layer": False}, "input_layer is False"),
        ({"box": 0}, "box must be at least"),
        ({"box": [1, 2]}, "box must be a number"),
        ({"anchors": []}, "anchors must be 1 to"),
        ({"anchors": [0, 0]}, "anchors must be numbers of shape count × 2"),
        ({"w": [[[1, 2], [3]]]}, "w must be numbers of shape depth × 2 × 2"),
        ({"b_in": [1, 2, 3]}, "b_in must be numbers of shape 2"),
        ({"b_in": [1, None]}, "b_in must be"),
        ({"b_in": [1, "2"]}, "b_in must be"),
        ({"eps": True}, "eps must be a number"),
        ({"w_in": []}, "w_in must be"),
        ({"w_in": [[1] * 9] * 2}, "input dimension must be at most 8"),
    ],
)
def test_a_network_that_could_be_misread_is_refused(change, message):
    with pytest.raises(tm.InputError, match=message):
        tm.Network.from_dict(CASES[0] | change)


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("anchor", "anchors"),
        ("Activation", "activation"),
        ("center", "centre with"),
        ("centre", "centre with"),
    ],
)
def test_a_near_miss_of_a_key_is_ignored_with_a_warning(key, meant, tmp_path):
    record = {name: x for name, x in well(2, 0.5).to_dict().items() if name not in ("anchors", "activation")}
    (path := tmp_path / "networks.jsonl").write_text(
        f"{json.dumps(record)}\n" + f"{json.dumps(record | {key: [9, 9]})}\n" * 2
    )
    out, err = command_here("verdict", path)
    assert [json.loads(line)["outcome"] for line in out.splitlines()] == ["closed"] * 3
    assert (
        err.count("\n"),
        f"line 2: the key '{key}' is ignored as a note; did you mean {meant}" in err,
    ) == (1, True)


@pytest.mark.filterwarnings("error")
def test_ordinary_notes_give_no_warning():
    notes = dict.fromkeys(
        ["name", "expected", "seed", "alpha", "depth", "width", "note", "accuracy", "epochs"], 1
    )
    assert tm.Network.from_dict(well(2, 0.5).to_dict() | notes).dim == 2


def test_every_network_is_of_one_class_and_only_the_papers_offers_its_fields():
    paper, own = well(2, 0.5), tm.Network.from_torch(diamond())
    assert type(paper) is type(own) is tm.Network
    assert [(each.is_general, each.is_flow) for each in (paper, own, tm.NeuralODE.from_resnet(paper))] == [
        (False, False),
        (True, False),
        (False, True),
    ]
    assert [each.name for each in dataclasses.fields(paper)][:3] == ["eps", "delta", "w_in"]
    for copy in (
        tm.Network(**vars(paper)),
        tm.Network(**dataclasses.asdict(paper)),
        pickle.loads(pickle.dumps(paper)),
    ):
        assert copy.to_dict() == paper.to_dict()
    assert dataclasses.replace(paper, b_out=paper.b_out + 1).logit([0, 0]) == pytest.approx(
        paper.logit([0, 0]) + 1
    )
    moved = dataclasses.replace(own, box=0.5)
    assert (moved.box, moved.block, tm.verdict(moved).outcome, tm.verdict(own).outcome) == (
        0.5,
        "",
        "tunnel",
        "closed",
    )
    with pytest.raises(AttributeError, match="eps belongs to a network of the paper's blocks"):
        _ = own.eps
    with pytest.raises(tm.InputError, match="eps belongs to a network of the paper's blocks"):
        dataclasses.replace(own, eps=0.5)


def test_a_users_dataclass_may_extend_a_network():
    @dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
    class Tagged(tm.Network):
        tag: str = "a"

    net = well(2, 0.5)
    tagged = Tagged(**{each.name: getattr(net, each.name) for each in dataclasses.fields(net)}, tag="b")
    assert (tagged.tag, tagged.logit([1, 2]), tm.verdict(tagged).outcome) == (
        "b",
        net.logit([1, 2]),
        "closed",
    )
