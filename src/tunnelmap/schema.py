"""Every setting of a sweep, with its type, default, limits and description. Pydantic does the checking.

Hydra's defaults, the help, the table in the docs and the names that a formula may use derive from this.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, BeforeValidator, StrictBool, TypeAdapter, ValidationError

from tunnelmap.arguments import as_float, canonical
from tunnelmap.errors import InputError, shown, suggestion

MAX_DIM = 8
MAX_CLASSES = 16
MAX_DEPTH = 1000
MAX_WIDTH = 64
MAX_FACTOR = 1e30
MAX_EPOCHS = 1_000_000
MAX_TRAIN_SIZE = 100_000
MAX_NETWORKS = 5_000_000
MAX_SEED = 2**53
HALF_WIDTHS = {"ge": 1e-12, "le": 1e12}

Whole = Annotated[int, BeforeValidator(as_float)]
# For what is rounded only after another number has been worked out from it.
Exact = Annotated[float, BeforeValidator(as_float)]
Real = Annotated[Exact, AfterValidator(canonical)]
Group = TypeVar("Group")


def _setting(default: Any, description: str, **facts: Any) -> Any:
    """The `facts` are pydantic's limits, which make a setting numeric, and the last fields of `Setting`."""
    metadata = {"description": description, **facts}
    if isinstance(default, dict | list):
        return field(default_factory=type(default), metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Model:
    """A cell's key leaves the defaults out, so they must never change. The manual fills in the lists."""

    eps: Exact | None = _setting(
        None, "The weight ε of the skip channel. It is 1 unless α says otherwise.", ge=0, le=MAX_FACTOR
    )
    delta: Exact | None = _setting(
        None, "The weight δ of the residual channel. It is 1 unless α says otherwise.", ge=0, le=MAX_FACTOR
    )
    alpha: Exact | None = _setting(
        None,
        "The channel ratio α = δ/ε, which may be `inf`. Any two of ε, δ and α give the third, and α alone "
        "puts the larger of ε and δ at 1.",
        ge=0,
    )
    depth: Whole = _setting(10, "The number of blocks.", ge=1, le=MAX_DEPTH)
    width: Whole | None = _setting(
        None, "The number of features in h. Unset, it is the input dimension.", ge=1, le=MAX_WIDTH
    )
    batch_norm: StrictBool = _setting(True, "Whether a block has batch norm in front of its activation.")
    init_scale: Real = _setting(1.0, "A factor on the initial weights.", ge=0, le=MAX_FACTOR)
    init_scope: Literal["blocks", "all"] = _setting(
        "blocks", "What that factor scales: the matrices of the `blocks`, or `all` parameters."
    )
    block: Any = _setting("outer", "{blocks}, or the import path of your own block.")
    activation: Any = _setting("tanh", "{activations}, or the import path of your own.")
    inner_width: Whole | None = _setting(
        None,
        "The inner units of a `canonical` block. Unset, it is the width.",
        ge=1,
        le=MAX_WIDTH,
        needs=("block", "canonical"),
    )
    input_layer: StrictBool = _setting(True, "Whether a layer h = σ(Wx + b) comes before the blocks.")
    init_weights: Any = _setting(
        None, "Starting weights for all seeds: a mapping, or a JSON file of one.", is_text=True
    )
    kind: Literal["resnet", "ode"] = _setting(
        "resnet", "`resnet`, or `ode` for a neural ODE. `model=ode` also brings that kind's defaults."
    )
    solver_steps: Whole | None = _setting(
        None,
        "The Runge–Kutta steps for each block while a neural ODE trains. Unset, it is 4.",
        ge=1,
        le=MAX_DEPTH,
        needs=("kind", "ode"),
    )
    scale_input: Real = _setting(
        1.0, "A fixed factor on the input layer's weights and bias, in the forward pass.", gt=0, le=MAX_FACTOR
    )
    scale_blocks: Real = _setting(1.0, "The same on each built-in block's W.", gt=0, le=MAX_FACTOR)
    scale_output: Real = _setting(1.0, "The same on the output layer's weights.", gt=0, le=MAX_FACTOR)
    target: Any = _setting(None, "The import path of a whole model of your own.", alias="_target_")
    args: dict[str, Any] = _setting({}, "`model.args.NAME` is an argument of your block or model.")


@dataclass(frozen=True)
class Optimisation:
    """The settings of `train` that a cell holds as they are. Keys leave the defaults out, so those stay."""

    epochs: Whole = _setting(300, "The number of passes over the training points.", ge=0, le=MAX_EPOCHS)
    batch_size: Whole = _setting(128, "The points in one step.", ge=1, le=MAX_TRAIN_SIZE)
    lr: Real = _setting(0.01, "The learning rate, which a schedule multiplies.", ge=0, le=MAX_FACTOR)
    protocol: Literal["plain", "rollback"] = _setting(
        "plain", "`plain` judges the last weights. `rollback` returns to the best ones after each epoch."
    )
    optimizer: Literal["adam", "adamw", "sgd"] = _setting(
        "adam", "`adam`, `adamw` or `sgd`, as `torch.optim` defines them."
    )
    momentum: Real = _setting(0.0, "The momentum of `sgd`.", ge=0, le=1, needs=("optimizer", "sgd"))
    clip: Real = _setting(
        math.inf, "The largest norm of a network's gradient, as `clip_grad_norm_` enforces it.", gt=0
    )
    schedule: Literal["constant", "cosine", "linear"] = _setting(
        "constant", "Whether the learning rate is `constant`, or falls to 0 along a `cosine` or `linear`."
    )
    warmup: Real = _setting(0.0, "The share of the steps in which the learning rate first rises.", ge=0, le=1)
    weight_bound: Real = _setting(
        math.inf,
        "The largest spectral norm of each built-in block's W, from the start and after every step.",
        gt=0,
    )


@dataclass(frozen=True)
class Train(Optimisation):
    loss: Any = _setting(
        None,
        "`cross_entropy`, `mse`, `hinge`, or the import path of a function `(model, points, labels)`. "
        "Unset, it is the cross-entropy, and in a regression `mse`.",
    )
    weight_decay: Real | None = _setting(
        None,
        "The decay of all trained parameters. Unset, it is PyTorch's: 0.01 for `adamw`, and else 0.",
        ge=0,
        le=MAX_FACTOR,
    )
    start_from: str | None = _setting(
        None, "A study folder. Each network starts from the trained one with its seed there.", is_text=True
    )
    engine: str = _setting(
        "auto",
        "What trains the networks: `simd`, `cuda`, `torch` or `lightning`. `auto` takes the first that can.",
        no_axis="it is no part of a network's identity; use two out= folders",
    )
    track_every: Whole | None = _setting(
        None,
        "Keep each network's weights and verdict every so many epochs.",
        ge=0,
        le=MAX_EPOCHS,
        no_axis="it does not change a network",
    )


@dataclass(frozen=True)
class Data:
    name: str = _setting(
        "circle",
        "`circle`, `ball`, `rings`, `link`, `xor`, `parabola`, `file` or `generator`. `data=xor` also "
        "brings that data set's defaults, which a list here does not.",
    )
    train_size: Whole | None = _setting(
        1400, "The number of training points. Of your own data it is 70%.", ge=2, le=MAX_TRAIN_SIZE
    )
    dim: Whole | None = _setting(
        None, "The dimension of `ball` and `link`. Unset, it is 3.", ge=1, le=MAX_DIM
    )
    classes: Whole | None = _setting(
        None,
        "The number of classes of `rings`, 3 if unset. For your own data, it "
        "confirms that no label is a typo.",
        ge=2,
        le=MAX_CLASSES,
    )
    gap: Real = _setting(
        0.1, "The width of the empty band between the classes of `circle` and `ball`.", ge=0, lt=0.9
    )
    thickness: Real = _setting(
        0.2, "How far the points of `link` lie from its circles, at most.", ge=0, lt=0.5
    )
    noise: Real = _setting(0.0, "The share of the training labels that are flipped.", ge=0, le=1)
    path: Any = _setting(None, "The file of points, for `data=file`.", is_text=True)
    columns: Any = _setting(
        None,
        "The file's columns of coordinates, by name or by place from 1. Only a list of lists is an axis.",
        is_text=True,
        is_list=True,
    )
    label: Any = _setting(None, "The file's column of labels, by name or by place.", is_text=True)
    decimal: Literal["point", "comma"] | None = _setting(
        None, "The file's decimal mark, `point` or `comma`. Thousands may then be set apart."
    )
    inner: Any = _setting(
        None, "The label of the class that is asked about, in `rings` or your own data.", is_text=True
    )
    anchors: Any = _setting(None, "Points of that class, as a mapping or a file.", is_text=True)
    target: Any = _setting(
        None, "The import path of a function `(rng, **args)` that draws points and labels.", alias="_target_"
    )
    args: dict[str, Any] = _setting({}, "`data.args.NAME` is an argument of that function.")


@dataclass(frozen=True)
class Verdict:
    box: Real | None = _setting(
        None,
        "The half-width of the domain, unset for the data's own. A change judges the stored networks again.",
        **HALF_WIDTHS,
    )


@dataclass(frozen=True)
class Cluster:
    address: Any = _setting(
        None, "The head of a running Ray cluster, or `auto`. Unset, Ray starts on loopback.", is_text=True
    )
    workers: Whole | None = _setting(
        None, "The most trials to run at once. Unset, every usable core has one.", ge=1, le=2**20
    )


@dataclass(frozen=True)
class Wandb:
    mode: Literal["offline", "online", "disabled"] = _setting(
        "offline",
        "`offline`, `online` or `disabled`. For `tm.sweep`, or with `WANDB_MODE=disabled`, it is `disabled`.",
    )


@dataclass(frozen=True)
class Sweep:
    seeds: Whole = _setting(128, "The number of networks in each cell.", ge=1, le=MAX_NETWORKS)
    first_seed: Whole = _setting(0, "The first of those seeds.", ge=0, le=MAX_SEED - MAX_NETWORKS)
    measures: Any = _setting(
        [], "`shape`, or import paths of functions from a network to numbers. Each is a column."
    )
    shard: Any = _setting(None, "`3/8` runs the third of eight parts.")
    refine: Literal["alpha"] | None = _setting(None, "`alpha` adds networks to narrow the crossovers.")
    refine_width: Real | None = _setting(
        None, "How narrow, in decades of α. Unset, it is 0.1.", ge=0.01, le=1
    )
    out: Any = _setting(
        None, "The study folder. Unset, it is `runs/<preset>`, or `runs/sweep`.", is_text=True
    )
    executor: Literal["ray", "local"] = _setting(
        "ray", "What runs the trials: `ray`, or `local`, which starts no Ray. For `tm.sweep` it is `local`."
    )
    device: Literal["auto", "cpu", "cuda"] = _setting(
        "auto", "`cpu` or `cuda`. `auto` uses the GPUs for the trials on which they are faster."
    )
    dry_run: StrictBool = _setting(False, "Print the cells and a rough time, and write nothing.")


# By the prefix of their settings' names.
GROUPS: dict[str, type] = {
    "model.": Model,
    "train.": Train,
    "data.": Data,
    "verdict.": Verdict,
    "": Sweep,
    "cluster.": Cluster,
    "wandb.": Wandb,
}
OF_A_CELL = ("data.", "model.", "train.")


class Setting(NamedTuple):
    """A setting that `is_text` is taken as it was typed, unless it is a list or a mapping.

    The value of one that `is_list` may be a list, so its axis is a list of lists.

    One that `needs` another of its group to have some value is passed over in the cells where it has not.
    `no_axis` says why a setting of `model`, `train` or `data` cannot be a list.
    """

    default: Any
    description: str
    is_number: bool
    is_text: bool
    is_list: bool
    needs: tuple[str, ...]
    no_axis: str


SETTINGS = {
    prefix + each.metadata.get("alias", each.name): Setting(
        default=each.default_factory() if each.default_factory is not MISSING else each.default,
        description=each.metadata["description"],
        is_number=bool({"ge", "gt"} & each.metadata.keys()),
        is_text=each.metadata.get("is_text", False),
        is_list=each.metadata.get("is_list", False),
        needs=each.metadata.get("needs", ()),
        no_axis=each.metadata.get("no_axis", ""),
    )
    for prefix, group in GROUPS.items()
    for each in fields(group)
}


def is_argument(name: str) -> bool:
    """Whether it names an argument of the user's code, as `model.args.hidden` does."""
    group, _, last = name.rpartition(".")
    return group.endswith(".args") and group in SETTINGS and last.isidentifier()


def unknown(name: str, *also_known: str) -> InputError:
    return InputError(f"unknown setting {shown(name)}{suggestion(name, sorted([*SETTINGS, *also_known]))}")


def validated(group: type[Group], values: Mapping[str, Any]) -> Group:
    """A group's settings, from values under their full names. Those that are left out have their defaults."""
    prefix = next(prefix for prefix, each in GROUPS.items() if each is group)
    given: dict[str, Any] = {}
    for name, value in values.items():
        if name.startswith(prefix) and is_argument(name):
            given.setdefault("args", {})[name.rpartition(".")[2]] = value
        elif name.rpartition(".")[0] == prefix[:-1]:
            given[name.removeprefix(prefix)] = value
    try:
        return _adapter(group).validate_python(given)  # type: ignore[no-any-return, arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        wanted = _wanted(first["type"], first.get("ctx", {}), given[name])
        raise InputError(f"{prefix}{name} must be {wanted}") from None


_adapter = functools.cache(TypeAdapter)
_WANTED = {
    "greater_than_equal": "at least {ge:.12g}",
    "greater_than": "more than {gt:.12g}",
    "less_than_equal": "at most {le:.12g}",
    "less_than": "less than {lt:.12g}",
    "int_from_float": "a whole number",
    "int_parsing_size": "a whole number of ordinary size",
    "finite_number": "a whole number",
    "value_error": "a number",
    "bool_type": "true or false",
    "string_type": "text",
}


def _wanted(kind: str, context: dict[str, Any], value: object) -> str:
    if kind == "literal_error":
        options = context["expected"].split("'")[1::2]
        return f"{' or '.join(options)}, got {shown(value)}{suggestion(str(value).lower(), options)}"
    return f"{_WANTED[kind].format(**context)}, got {shown(value)}"
