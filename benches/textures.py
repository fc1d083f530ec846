"""Trains each texture with default flags, and scores fresh 512x512 samples from the files.

    python benches/textures.py OUT [SEED...]      keeps its files in OUT; prints a line for each fit

Exits with 1 if a fit misses a target.
"""

import sys
from pathlib import Path

from commands import MODELS, fit, out_and_flags, report, run
from texture_score import score

DISTANCE_TARGETS = {"gravel": 19, "grass": 25, "bricks": 28, "ground": 22}
SEEDS = (0, 1, 2)


def fit_and_score(name: str, seed: int, out: Path) -> bool:
    photo, stem = MODELS / f"{name}.png", out / f"{name}-{seed}"
    seconds = fit(photo, Path(f"{stem}.f32.onnx"), "--seed", seed)
    run("trainer", "export", f"{stem}.f32.onnx", "--f16", "-o", f"{stem}.f16.onnx")
    scores = {}
    for precision in ("f32", "f16"):
        model, sample = f"{stem}.{precision}.onnx", f"{stem}.{precision}.png"
        run("runtime", "synthesize", model, "--precision", precision, "--seed", seed, "-o", sample)
        scores[precision] = score(str(photo), sample)
    met = (
        seconds <= 300
        and abs(scores["f32"]["distance"] - scores["f16"]["distance"]) <= 1
        and all(
            one["distance"] <= DISTANCE_TARGETS[name]
            and one["copied"] <= 0.02
            and one["seam"] <= 1.25
            for one in scores.values()
        )
    )
    return report(met, texture=name, seed=seed, seconds=seconds, **scores)


if __name__ == "__main__":
    folder, chosen = out_and_flags(__doc__)
    seeds = [int(seed) for seed in chosen] or SEEDS
    results = [fit_and_score(name, seed, folder) for seed in seeds for name in DISTANCE_TARGETS]
    sys.exit(not all(results))
