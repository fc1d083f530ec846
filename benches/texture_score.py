"""Score synthesized textures against their exemplar. Needs numpy, scipy, pillow and timm.

    texture_score.py EXEMPLAR SAMPLE...      prints one JSON line per sample

distance  Relative error, in percent, of the feature covariances of a pretrained ResNet-18
          (stem and first two stages). Lower is better. Compare samples of one size only.
copied    Share of the sample's 16x16 patches that correlate above 0.95 with some patch of
          the exemplar. A model that learned the texture scores near 0; a collage does not.
seam      Step across the wrap-around edge over the mean interior step, for the worse axis.
          Near 1 when the sample tiles.
"""

import functools
import json
import sys

import numpy as np
import timm
import torch
from PIL import Image
from scipy import signal


def load(path: str) -> np.ndarray:
    image: Image.Image = Image.open(path)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype("u1"))
    return np.asarray(image.convert("RGB"), "f")


@functools.cache
def network() -> torch.nn.Module:
    return timm.create_model(
        "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(0, 1, 2)
    ).eval()


@torch.no_grad()
def covariances(image: np.ndarray) -> list[torch.Tensor]:
    x = torch.tensor(image / 255).permute(2, 0, 1)[None]
    return [torch.cov(f[0, :, 3:-3, 3:-3].flatten(1)) for f in network()((x - 0.45) / 0.226)]


def distance(exemplar: np.ndarray, sample: np.ndarray) -> float:
    pairs = zip(covariances(exemplar), covariances(sample), strict=True)
    return float(100 * np.mean([(a - b).norm() / a.norm() for a, b in pairs]))


def copied(exemplar: np.ndarray, sample: np.ndarray, side: int = 16, tries: int = 200) -> float:
    rng = np.random.default_rng(0)
    source, made = (x.mean(2, dtype="d") for x in (exemplar, sample))
    box = np.ones((side, side))
    sums, squares = (signal.fftconvolve(x, box, "valid") for x in (source, source**2))
    norms = np.sqrt(np.maximum(squares - sums**2 / side**2, 1e-6))
    hits = 0
    for _ in range(tries):
        row, col = (rng.integers(n - side + 1) for n in made.shape)
        patch = made[row : row + side, col : col + side]
        patch = patch - patch.mean()
        match = signal.fftconvolve(source, patch[::-1, ::-1], "valid") / norms
        hits += match.max() > 0.95 * np.linalg.norm(patch) + 1e-6
    return hits / tries


def seam(sample: np.ndarray) -> float:
    return max(
        np.abs(x[0] - x[-1]).mean() / max(np.abs(np.diff(x, axis=0)).mean(), 1e-9)
        for x in (sample, sample.swapaxes(0, 1))
    )


def score(exemplar_path: str, sample_path: str) -> dict[str, float]:
    exemplar, sample = load(exemplar_path), load(sample_path)
    return {
        "distance": round(float(distance(exemplar, sample)), 1),
        "copied": round(float(copied(exemplar, sample)), 3),
        "seam": round(float(seam(sample)), 2),
    }


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for path in sys.argv[2:]:
        print(json.dumps({"sample": path, **score(sys.argv[1], path)}))
