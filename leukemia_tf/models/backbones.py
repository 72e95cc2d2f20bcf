"""Backbones by name: RGB frames in 0..255 to the last feature map, input scaling included."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import applications

from leukemia_tf.errors import UserError
from leukemia_tf.models import presets, small_resnet, torchvision_nets
from leukemia_tf.models.classifier import frames_input
from leukemia_tf.models.scaling import CAFFE, SYMMETRIC, TORCH, Scaling
from leukemia_tf.models.weight_files import PRESET, file_stem, weights_for

# Keras's 0.99 (0.999 in MobileNetV2) needs thousands of steps to forget ImageNet's statistics,
# and a fold of a few hundred smears has tens of steps an epoch.
BATCH_NORM_MOMENTUM = 0.9


def _application(constructor: Callable, image_size: int, weights: str) -> keras.Model:
    build = functools.partial(
        constructor, include_top=False, input_shape=(image_size, image_size, 3)
    )
    if weights == "none":
        return build(weights=None)
    try:
        return build(weights=weights)
    except Exception as error:  # Keras reports a failed download as a bare Exception.
        raise UserError(
            f"--weights={weights}: cannot load them into {constructor.__name__}: "
            f"{str(error).splitlines()[0]}\nGive --weights=FOLDER from `leukemia-tf weights`, use "
            "a preset such as --backbone=hf://timm/resnet50.a1_in1k, or start from random "
            "weights with --weights=none."
        ) from error


def _keras(constructor: Callable) -> Callable[[int, str], keras.Model]:
    return functools.partial(_application, constructor)


def _torchvision(name: str) -> Callable[[int, str], keras.Model]:
    return functools.partial(torchvision_nets.build, name)


# name: (builder, scaling, smallest input)
BACKBONES: dict[str, tuple[Callable[[int, str], keras.Model], Scaling, int]] = {
    "alexnet": (_torchvision("alexnet"), TORCH, 63),
    "densenet121": (_keras(applications.DenseNet121), TORCH, 32),
    "densenet201": (_keras(applications.DenseNet201), TORCH, 32),
    # torchvision's pretrained GoogLeNet undoes the ImageNet scaling itself (`transform_input`).
    "googlenet": (_torchvision("googlenet"), SYMMETRIC, 16),
    "inceptionv3": (_keras(applications.InceptionV3), SYMMETRIC, 75),
    "mobilenetv2": (_keras(applications.MobileNetV2), SYMMETRIC, 32),
    "resnet50": (_keras(applications.ResNet50), CAFFE, 32),
    "resnet101": (_keras(applications.ResNet101), CAFFE, 32),
    "smallresnet": (small_resnet.build, SYMMETRIC, 16),
    "squeezenet": (_torchvision("squeezenet1_1"), TORCH, 17),
    "vgg16": (_keras(applications.VGG16), CAFFE, 32),
    "vgg19": (_keras(applications.VGG19), CAFFE, 32),
    "xception": (_keras(applications.Xception), SYMMETRIC, 71),
}


def build_backbone(
    name: str, image_size: int, weights: str, config: dict[str, Any] | None = None
) -> keras.Model:
    """A model named "backbone", from (batch, size, size, 3) in 0..255 to (batch, h, w, c).

    Args:
        name: a key of `BACKBONES` (case, `-` and `_` do not matter), or `hf://owner/model`.
        weights: "imagenet" (for a preset, the preset's own), "none", or a path.
        config: from `backbone_config`. With it and weights="none", a preset needs no network.
    """
    weights = weights_for(name, weights)
    if name.startswith(PRESET):
        body, scaling, config = presets.build(name, image_size, weights, config)
    else:
        builder, scaling, smallest = BACKBONES[known_name(name)]
        if image_size < smallest:
            raise UserError(f"--image_size={image_size}: {name} needs at least {smallest} px.")
        body, config = builder(image_size, weights), None
    for layer in body.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = BATCH_NORM_MOMENTUM
    frames = frames_input(image_size)
    backbone = keras.Model(frames, body(scaling(frames)), name="backbone")
    backbone.preset = presets.Stored(config)
    return backbone


def backbone_config(backbone: keras.Model) -> dict[str, Any] | None:
    """The JSON that rebuilds a preset's structure offline; None for a named backbone."""
    return backbone.preset.config


def known_name(name: str) -> str:
    key = file_stem(name)
    if key not in BACKBONES:
        raise UserError(
            f"--backbone={name}: choose from {', '.join(BACKBONES)}, or give a preset such as "
            "hf://timm/resnet18.a1_in1k."
        )
    return key
