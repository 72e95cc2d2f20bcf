import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import load_file

from leukemia_tf.catalogue.synthetic import draw_smear
from leukemia_tf.models.backbones import build_backbone
from leukemia_tf.models.frozen_dinov2 import FrozenDinov2, sizes_of, timm_names


@pytest.mark.slow
def test_it_gives_the_tokens_of_keras_hubs_dinov2():
    if not (file := try_to_load_from_cache("facebook/dinov2-small", "model.safetensors")):
        pytest.skip("facebook/dinov2-small is not in the Hugging Face cache")
    tensors = timm_names(load_file(file))
    layer = FrozenDinov2(112, disc=False, **sizes_of(tensors))
    layer.adopt(tensors)
    frames = np.float32(draw_smear("blast", np.random.default_rng(0), 112))[None]
    found = (
        np.array(layer(frames))[..., -384:] * tensors["layernorm.weight"]
        + tensors["layernorm.bias"]
    )
    expected = build_backbone("hf://facebook/dinov2-small", 112, "imagenet")(frames)
    np.testing.assert_allclose(found, expected, atol=5e-3)
