"""Trains every family by each of its rules, and scores fresh samples. Lower is better.

    python benches/rules.py OUT [FAMILY [RULE [FLAG...]]]      flags go to `trainer fit`

Exits with 1 if another rule beats a family's default.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import frame
import tables
import texture_score
from commands import MODELS, fit, out_and_flags, report, run, synthesize
from fashion import TRAINING_IMAGES
from object_score import COUNT, score

CHAIN_RULES = ("short-run", "persistent", "cd")
Measure = Callable[[Path, list[str]], tuple[int, float]]


def texture_distance(model: Path, flags: list[str]) -> tuple[int, float]:
    photo, sample = MODELS / "gravel.png", model.with_suffix(".png")
    seconds = fit(photo, model, *flags)
    run("runtime", "synthesize", model, "-o", sample)
    return seconds, texture_score.score(str(photo), str(sample))["distance"]


def worst_histogram(model: Path, flags: list[str]) -> tuple[int, float]:
    seconds = fit(frame.PHOTO, model, *flags)
    return seconds, max(result["worst"] for result in frame.fresh_distances(model))


def frechet(model: Path, flags: list[str]) -> tuple[int, float]:
    seconds = fit(TRAINING_IMAGES, model, *flags)
    return seconds, score(synthesize(model, "--count", COUNT))["frechet"]


def ring_divergence(model: Path, flags: list[str]) -> tuple[int, float]:
    figures = tables.eight_gaussians(model, flags)
    return int(figures["seconds"]), figures["kl"]


# The default rule comes first.
FAMILIES: dict[str, tuple[Measure, tuple[str, ...]]] = {
    "texture": (texture_distance, CHAIN_RULES),
    "frame": (worst_histogram, CHAIN_RULES),
    "object": (frechet, CHAIN_RULES),
    "frame-object": (frechet, CHAIN_RULES),
    "mlp": (ring_divergence, ("nce", *CHAIN_RULES)),
}


def compare(family: str, only: list[str], out: Path, flags: list[str]) -> bool:
    measure, rules = FAMILIES[family]
    results = {
        rule: measure(out / f"{family}-{rule}.onnx", ["--model", family, "--rule", rule, *flags])
        for rule in only or rules
    }
    scores = [figure for _, figure in results.values()]
    return report(scores[0] == min(scores), family=family, **results)


if __name__ == "__main__":
    folder, rest = out_and_flags(__doc__)
    met = [compare(family, rest[1:2], folder, rest[2:]) for family in rest[:1] or FAMILIES]
    sys.exit(not all(met))
