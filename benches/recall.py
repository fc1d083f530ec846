"""Measures `recall` as a memory of ten Fashion-MNIST images, one of each class, learned by `cd`.

    python benches/recall.py OUT [FLAG...]      flags go to `trainer fit`

A quarter of the pixels become uniform noise. A trial succeeds if the result is nearer its own
original than any other, with at most half the corruption's root mean square error.
Exits with 1 if a target is missed.
"""

import sys
from pathlib import Path

import numpy as np
from commands import fit, out_and_flags, report, run
from fashion import fashion_images, fashion_labels
from scipy import ndimage

SETS, TRIALS_EACH = 5, 10
UNTRAINED = ("--rule", "cd", "--updates", 1, "--learning-rate", 1e-12)


def successes(originals: np.ndarray, corrupted: np.ndarray, results: np.ndarray) -> int:
    own = np.arange(len(results)) % len(originals)
    errors = np.linalg.norm((results[:, None] - originals).reshape(len(results), 10, -1), axis=2)
    before = np.linalg.norm((corrupted - originals[own]).reshape(len(results), -1), axis=1)
    return int(((errors.argmin(1) == own) & (errors.min(1) <= before / 2)).sum())


def recalled(model: Path, inputs: Path) -> np.ndarray:
    run("runtime", "recall", model, inputs, "-o", model.with_suffix(".recalled.npy"))
    return np.load(model.with_suffix(".recalled.npy"))[..., 0]


def try_set(index: int, out: Path, flags: list[str]) -> dict[str, int]:
    labels, random = fashion_labels(), np.random.default_rng(index)
    originals = (
        fashion_images()[[random.choice(np.flatnonzero(labels == c)) for c in range(10)]] / 255
    )
    corrupted = np.tile(originals, (TRIALS_EACH, 1, 1))
    for image in corrupted:
        image.flat[random.permutation(image.size)[: image.size // 4]] = random.random(
            image.size // 4
        )
    data, inputs = out / f"ten{index}.npy", out / f"corrupted{index}.npy"
    np.save(data, originals)
    np.save(inputs, corrupted)
    model, untrained = out / f"memory{index}.onnx", out / "untrained.onnx"
    seconds = fit(data, model, "--rule", "cd", *flags)
    fit(data, untrained, *UNTRAINED)
    results = {
        "recall": recalled(model, inputs),
        "median": ndimage.median_filter(corrupted, (1, 3, 3)),
        "untrained": recalled(untrained, inputs),
    }
    return {
        "seconds": seconds,
        **{k: successes(originals, corrupted, v) for k, v in results.items()},
    }


if __name__ == "__main__":
    folder, fit_flags = out_and_flags(__doc__)
    sets = [try_set(index, folder, fit_flags) for index in range(SETS)]
    columns = {key: [one[key] for one in sets] for key in sets[0]}
    met = max(columns["seconds"]) <= 600 and sum(columns["recall"]) >= 0.9 * SETS * 10 * TRIALS_EACH
    sys.exit(not report(met, **columns))
