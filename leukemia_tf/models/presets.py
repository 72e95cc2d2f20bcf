"""timm and Transformers checkpoints from Hugging Face, converted by keras-hub.

A preset's structure is a small JSON value that a run stores, so loading a run needs no network.
It names one of `FAMILIES` and holds only numbers and words, so it cannot name code to run.
"""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import keras
import numpy as np

from leukemia_tf.errors import UserError
from leukemia_tf.models.frozen_dinov2 import resized_positions
from leukemia_tf.models.scaling import Scaling
from leukemia_tf.models.weight_files import PRESET

# The start of timm's `architecture`, or of Transformers' `model_type`: keras-hub's class.
_TIMM = {"resnet": "ResNetBackbone", "densenet": "DenseNetBackbone", "vgg": "VGGBackbone"}
_TRANSFORMERS = {"dinov2": "DINOV2Backbone", "vit": "ViTBackbone"}
FAMILIES = _TIMM | _TRANSFORMERS
_SET_BY_US = ("name", "trainable", "dtype", "data_format", "image_shape")
_SMALLEST_INPUT = 32


@dataclasses.dataclass(frozen=True)
class Stored:
    """Carries a config on a model. Keras would wrap a bare dict, and walk it when saving."""

    config: dict[str, Any] | None


def build(
    name: str, image_size: int, weights: str, config: dict[str, Any] | None
) -> tuple[keras.Model, Scaling, dict[str, Any]]:
    """The network from scaled pixels to a feature map, its scaling, and its config.

    `weights` may be a folder that holds the preset's files, for machines without network. A
    ResNet's name may end in `:N`, to keep only its first N stages.
    """
    name, _, stages = name.removeprefix(PRESET).partition(":")
    name = PRESET + name
    if image_size < _SMALLEST_INPUT:
        raise UserError(f"--image_size={image_size}: {name} needs at least {_SMALLEST_INPUT} px.")
    if config is not None and weights == "none":
        body, scaling = _rebuild(name, image_size, config)
    else:
        body, config = _fetch(name, image_size, weights)
        scaling = _scaling(config)
    if stages:
        return _first_stages(body, name, config["family"], stages), scaling, config
    if config["family"] == "densenet":
        return _with_torch_padding(body), scaling, config
    if config["family"] in _TRANSFORMERS:
        return _as_grid(body, image_size), scaling, config
    return body, scaling, config


def _family_class(family: str) -> Any:
    import keras_hub  # Takes seconds, and only presets need it.

    return getattr(keras_hub.models, FAMILIES[family])


def _scaling(config: dict[str, Any]) -> Scaling:
    return Scaling(tuple(map(float, config["mean"])), tuple(map(float, config["std"])))


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return not isinstance(value, dict)  # Keras reads a dict as an object to import and build.


def _rebuild(name: str, image_size: int, config: dict[str, Any]) -> tuple[keras.Model, Scaling]:
    try:
        arguments = dict(config["arguments"])
        if not all(map(_is_plain, arguments.values())):
            raise ValueError("an argument is not a number, a word or a list of them")
        family_class = _family_class(config["family"])
        return family_class(**arguments, image_shape=(image_size, image_size, 3)), _scaling(config)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"The stored structure of {name} is not valid: {error!r}") from error


def _fetch(name: str, image_size: int, weights: str) -> tuple[keras.Model, dict[str, Any]]:
    source = name if weights in ("imagenet", "none") else str(Path(weights).expanduser().resolve())
    try:
        published = _read_json(source, "config.json")
        family = _family(name, published)
        options: dict[str, Any] = {"image_shape": (image_size, image_size, 3)}
        if family == "dinov2":
            options["use_mask_token"] = False  # Pretraining's; it would get no gradient.
        if family == "vit" and image_size != published["image_size"]:
            raise UserError(f"{name} needs --image_size={published['image_size']}.")
        if "pretrained_cfg" in published:
            mean, std = (published["pretrained_cfg"][key] for key in ("mean", "std"))
        else:
            processor = _read_json(source, "preprocessor_config.json")
            mean, std = processor["image_mean"], processor["image_std"]
        body = _family_class(family).from_preset(source, weights != "none", **options)
    except UserError:
        raise
    except Exception as error:  # The hub, its HTTP client and keras-hub share no error class.
        raise _cannot_load(source, name, error) from error
    if family == "dinov2":
        _resize_positions(body)
    arguments = {key: value for key, value in body.get_config().items() if key not in _SET_BY_US}
    config = {"family": family, "arguments": arguments, "mean": mean, "std": std}
    return body, json.loads(json.dumps(config))


