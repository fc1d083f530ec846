"""Measures the peak resident memory of `runtime synthesize` on two threads, on Linux.

    python benches/memory.py      prints a line for each size; exits with 1 past the bound

The bound is 64 MB plus 48 bytes for each RGB pixel.
"""

import json
import os
import sys
import tempfile
import time

from commands import MODELS, command

SIZES = ((256, 256), (512, 512), (1000, 1000), (2048, 2048), (4096, 4096))


def measure(width: int, height: int, folder: str) -> bool:
    flags = ("--size", f"{width}x{height}", "--threads", 2, "-o", f"{folder}/out.png")
    line = command("runtime", "synthesize", MODELS / "bricks.onnx", *flags)
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(line[0], line, os.environ), 0)
    seconds = round(time.perf_counter() - began, 2)
    peak, bound = usage.ru_maxrss * 1024 / 1e6, 64 + 48 * width * height / 1e6
    met = status == 0 and peak <= bound
    report = {
        "size": f"{width}x{height}",
        "seconds": seconds,
        "peak_mb": round(peak),
        "bound_mb": round(bound),
    }
    print(json.dumps({**report, "met": met}), flush=True)
    return met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = [measure(*size, scratch) for size in SIZES]
    sys.exit(not all(results))
