"""Times a Langevin step at 256x256 on one thread, beside stock tract and ONNX Runtime.

    python benches/speed.py      prints a line for each model: median milliseconds

Ours is a whole step, noise included. ONNX Runtime's is only `gradient`, from the same file.
The contenders take turns, so that a busy spell slows them all. Exits with 1 if a target is missed.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from commands import MODELS, report, run

SIDE = 256
ROUNDS = 7


def ours(model: Path, *flags: object) -> Callable[[], float]:
    arguments = ("bench", model, "--size", f"{SIDE}x{SIDE}", "--json", *flags)
    return lambda: float(json.loads(run("runtime", *arguments))["step_ms"])


def onnx_runtime(model: Path) -> Callable[[], float]:
    # The library reads this as it loads.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    card = json.loads(session.get_modelmeta().custom_metadata_map["deepframe"])
    x = np.random.default_rng(0).standard_normal((1, len(card["channels"]), SIDE, SIDE), np.float32)
    inputs = {
        "x": x,
        "mean": np.zeros_like(x),
        "level": np.array(len(card["levels"]) - 1, np.int64),
    }

    def once() -> float:
        began = time.perf_counter()
        session.run(["gradient"], inputs)
        return 1e3 * (time.perf_counter() - began)

    return lambda: statistics.median(once() for _ in range(15))


def compare(name: str) -> bool:
    model = MODELS / f"{name}.onnx"
    contenders = {
        "tuned": ours(model, "--threads", 1),
        "tuned f32": ours(model, "--threads", 1, "--precision", "f32"),
        "tuned f16": ours(model, "--threads", 1, "--precision", "f16"),
        "stock": ours(model, "--threads", 1, "--kernels", "stock"),
        "onnxruntime": onnx_runtime(model),
        "tuned, 2 threads": ours(model, "--threads", 2),
    }
    rounds = [{key: time_it() for key, time_it in contenders.items()} for _ in range(ROUNDS)]
    ms = {key: round(statistics.median(times[key] for times in rounds), 1) for key in contenders}
    met = (
        ms["stock"] >= 2.5 * ms["tuned f32"]
        and ms["tuned f32"] < ms["onnxruntime"]
        and ms["tuned"] <= min(ms["tuned f32"], ms["tuned f16"])
    )
    return report(met, model=name, **ms)


if __name__ == "__main__":
    results = [compare(name) for name in ("bricks", "gravel")]
    sys.exit(not all(results))
