import keras
import numpy as np

from leukemia_tf.methods.grad_cam import class_activation_maps, grad_cam
from leukemia_tf.models.classifier import frames_input, pooled_classifier
from leukemia_tf.models.three_snet import three_snet


def colour_detector(kernel):
    frames = frames_input(32)
    backbone = keras.Model(frames, keras.layers.AveragePooling2D(8)(frames))
    network = pooled_classifier(backbone, 2)
    network.get_layer("logits").set_weights([np.array(kernel, "float32"), np.zeros(2)])
    return network


def red_and_blue_corners(red, blue):
    frame = np.zeros((32, 32, 3), "uint8")
    frame[:8, :8, 0], frame[-8:, -8:, 2] = red, blue
    return frame


def test_the_map_covers_the_evidence_for_the_predicted_class_alone():
    network = colour_detector([[1, 0], [0, 0], [0, 1]])
    frames = np.stack([red_and_blue_corners(200, 100), red_and_blue_corners(100, 200)])
    red, blue = class_activation_maps(network, frames)
    assert red[0, 0] == blue[-1, -1] == 1
    assert not red[12:].any()
    assert not blue[:20].any()


def test_what_raises_every_class_alike_is_no_evidence():
    network = colour_detector([[1, 0], [0, 0], [5, 5]])
    (heat,) = class_activation_maps(network, red_and_blue_corners(100, 200)[None])
    assert heat[0, 0] == 1
    assert heat[-1, -1] == 0


def test_a_frame_without_evidence_is_left_as_it_is():
    frames = np.full((1, 32, 32, 3), 90, "uint8")
    (picture,) = grad_cam(colour_detector(np.zeros((3, 2))), frames)
    assert picture.dtype == np.uint8
    assert (picture == 90).all()


def test_three_snet_is_explained_image_by_image():
    keras.utils.set_random_seed(0)
    network = three_snet(128, ("grey", "lbp", "hog"), 3)
    frames = np.random.default_rng(0).integers(0, 256, (3, 128, 128, 3), dtype="uint8")
    together = class_activation_maps(network, frames)
    assert together.max() == 1
    np.testing.assert_allclose(class_activation_maps(network, frames[1:]), together[1:], atol=1e-3)
