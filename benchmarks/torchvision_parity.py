"""Our backbones' feature maps against torchvision's and timm's, on the same weights and frames.

    python benchmarks/torchvision_parity.py --torch_python=ENV/bin/python

ENV holds torch, torchvision, timm and safetensors; this project depends on none of the first three.
AlexNet, GoogLeNet and SqueezeNet get seeded random weights and batch-norm statistics. The presets
get their pretrained weights, from Hugging Face.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

TORCHVISION = {"alexnet": "alexnet", "googlenet": "googlenet", "squeezenet": "squeezenet1_1"}
PRESETS = ("timm/resnet18.a1_in1k", "timm/densenet121.tv_in1k", "timm/vgg16.tv_in1k")
DINOV2 = "facebook/dinov2-small"
SIZES = (224, 98)  # 98 px makes pools round, and resizes DINOv2's position embeddings.
TOLERANCE = 1e-3


def frames(size):
    return np.random.default_rng(size).uniform(0, 255, (2, size, size, 3)).astype("float32")


def torchvision_features(name, folder):
    import torch
    import torchvision
    from safetensors.torch import save_model

    options = {"transform_input": True, "init_weights": False} if name == "googlenet" else {}
    model = torchvision.models.get_model(TORCHVISION[name], **options).eval()
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)
        if isinstance(module, torch.nn.BatchNorm2d):
            for values in (module.weight, module.running_var):
                torch.nn.init.uniform_(values, 0.5, 1.5)
            torch.nn.init.normal_(module.running_mean, std=0.1)
        if getattr(module, "bias", None) is not None:
            torch.nn.init.normal_(module.bias, std=0.1)
    save_model(model, folder / f"{name}.safetensors")
    seen = []
    last = model.inception5b if name == "googlenet" else model.features
    last.register_forward_hook(lambda _module, _inputs, output: seen.append(output))
    return lambda pixels: (model(pixels), seen.pop())[1].permute(0, 2, 3, 1)


def preset_features(name):
    import timm

    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    return lambda pixels: model.forward_features(pixels).permute(0, 2, 3, 1)


def dinov2_features(pixels):
    """timm's ViT on the Transformers checkpoint, with positions resized as Transformers does."""
    import timm
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    given, side = load_file(hf_hub_download(DINOV2, "model.safetensors")), pixels.shape[-1] // 14
    table = given["embeddings.position_embeddings"]
    grid = table[:, 1:].unflatten(1, (37, 37)).permute(0, 3, 1, 2)
    grid = torch.nn.functional.interpolate(grid, side, mode="bicubic").flatten(2).transpose(1, 2)
    state = {"pos_embed": torch.cat([table[:, :1], grid], 1)}
    renamed = {
        "encoder.layer": "blocks",
        "embeddings.patch_embeddings.projection": "patch_embed.proj",
        "embeddings.cls_token": "cls_token",
        "attention.output.dense": "attn.proj",
        "attention.attention.query": "attn.qkv",
        "layer_scale": "ls",
        "lambda1": "gamma",
        "layernorm": "norm",
    }
    for key, value in given.items():
        if ".query." in key:
            value = torch.cat([given[key.replace("query", x)] for x in ("query", "key", "value")])
        for old, new in renamed.items():
            key = key.replace(old, new)
        state[key] = value
    model = timm.create_model("vit_small_patch14_dinov2", img_size=side * 14).eval()
    model.load_state_dict({key: state[key] for key in model.state_dict()})
    return model.forward_features(pixels)[:, 1:].unflatten(1, (side, side))


def write_references(folder):
    import torch
    from torchvision.transforms.functional import normalize

    torch.manual_seed(0)
    networks = {name: torchvision_features(name, folder) for name in TORCHVISION}
    networks |= {f"hf://{name}": preset_features(name) for name in PRESETS}
    networks[f"hf://{DINOV2}"] = dinov2_features
    references = {}
    for size in SIZES:
        pixels = torch.from_numpy(frames(size)).permute(0, 3, 1, 2) / 255
        pixels = normalize(pixels, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        with torch.no_grad():
            references |= {f"{name} {size}": run(pixels).numpy() for name, run in networks.items()}
    np.savez(folder / "references.npz", **references)


def compare(folder):
    from leukemia_tf.models.backbones import build_backbone

    worst = 0.0
    for key, expected in np.load(folder / "references.npz").items():
        name, size = key.split()
        weights = str(folder / f"{name}.safetensors") if name in TORCHVISION else "imagenet"
        ours = np.asarray(build_backbone(name, int(size), weights)(frames(int(size))))
        error = np.abs(ours - expected).max() / np.abs(expected).max()
        worst = max(worst, error)
        print(f"{name:32}{size:>4} px  {ours.shape[1:]!s:16} largest error / peak {error:.1e}")
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch_python", default=sys.executable)
    parser.add_argument("--references", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.references:
        return write_references(options.references)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([options.torch_python, __file__, f"--references={folder}"], check=True)
        if not compare(Path(folder)) < TOLERANCE:
            sys.exit(f"An error is over {TOLERANCE}.")


if __name__ == "__main__":
    main()
