"""Trains FRAME on gravel, and compares the filter histograms of fresh 256x256 samples with the photo's.

    python benches/frame.py OUT [FLAG...]      flags go to `trainer fit`

The filters are built here, apart from the trainer's. Exits with 1 if a target is missed.
"""

import sys
from pathlib import Path

import numpy as np
from commands import MODELS, fit, out_and_flags, report, synthesize
from PIL import Image
from scipy import signal

BINS, SAMPLES, SIDE = 15, 3, 256
PHOTO = MODELS / "gravel.png"
GRAVEL = np.asarray(Image.open(PHOTO).convert("L")) / 255


def bank() -> list[np.ndarray]:
    y, x = np.mgrid[-8:9, -8:9]
    square = x * x + y * y
    filters = [(2 - square / s**2) * np.exp(-square / (2 * s**2)) for s in (0.7, 1.4, 2.5)]
    for wavelength in (4, 8):
        for angle in np.arange(4) * np.pi / 4:
            phase = 2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / wavelength
            window = np.exp(-square / (2 * (0.4 * wavelength) ** 2))
            filters += [window * np.cos(phase), window * np.sin(phase)]
    return [(square == 0) * 1.0] + [taps - taps.mean() for taps in filters]


def distances(photo: np.ndarray, sample: np.ndarray) -> dict[str, float]:
    """Total variation. The outer bins take what lies beyond them."""
    each = []
    for taps in bank():
        responses = [signal.correlate(image, taps, "valid") for image in (photo, sample)]
        span = tuple(np.percentile(responses[0], [0.5, 99.5]))
        a, b = (np.histogram(np.clip(r, *span), BINS, span)[0] / r.size for r in responses)
        each.append(np.abs(a - b).sum() / 2)
    return {"worst": round(float(max(each)), 3), "mean": round(float(np.mean(each)), 3)}


def fresh_distances(model: Path) -> list[dict[str, float]]:
    fresh = synthesize(model, "--size", f"{SIDE}x{SIDE}", "--count", SAMPLES)
    return [distances(GRAVEL, sample[..., 0].clip(0, 1)) for sample in fresh]


def matches(result: dict[str, float]) -> bool:
    return result["worst"] <= 0.06 and result["mean"] <= 0.03


def gaussian_like(photo: np.ndarray) -> np.ndarray:
    noise = np.fft.rfft2(np.random.default_rng(0).standard_normal(photo.shape))
    spectrum = np.abs(np.fft.rfft2(photo - photo.mean())) / np.sqrt(photo.size)
    return (photo.mean() + np.fft.irfft2(noise * spectrum, photo.shape))[:SIDE, :SIDE]


if __name__ == "__main__":
    out, flags = out_and_flags(__doc__)
    seconds = fit(PHOTO, out / "frame.onnx", "--model", "frame", *flags)
    results = fresh_distances(out / "frame.onnx")
    control = distances(GRAVEL, gaussian_like(GRAVEL))
    met = seconds <= 600 and all(map(matches, results)) and not matches(control)
    sys.exit(not report(met, seconds=seconds, samples=results, gaussian=control))
