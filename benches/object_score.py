"""Score Fashion-MNIST samples. Needs numpy, scipy, torch and Debian's dataset-fashion-mnist.

    object_score.py SAMPLES.npy      2,000 images of 28x28, floats in 0..1 or bytes

Trains a small classifier (seeded, under a minute) and prints, as JSON, the Frechet distance
to the test set in its features and the share of the rarest class. Real training images and a
full-covariance Gaussian are scored too, as the two ends of the scale.
"""

import functools
import json
import sys

import numpy as np
import torch
from fashion import fashion_images, fashion_labels
from scipy import linalg
from torch import nn

COUNT = 2000


def as_images(array: np.ndarray) -> torch.Tensor:
    scale = 255 if array.dtype == np.uint8 else 1
    return torch.tensor(array.reshape(-1, 1, 28, 28) / scale).float().clamp(0, 1)


@functools.cache
def classifier() -> nn.Sequential:
    images, labels = as_images(fashion_images()), torch.tensor(fashion_labels()).long()
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Conv2d(1, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(),
        nn.Flatten(), nn.Linear(800, 64), nn.ReLU(), nn.Linear(64, 10),
    )  # fmt: skip
    adam = torch.optim.Adam(net.parameters(), 2e-3)
    for _ in range(2000):
        batch = torch.randint(len(images), (128,))
        adam.zero_grad()
        nn.functional.cross_entropy(net(images[batch]), labels[batch]).backward()
        adam.step()
    return net.requires_grad_(False)


def score(samples: np.ndarray) -> dict[str, float]:
    net, test, images = classifier(), as_images(fashion_images("t10k")), as_images(samples[:COUNT])
    a, b = (net[:-1](x).double().numpy() for x in (test, images))
    ca, cb = (np.cov(x.T) + 1e-6 * np.eye(x.shape[1]) for x in (a, b))
    frechet = ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(
        ca + cb - 2 * linalg.sqrtm(ca @ cb).real
    )
    shares = np.bincount(net(images).argmax(1), minlength=10) / len(b)
    return {"frechet": round(float(frechet), 2), "rarest_class": round(float(shares.min()), 3)}


def ends_of_scale() -> dict[str, dict[str, float]]:
    flat = as_images(fashion_images()).flatten(1).double().numpy()
    gaussian = np.random.default_rng(0).multivariate_normal(flat.mean(0), np.cov(flat.T), COUNT)
    return {"real": score(fashion_images()), "gaussian": score(gaussian)}


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(json.dumps({"samples": score(np.load(sys.argv[1])), **ends_of_scale()}))
