"""Zalando Research's Fashion-MNIST, from Debian's dataset-fashion-mnist."""

import gzip
from pathlib import Path

import numpy as np

FOLDER = Path("/usr/share/datasets/fashion-mnist")
TRAINING_IMAGES = FOLDER / "train-images-idx3-ubyte.gz"


def read(name: str, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((FOLDER / name).read_bytes()), "u1", offset=header)


def fashion_images(part: str = "train") -> np.ndarray:
    return read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)


def fashion_labels() -> np.ndarray:
    return read("train-labels-idx1-ubyte.gz", 8)
