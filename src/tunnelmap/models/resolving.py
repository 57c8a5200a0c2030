"""From the `model` settings as they were given to a cell's own, with the digest of a user's class."""

import json
from dataclasses import replace

from tunnelmap import schema
from tunnelmap.arguments import as_json
from tunnelmap.errors import InputError, shown, suggestion
from tunnelmap.graph.activations.built_in import BUILT_IN
from tunnelmap.graph.activations.own import own_activation
from tunnelmap.machine import collector_paused
from tunnelmap.models.blocks import BLOCK_NAMES
from tunnelmap.models.given_weights import GivenWeights
from tunnelmap.models.settings import OFFERED, OWN_BLOCK, SOLVER_STEPS, WHOLE, ModelSettings, channel_weights
from tunnelmap.networks.blocks import MAX_UNITS, PAPER_BLOCKS
from tunnelmap.networks.domain import Frame
from tunnelmap.schema import MAX_DEPTH
from tunnelmap.user_code import as_import_path, is_import_path


def checked_model(given: schema.Model, frame: Frame) -> ModelSettings:
    """The model for the task that the frame describes."""
    weights, dim = GivenWeights(given.init_weights), frame.anchors.shape[1]
    if given.target is None:
        model = _of_blocks(weights.completing(given), dim)
    else:
        model = ModelSettings(
            depth=0, width=0, batch_norm=False, block=WHOLE, path=_path("_target_", given.target)
        )
    model = replace(
        model,
        init_scale=float(given.init_scale),
        init_scope=given.init_scope,
        classes=frame.classes,
        args=as_json(given.args) if model.path else "",
    )
    if layout := model.layout(dim):
        model = replace(model, init_weights=weights.as_text(given, layout, frame))
    elif given.init_weights is not None or given.kind != "resnet":
        setting = "model.init_weights" if given.kind == "resnet" else "model=ode"
        if model.has_scores:
            raise InputError(f"{setting} needs data in two classes, got {model.classes}")
        raise InputError(f"{setting} needs model.block={' or '.join(PAPER_BLOCKS)}, got {model.name}")
    return completed(model, dim)


def completed(model: ModelSettings, dim: int) -> ModelSettings:
    """With the digest and the blueprint that these settings have, if any. Refuses what could not be swept."""
    if not model.traced_part(dim):
        return model
    from tunnelmap.models.traces import blueprint_of, digest

    if model.block == OWN_BLOCK:
        model = _with_named_settings(model)
    with collector_paused():
        if model.path and (found := digest(model, dim)) != model.known_by:
            model = replace(model, graph=found, known_by="")
        return replace(model, blueprint=blueprint_of(model, dim))


def _of_blocks(given: schema.Model, dim: int) -> ModelSettings:
    eps, delta = channel_weights(given.eps, given.delta, given.alpha)
    depth, width = given.depth, given.width or dim
    path = "" if given.block in BLOCK_NAMES else _path("block", given.block)
    inner = (given.inner_width or width) if given.block == "canonical" else 0
    steps = (given.solver_steps or SOLVER_STEPS) if given.kind == "ode" else 0
    for name, size, most in (
        ("width", width, MAX_UNITS),
        ("inner_width", inner, MAX_UNITS),
        ("solver_steps", steps, MAX_DEPTH),
    ):
        if depth * size > most:
            raise InputError(f"model.depth × model.{name} must be at most {most}, got {depth} × {size}")
    if not given.input_layer and width < dim:
        raise InputError(f"model.input_layer=false needs model.width of at least {dim}, got {width}")
    if given.scale_input != 1 and not given.input_layer:
        raise InputError("model.scale_input needs model.input_layer=true")
    if given.scale_blocks != 1 and path:
        raise InputError(f"model.scale_blocks needs a built-in block, whose W is known, got {path}")
    if steps and given.batch_norm:
        raise InputError("a neural ODE has no batch norm; use model.batch_norm=false")
    return ModelSettings(
        eps=eps,
        delta=delta,
        depth=depth,
        width=width,
        batch_norm=given.batch_norm,
        block=OWN_BLOCK if path else given.block,
        path=path,
        activation=_checked_activation(given.activation),
        inner_width=inner,
        input_layer=given.input_layer,
        kind=given.kind,
        solver_steps=steps,
        scale_input=float(given.scale_input),
        scale_blocks=float(given.scale_blocks),
        scale_output=float(given.scale_output),
    )


def _path(setting: str, given: object) -> str:
    if not (path := as_import_path(given)):
        names = BLOCK_NAMES if setting == "block" else ()
        wanted = (
            f"{', '.join(names)} or an import path such as mine.Gate"
            if names
            else "an import path such as mine.Net"
        )
        raise InputError(
            f"model.{setting} must be {wanted}, got {shown(given)}{suggestion(str(given).lower(), names)}"
        )
    return path


def _with_named_settings(model: ModelSettings) -> ModelSettings:
    """Refuses an ε or δ that would not reach the block, and an argument that would go around its setting."""
    from tunnelmap.models.building import named_by, own_class

    named = named_by(own_class(model.path))
    for name, other in (("eps", "delta"), ("delta", "eps")):
        if name not in named and getattr(model, name) != 1:
            other_way = f", or move α by {other} alone with model.{name}=1" * (other in named)
            raise InputError(
                f"the constructor of {model.path} does not name {name}, so it cannot be "
                f"{getattr(model, name):g}; add it{other_way}"
            )
    if offered := sorted({"width", *OFFERED} & json.loads(model.args or "{}").keys()):
        raise InputError(
            f"model.args.{offered[0]} cannot be given to a block, "
            f"which gets {offered[0]} from the sweep itself"
        )
    return replace(model, batch_norm=model.batch_norm and "batch_norm" in named)


def _checked_activation(given: object) -> str:
    name = as_import_path(given) or (given if isinstance(given, str) else "")
    if is_import_path(name):
        own_activation(name)
    elif name not in BUILT_IN:
        raise InputError(
            f"model.activation must be {', '.join(BUILT_IN)} or an import path such as mine.swish, "
            f"got {shown(given)}{suggestion(name.lower(), BUILT_IN)}"
        )
    return name
