"""Runs the release binaries for the benchmarks."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "models"
BINARIES = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release"


def command(program: str, *arguments: object) -> list[str]:
    return [str(BINARIES / program), *map(str, arguments)]


def run(program: str, *arguments: object) -> str:
    """The command's output. A failure ends the benchmark with the command's own message."""
    result = subprocess.run(
        command(program, *arguments), capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        raise SystemExit(f"{program} {' '.join(map(str, arguments))}\n{result.stderr}")
    return result.stdout


def fit(data: object, model: Path, *flags: object) -> int:
    """Trains, and returns the seconds that it took."""
    began = time.perf_counter()
    run("trainer", "fit", data, "-o", model, *flags)
    return round(time.perf_counter() - began)


def synthesize(model: Path, *flags: object) -> np.ndarray:
    """Fresh samples, which are also kept beside the model."""
    run("runtime", "synthesize", model, "-o", model.with_suffix(".npy"), *flags)
    return np.load(model.with_suffix(".npy"))


def peak_memory(program: str, *arguments: object) -> float:
    """The command's peak resident megabytes, by GNU time. A child of ours would start at our own."""
    line = ["time", "--format", "%M", *command(program, *arguments)]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    return int(result.stderr.split()[-1]) * 1024 / 1e6


def out_and_flags(usage: str | None) -> tuple[Path, list[str]]:
    """A benchmark's arguments: a folder for its files, and any flags for `trainer fit`."""
    if len(sys.argv) < 2:
        sys.exit(usage)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    return Path(sys.argv[1]), sys.argv[2:]


def report(met: bool, **figures: object) -> bool:
    print(json.dumps({**figures, "met": bool(met)}), flush=True)
    return met
