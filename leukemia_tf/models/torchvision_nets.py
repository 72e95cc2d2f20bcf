"""AlexNet, GoogLeNet and SqueezeNet 1.1 up to their last feature map, as torchvision has them.

A layer with weights is named after torchvision's module, with `-` for `.`.
"""

from pathlib import Path

import keras
from keras import KerasTensor, layers
from safetensors import SafetensorError, safe_open

from leukemia_tf.errors import UserError

# Filters of the 1x1, the reduce and 3x3, the second reduce and 3x3, and the pool's projection.
# A bare number is a max pool of that size.
_GOOGLENET: tuple[int | tuple[str, int, int, int, int, int, int], ...] = (
    3,
    ("3a", 64, 96, 128, 16, 32, 32),
    ("3b", 128, 128, 192, 32, 96, 64),
    3,
    ("4a", 192, 96, 208, 16, 48, 64),
    ("4b", 160, 112, 224, 24, 64, 64),
    ("4c", 128, 128, 256, 24, 64, 64),
    ("4d", 112, 144, 288, 32, 64, 64),
    ("4e", 256, 160, 320, 32, 128, 128),
    2,
    ("5a", 256, 160, 320, 32, 128, 128),
    ("5b", 384, 192, 384, 48, 128, 128),
)
# The place of each fire module in torchvision's `features`, and its squeeze filters.
_FIRES = {3: 16, 4: 16, 6: 32, 7: 32, 9: 48, 10: 48, 11: 64, 12: 64}
_TORCH_NAMES = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


NAMES = {"alexnet": "alexnet", "googlenet": "googlenet", "squeezenet": "squeezenet1_1"}


def build(name: str, image_size: int, weights: str) -> keras.Model:
    """torchvision's model of that name. `weights` is "none", or its state dict as safetensors."""
    if weights == "imagenet":
        raise UserError(
            f"--weights=imagenet: {name}'s weights are published as a PyTorch pickle, which this "
            "program does not open. Convert them with `leukemia-tf weights "
            f"{name.removesuffix('1_1')} --out=FOLDER` and give --weights=FOLDER, or start from "
            "random weights with --weights=none."
        )
    network = {"alexnet": _alexnet, "googlenet": _googlenet, "squeezenet1_1": _squeezenet}[name]
    pixels = keras.Input((image_size, image_size, 3))
    model = keras.Model(pixels, network(pixels), name=name)
    if weights != "none":
        _load(model, Path(weights).expanduser())
    return model


def _load(model: keras.Model, path: Path) -> None:
    try:
        with safe_open(path, framework="numpy") as tensors:
            for layer in model.layers:
                for variable in layer.weights:
                    module = layer.name.replace("-", ".")
                    value = tensors.get_tensor(f"{module}.{_TORCH_NAMES[variable.name]}")
                    variable.assign(value.transpose(2, 3, 1, 0) if value.ndim == 4 else value)
    except (SafetensorError, OSError, ValueError) as error:
        raise UserError(
            f"{path}: not a safetensors file of torchvision's {model.name}: {error}"
        ) from error


def _convolution(
    x: KerasTensor, filters: int, size: int, name: str, **options: object
) -> KerasTensor:
    options = {"padding": "same", "activation": "relu", **options}
    return layers.Conv2D(filters, size, kernel_initializer="he_normal", name=name, **options)(x)


def _pool_rounding_up(x: KerasTensor, size: int) -> KerasTensor:
    """PyTorch's `ceil_mode`. The input follows a ReLU, so a padded zero never wins."""
    if (x.shape[1] - size) % 2:
        x = layers.ZeroPadding2D(((0, 1), (0, 1)))(x)
    return layers.MaxPooling2D(size, 2)(x)


def _alexnet(x: KerasTensor) -> KerasTensor:
    x = _convolution(layers.ZeroPadding2D(2)(x), 64, 11, "features-0", strides=4, padding="valid")
    x = _convolution(layers.MaxPooling2D(3, 2)(x), 192, 5, "features-3")
    x = _convolution(layers.MaxPooling2D(3, 2)(x), 384, 3, "features-6")
    x = _convolution(x, 256, 3, "features-8")
    x = _convolution(x, 256, 3, "features-10")
    return layers.MaxPooling2D(3, 2)(x)


def _squeezenet(x: KerasTensor) -> KerasTensor:
    x = _convolution(x, 64, 3, "features-0", strides=2, padding="valid")
    for place, filters in _FIRES.items():
        if place - 1 not in _FIRES:
            x = _pool_rounding_up(x, 3)
        x = _convolution(x, filters, 1, f"features-{place}-squeeze")
        x = layers.concatenate(
            [_convolution(x, 4 * filters, n, f"features-{place}-expand{n}x{n}") for n in (1, 3)]
        )
    return x


def _normalised(
    x: KerasTensor, filters: int, size: int, name: str, **options: object
) -> KerasTensor:
    x = _convolution(x, filters, size, f"{name}-conv", use_bias=False, activation=None, **options)
    return layers.ReLU()(layers.BatchNormalization(epsilon=1e-3, name=f"{name}-bn")(x))


def _googlenet(x: KerasTensor) -> KerasTensor:
    x = _normalised(layers.ZeroPadding2D(3)(x), 64, 7, "conv1", strides=2, padding="valid")
    x = _normalised(_pool_rounding_up(x, 3), 64, 1, "conv2")
    x = _normalised(x, 192, 3, "conv3")
    for stage in _GOOGLENET:
        x = _pool_rounding_up(x, stage) if isinstance(stage, int) else _inception(x, *stage)
    return x


def _inception(x: KerasTensor, stage: str, *filters: int) -> KerasTensor:
    name = f"inception{stage}-branch"
    branches = [_normalised(x, filters[0], 1, f"{name}1")]
    # The paper's third branch is 5x5; torchvision's, and so the pretrained weights', is 3x3.
    for number, reduced, wide in ((2, *filters[1:3]), (3, *filters[3:5])):
        narrow = _normalised(x, reduced, 1, f"{name}{number}-0")
        branches.append(_normalised(narrow, wide, 3, f"{name}{number}-1"))
    pooled = layers.MaxPooling2D(3, 1, padding="same")(x)
    return layers.concatenate([*branches, _normalised(pooled, filters[5], 1, f"{name}4-1")])