def _cannot_load(source: str, name: str, error: Exception) -> UserError:
    return UserError(
        f"Cannot load {source}: {str(error).strip().splitlines()[0]}\nCheck the name and the "
        f"network, or run `leukemia-tf weights {name} --out=FOLDER` on another machine and pass "
        "--weights=FOLDER."
    )


def preset_file(source: str, file_name: str) -> Path:
    """`source` is a preset's name, or a folder of its files."""
    if not source.startswith(PRESET):
        return Path(source, file_name)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source.removeprefix(PRESET).partition(":")[0], file_name))
    except Exception as error:  # The hub and its HTTP client share no error class.
        raise _cannot_load(source, source, error) from error


def _read_json(source: str, file_name: str) -> dict[str, Any]:
    return json.loads(preset_file(source, file_name).read_bytes())


def _family(name: str, published: dict[str, Any]) -> str:
    kind = published.get("model_type") or published.get("architecture", "")
    # A config with `registered_name` is a serialised Keras object, which can name any class.
    if "registered_name" not in published:
        for family in _TRANSFORMERS if "model_type" in published else _TIMM:
            if kind.startswith(family):
                return family
    raise UserError(
        f"--backbone={name}: presets must be timm's ResNet, DenseNet or VGG, or Transformers' "
        f"DINOv2 or ViT. This one is {kind or 'in another format'}."
    )


def _resize_positions(dinov2: keras.Model) -> None:
    """Keras's cubic kernel is softer than the one that the weights were trained with."""
    embeddings = dinov2.embeddings
    table = embeddings.position_embeddings.numpy()[0]
    new = embeddings.image_shape[0] // dinov2.patch_size
    if not dinov2.antialias_in_interpolation:
        positions = np.concatenate([table[:1], resized_positions(table[1:], new)])
        embeddings.interpolated_position_embeddings.assign(positions[None])


def _as_grid(transformer: keras.Model, image_size: int) -> keras.Model:
    """Drops the class and register tokens, and lays the patch tokens out as a feature map."""
    if embeddings := getattr(transformer, "embeddings", None):
        # keras-hub's DINOv2 reloads its position embeddings by resizing the pretrained table,
        # which loses what training did to them. Store them like any other weight.
        for method in (keras.Layer.save_own_variables, keras.Layer.load_own_variables):
            setattr(embeddings, method.__name__, functools.partial(method, embeddings))
    side = image_size // int(np.max(transformer.patch_size))
    patches = transformer.output[:, -side * side :]
    grid = keras.layers.Reshape((side, side, patches.shape[-1]))(patches)
    return keras.Model(transformer.inputs[0], grid)


def _first_stages(body: keras.Model, name: str, family: str, stages: str) -> keras.Model:
    """A ResNet's last stage holds most of its weights, and what it knows of ImageNet's objects."""
    if family != "resnet" or stages not in ("1", "2", "3", "4"):
        raise UserError(f"--backbone={name}:{stages}: only a ResNet can be cut, to 1 to 4 stages.")
    return keras.Model(body.input, body.pyramid_outputs[f"P{int(stages) + 1}"])


def _with_torch_padding(densenet: keras.Model) -> keras.Model:
    """keras-hub's stem pads as TensorFlow does, so its grid is 3 px off the pretrained one."""

    def call(layer: keras.Layer, inputs: keras.KerasTensor) -> keras.KerasTensor:
        if padding := {"conv1_conv": 3, "pool1": 1}.get(layer.name):
            layer.padding = "valid"
            inputs = keras.layers.ZeroPadding2D(padding)(inputs)
        return layer(inputs)

    plain = keras.Model(densenet.input, densenet.output)
    return keras.models.clone_model(
        plain,
        clone_function=lambda layer: layer,
        call_function=lambda layer, inputs, **_: call(layer, inputs),
    )
