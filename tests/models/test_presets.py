import json
from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import pytest

from leukemia_tf.errors import UserError
from leukemia_tf.models.backbones import backbone_config, build_backbone

PIXELS = np.random.default_rng(0).uniform(0, 255, (2, 42, 42, 3)).astype("float32")
SCALING = {"mean": [0.5] * 3, "std": [0.25] * 3}
TINY_DINOV2 = {
    "family": "dinov2",
    "arguments": {
        "patch_size": 14,
        "num_layers": 1,
        "hidden_dim": 8,
        "num_heads": 2,
        "intermediate_dim": 8,
        "num_register_tokens": 2,
    },
    **SCALING,
}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


@pytest.mark.parametrize("shift", [0.1, -0.1])
def test_trained_position_embeddings_survive_saving(shift, tmp_path):
    trained, copy = (build_backbone("hf://a/b", 42, "none", TINY_DINOV2) for _ in range(2))
    for variable in trained.trainable_weights:
        variable.assign(variable + np.random.default_rng(0).normal(shift, 0.1, variable.shape))
    trained.save_weights(tmp_path / "trained.weights.h5")
    copy.load_weights(tmp_path / "trained.weights.h5")
    assert copy.output_shape == (None, 3, 3, 8)
    np.testing.assert_array_equal(copy(PIXELS), trained(PIXELS))


@pytest.mark.slow
def test_densenet_pads_as_the_network_that_its_weights_come_from():
    arguments = {"stackwise_num_repeats": [6, 12, 24, 16]}
    config = {"family": "densenet", "arguments": arguments, **SCALING}
    body = build_backbone("hf://a/b", 42, "none", config).layers[-1]
    reference = keras.applications.DenseNet121(False, None, input_shape=(42, 42, 3))
    reference.set_weights(body.get_weights())
    np.testing.assert_allclose(body(PIXELS), reference(PIXELS), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["timm/resnet18.a1_in1k", "facebook/dinov2-small"])
def test_a_downloaded_preset_is_rebuilt_offline_at_another_precision(preset, tmp_path):
    cached = huggingface_hub.try_to_load_from_cache(preset, "model.safetensors")
    if not isinstance(cached, str):
        pytest.skip(f"pretrained weights are absent: hf download {preset}")
    fetched = build_backbone(f"hf://{preset}", 42, str(Path(cached).parent))
    fetched.save_weights(tmp_path / "preset.weights.h5")
    keras.config.set_dtype_policy("mixed_bfloat16")
    config = json.loads(json.dumps(backbone_config(fetched)))
    copy = build_backbone(f"hf://{preset}", 42, "none", config)
    copy.load_weights(tmp_path / "preset.weights.h5")
    rounded = np.asarray(copy(PIXELS), "float32")
    assert copy.output.dtype == "bfloat16"
    assert np.corrcoef(rounded.ravel(), np.ravel(fetched(PIXELS)))[0, 1] > 0.99


def test_a_resnet_can_be_cut_after_a_stage(tmp_path):
    arguments = {
        "input_conv_filters": [64],
        "input_conv_kernel_sizes": [3],
        "stackwise_num_filters": [64, 5, 6, 7],
        "stackwise_num_blocks": [1, 1, 1, 1],
        "stackwise_num_strides": [1, 2, 2, 2],
        "block_type": "basic_block",
    }
    config = {"family": "resnet", "arguments": arguments, **SCALING}
    cut, copy = (build_backbone("hf://a/b:3", 42, "none", config) for _ in range(2))
    assert cut.output_shape == (None, 3, 3, 6)
    cut.save_weights(tmp_path / "cut.weights.h5")
    copy.load_weights(tmp_path / "cut.weights.h5")
    np.testing.assert_array_equal(copy(PIXELS), cut(PIXELS))
    for name, structure in (("hf://a/b:5", config), ("hf://a/b:3", TINY_DINOV2)):
        with pytest.raises(UserError, match="only a ResNet can be cut"):
            build_backbone(name, 42, "none", structure)


@pytest.mark.parametrize(
    "change",
    [
        {"family": "Backbone"},
        {"arguments": TINY_DINOV2["arguments"] | {"dtype": {"class_name": "DTypePolicy"}}},
        {"arguments": TINY_DINOV2["arguments"] | {"apply_layernorm": [{"module": "this"}]}},
        {"mean": None},
    ],
)
def test_a_stored_structure_cannot_name_classes(change):
    with pytest.raises(UserError, match="stored structure"):
        build_backbone("hf://a/b", 42, "none", TINY_DINOV2 | change)


@pytest.mark.parametrize(
    "published", [{"model_type": "bert"}, {"architecture": "resnet18", "registered_name": "Any"}]
)
def test_other_kinds_of_preset_are_refused(published, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(published))
    with pytest.raises(UserError, match="presets must be"):
        build_backbone("hf://a/b", 42, str(tmp_path))


def test_a_failed_download_says_how_to_work_offline():
    with pytest.raises(UserError, match=r"no network(.|\n)*leukemia-tf weights hf://a/b"):
        build_backbone("hf://a/b", 42, "imagenet")
