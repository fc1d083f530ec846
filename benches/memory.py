"""Measures the peak resident memory of `runtime synthesize` on two threads, with GNU time.

    python benches/memory.py      prints a line for each size; exits with 1 past the bound

The bound is 64 MB plus 48 bytes for each RGB pixel.
"""

import sys
import tempfile
import time

from commands import MODELS, peak_memory, report

SIZES = ((256, 256), (512, 512), (1000, 1000), (2048, 2048), (4096, 4096))


def measure(width: int, height: int, folder: str) -> bool:
    flags = ("--size", f"{width}x{height}", "--threads", 2, "-o", f"{folder}/out.png")
    began = time.perf_counter()
    peak = peak_memory("runtime", "synthesize", MODELS / "bricks.onnx", *flags)
    seconds, bound = round(time.perf_counter() - began, 2), 64 + 48 * width * height / 1e6
    figures = {"seconds": seconds, "peak_mb": round(peak), "bound_mb": round(bound)}
    return report(peak <= bound, size=f"{width}x{height}", **figures)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = [measure(*size, scratch) for size in SIZES]
    sys.exit(not all(results))
