"""Runs the release binaries for the benchmarks."""

import os
import subprocess
from pathlib import Path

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
