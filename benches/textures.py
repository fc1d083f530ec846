"""Trains each texture, and scores three fresh 512x512 samples in each precision.

    python benches/textures.py OUT [FLAG...]      keeps its files in OUT; flags go to `trainer fit`

With `models` for OUT it scores the models there, and trains nothing.
Exits with 1 if a texture misses a target.
"""

import sys
import tempfile
from pathlib import Path
from statistics import mean

from commands import MODELS, fit, out_and_flags, report, run
from texture_score import distance, load, score

# For default flags, and for `--quality high`.
DISTANCE_TARGETS = {"gravel": (14, 12), "grass": (17, 12.5), "bricks": (20, 16), "ground": (14, 10)}
SECONDS = (300, 1200)
SEEDS = (0, 1, 2)


def fit_and_score(name: str, out: Path, flags: list[str], sample: str) -> bool:
    photo, model, tier = str(MODELS / f"{name}.png"), out / f"{name}.onnx", int("high" in flags)
    seconds = 0 if out.samefile(MODELS) else fit(photo, model, *flags)

    def made(seed: int, precision: str) -> str:
        run("runtime", "synthesize", model, "--precision", precision, "--seed", seed, "-o", sample)
        return sample

    scores = [score(photo, made(seed, "auto")) for seed in SEEDS]
    means = {key: round(mean(one[key] for one in scores), 2) for key in scores[0]}
    others = {
        precision: round(mean(distance(load(photo), load(made(s, precision))) for s in SEEDS), 2)
        for precision in ("f32", "f16")
    }
    met = (
        seconds <= SECONDS[tier]
        and means["distance"] <= DISTANCE_TARGETS[name][tier]
        and means["copied"] <= 0.02
        and means["seam"] <= 1.25
        and all(abs(other - means["distance"]) <= 1 for other in others.values())
    )
    return report(met, texture=name, seconds=seconds, **means, **others)


if __name__ == "__main__":
    folder, extra = out_and_flags(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        picture = f"{scratch}/sample.png"
        results = [fit_and_score(name, folder, extra, picture) for name in DISTANCE_TARGETS]
    sys.exit(not all(results))
