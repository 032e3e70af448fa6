"""Builds the Features workload, once: the CIFAR images through a frozen ResNet-18.

It needs `torch`, `safetensors` and `huggingface_hub`, and downloads the model's weights.
"""

from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional

from benchmarks import cells, datasets

MODEL, IMAGE_SIZE, BATCH_SIZE = "timm/resnet18.a1_in1k", 80, 100
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def pooled_stages(x: torch.Tensor, weights: dict[str, torch.Tensor]) -> torch.Tensor:
    """The average-pooled outputs of stages 3 and 4, joined: 768 values for each image."""

    def convolve(x: torch.Tensor, conv: str, norm: str, stride: int) -> torch.Tensor:
        kernel = weights[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        mean, variance, scale, shift = (weights[f"{norm}.{part}"] for part in parts)
        return functional.batch_norm(x, mean, variance, scale, shift)

    x, pooled = functional.max_pool2d(convolve(x, "conv1", "bn1", 2).relu(), 3, 2, 1), []
    for stage in (1, 2, 3, 4):
        for block in (0, 1):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            inner = convolve(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
            if stride == 2:
                x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = (x + convolve(inner, f"{name}.conv2", f"{name}.bn2", 1)).relu()
        pooled.append(x.mean(dim=(2, 3)))
    return torch.cat(pooled[2:], dim=1)


def embed(images: np.ndarray, weights: dict[str, torch.Tensor]) -> np.ndarray:
    batches = []
    for start in range(0, len(images), BATCH_SIZE):
        pixels = (images[start : start + BATCH_SIZE] / 255 - IMAGENET_MEAN) / IMAGENET_STD
        x = torch.from_numpy(pixels.astype("float32")).permute(0, 3, 1, 2)
        x = functional.interpolate(x, IMAGE_SIZE, mode="bilinear")
        batches.append(pooled_stages(x, weights).numpy())
    return np.concatenate(batches)


def build(folder: Path) -> None:
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    images = datasets.cifar_pixels(folder)
    x, x_test = embed(images.x, weights), embed(images.x_test, weights)
    mean, std = x.mean(axis=0), x.std(axis=0) + 1e-6
    np.savez(
        folder / "cifar10n" / "features.npz",
        x=(x - mean) / std,
        x_test=(x_test - mean) / std,
        y_test=images.y_test,
    )


if __name__ == "__main__":
    build(cells.parser(__doc__).parse_args().data)
