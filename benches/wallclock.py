"""Times `runtime synthesize` from process start to PNG.

    python benches/wallclock.py      needs `cargo install texture-synthesis-cli --locked`

It is timed beside texture-synthesis, at growing sizes, up to its first step, and for windows.
Exits with 1 if a target is missed.
"""

import subprocess
import sys
import tempfile
import time
from statistics import median

from commands import MODELS, command, report

NAMES = ("gravel", "grass", "bricks", "ground")
TURNS = 3


def seconds(line: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(line, check=True, capture_output=True)
    return time.perf_counter() - began


def ours(out: str, name: str, *flags: object) -> float:
    line = command("runtime", "synthesize", MODELS / f"{name}.onnx", "-o", out, *flags)
    return median(seconds(line) for _ in range(TURNS))


def beside_peer(out: str, name: str, threads: int) -> bool:
    flags = ["--tiling", "--no-progress", "--out-size", "512", "--threads", str(threads), "-o", out]
    peer = seconds(["texture-synthesis", *flags, "generate", str(MODELS / f"{name}.png")])
    own = ours(out, name, "--threads", threads)
    figures = {"peer_s": round(peer, 1), "ours_s": round(own, 2), "ratio": round(peer / own, 1)}
    return report(peer >= 15 * own, texture=name, threads=threads, **figures)


def scaling(out: str) -> bool:
    sides = (512, 1024, 2048, 4096)
    micros = {
        side: 1e6 * ours(out, "bricks", "--size", f"{side}x{side}") / side**2 for side in sides
    }
    met = all(abs(value / micros[512] - 1) <= 0.25 for value in micros.values())
    return report(met, microseconds_a_pixel={side: round(us, 2) for side, us in micros.items()})


def start(out: str) -> bool:
    """A whole run of one step a level on a tiny canvas takes longer than reaching the first step."""
    ms = 1e3 * ours(out, "bricks", "--size", "64x64", "--steps", 1)
    return report(ms < 100, one_step_at_every_level_ms=round(ms))


def windows(out: str) -> None:
    for canvas in ("512x512", "16384x16384", "1000000x1000000", "1000000000x1000000000"):
        taken = ours(out, "bricks", "--size", canvas, "--window", "0,0,512x512")
        report(True, canvas=canvas, window="512x512", seconds=round(taken, 2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        picture = f"{folder}/out.png"
        results = [beside_peer(picture, name, threads) for threads in (1, 2) for name in NAMES]
        results += [scaling(picture), start(picture)]
        windows(picture)
    sys.exit(not all(results))
