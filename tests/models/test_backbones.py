import keras
import numpy as np
import pytest
from keras import applications
from safetensors.numpy import save_file

from leukemia_tf.errors import UserError
from leukemia_tf.models.backbones import BACKBONES, backbone_config, build_backbone
from leukemia_tf.models.classifier import frames_input, pooled_classifier

PIXELS = np.random.default_rng(0).uniform(0, 255, (2, 32, 32, 3)).astype("float32")


def torchvision_scaling(pixels):
    return (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def googlenet_scaling(pixels):
    """torchvision's normalisation, then GoogLeNet's `transform_input`."""
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    return torchvision_scaling(pixels) * (std / 0.5) + (mean - 0.5) / 0.5


PREPROCESS = {
    "alexnet": torchvision_scaling,
    "densenet121": applications.densenet.preprocess_input,
    "densenet201": applications.densenet.preprocess_input,
    "googlenet": googlenet_scaling,
    "inceptionv3": applications.inception_v3.preprocess_input,
    "mobilenetv2": applications.mobilenet_v2.preprocess_input,
    "resnet50": applications.resnet.preprocess_input,
    "resnet101": applications.resnet.preprocess_input,
    "smallresnet": applications.xception.preprocess_input,
    "squeezenet": torchvision_scaling,
    "vgg16": applications.vgg16.preprocess_input,
    "vgg19": applications.vgg19.preprocess_input,
    "xception": applications.xception.preprocess_input,
}


@pytest.mark.parametrize("name", BACKBONES)
def test_scaling_is_the_one_that_the_weights_were_trained_with(name):
    keras.config.set_dtype_policy("mixed_bfloat16")
    frames = frames_input(32)
    scaled = keras.Model(frames, BACKBONES[name][1](frames))(PIXELS)
    np.testing.assert_allclose(scaled, PREPROCESS[name](PIXELS.copy()), atol=1e-4)


def test_a_weights_file_gives_the_application_with_its_scaling_inside(tmp_path):
    stock = applications.VGG16(include_top=False, weights=None, input_shape=(32, 32, 3))
    stock.save_weights(tmp_path / "notop.weights.h5")
    backbone = build_backbone("VGG-16", 32, str(tmp_path / "notop.weights.h5"))
    expected = stock(applications.vgg16.preprocess_input(PIXELS.copy()))
    np.testing.assert_allclose(backbone(PIXELS), expected, atol=1e-4)
    assert backbone_config(backbone) is None


@pytest.mark.parametrize(
    ("name", "published", "classifier", "shape"),
    [
        ("alexnet", 61_100_840, 9217 * 4096 + 4097 * 4096 + 4097 * 1000, (6, 6, 256)),
        ("googlenet", 6_624_904, 1025 * 1000, (7, 7, 1024)),
        ("squeezenet", 1_235_496, 513 * 1000, (13, 13, 512)),
    ],
)
def test_parameters_are_torchvisions_less_its_classifier(name, published, classifier, shape):
    backbone = build_backbone(name, 224, "none")
    assert sum(np.prod(w.shape) for w in backbone.trainable_weights) == published - classifier
    assert backbone.output_shape == (None, *shape)


@pytest.mark.parametrize("name", ["alexnet", "googlenet", "squeezenet"])
def test_the_smallest_input_gives_one_place_and_a_smaller_one_is_refused(name):
    smallest = BACKBONES[name][2]
    assert (
        build_backbone(name, smallest, "none")(np.zeros((1, smallest, smallest, 3))).shape[1] == 1
    )
    with pytest.raises(UserError, match=f"at least {smallest} px"):
        build_backbone(name, smallest - 1, "none")


def test_a_torchvision_file_is_read_in_its_layout_and_must_be_whole(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "alexnet.safetensors"
    convolutions = {0: (64, 3, 11), 3: (192, 64, 5), 6: (384, 192, 3), 8: (256, 384, 3)}
    state = {}
    for place, (outputs, inputs, size) in (convolutions | {10: (256, 256, 3)}).items():
        state[f"features.{place}.weight"] = random.random((outputs, inputs, size, size), "float32")
        state[f"features.{place}.bias"] = random.random(outputs, "float32")
    save_file(state, path)
    kernel = build_backbone("alexnet", 63, str(path)).get_weights()[0]
    assert kernel[4, 7, 2, 30] == state["features.0.weight"][30, 2, 4, 7]

    del state["features.10.bias"]
    save_file(state, path)
    with pytest.raises(UserError, match=r"alexnet\.safetensors.*features\.10\.bias"):
        build_backbone("alexnet", 63, str(path))


def test_weights_that_cannot_be_had_are_an_error_never_a_random_start(tmp_path, monkeypatch):
    def offline(*_, **__):
        raise Exception("URL fetch failure")

    monkeypatch.setattr("keras.src.utils.file_utils.get_file", offline)
    (tmp_path / "junk.h5").write_text("junk")
    for name, weights, cause in (
        ("vgg16", "imagenet", "URL fetch failure"),
        ("squeezenet", "imagenet", "leukemia-tf weights squeezenet"),
        ("vgg16", "imagnet", "no such file"),
        ("vgg16", str(tmp_path / "junk.h5"), r"junk\.h5"),
        ("squeezenet", str(tmp_path / "junk.h5"), r"junk\.h5"),
        ("resnet18", "none", "choose from alexnet"),
    ):
        with pytest.raises(UserError, match=cause):
            build_backbone(name, 32, weights)


def test_a_mixed_precision_classifier_has_a_float32_head():
    keras.config.set_dtype_policy("mixed_float16")
    network = pooled_classifier(build_backbone("squeezenet", 32, "none"), 3)
    assert network.get_layer("backbone").output.dtype == "float16"
    assert {output.dtype.name for output in network(PIXELS).values()} == {"float32"}
