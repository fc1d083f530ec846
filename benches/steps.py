"""Times a whole Langevin step beside the fastest peer's gradient, on one core and on two.

    python benches/steps.py OUT      prints a line for each workload, on x86-64

benches/peers.py defines the workloads and times the peers. Both sides are pinned to the same cores
and take turns, and each figure is the median of three turns. Exits with 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from commands import ROOT, out_and_flags, report, run

TARGETS = {"pyramid": 1.7, "frame": 1.7, "classic": 1.15, "object": 1.15, "mlp": 1.0}
COUNTS = {"object": 16, "mlp": 1024}
MEAN_TARGETS = {"f32": 2.0, "auto": 3.0}
OURS = {
    "f32": ("--precision", "f32"),
    "auto": (),
    "avx2_f32": ("--precision", "f32", "--kernels", "avx2"),
    "avx2_auto": ("--kernels", "avx2"),
}
TURNS = 3


def make_model(name: str, out: Path) -> None:
    model = out / f"{name}.model.onnx"
    if name == "mlp":
        np.save(out / "rows.npy", np.random.default_rng(0).standard_normal((500, 2), "f"))
        run("trainer", "fit", out / "rows.npy", "--model", "mlp", "--updates", 20, "-o", model)
    else:
        run("trainer", "import", out / f"{name}.onnx", "-o", model)


def take_turn(out: Path, threads: int) -> dict[str, dict[str, float]]:
    """Each workload's milliseconds: each peer's, ours in each precision, and the matrix product's."""
    line = [sys.executable, ROOT / "benches/peers.py", out, str(threads)]
    times = {}
    for name, peers in json.loads(subprocess.check_output(list(map(str, line)))).items():
        make_model(name, out)
        bench = ("bench", out / f"{name}.model.onnx", "--count", COUNTS.get(name, 1), "--json")
        times[name] = {**peers["peers_ms"], "matmul": peers.get("matmul_rate_ms", 0)}
        for key, flags in OURS.items():
            result = run("runtime", *bench, "--threads", threads, *flags)
            times[name][key] = json.loads(result)["step_ms"]
    return times


def compare(out: Path, threads: int) -> bool:
    turns = [take_turn(out, threads) for _ in range(TURNS)]
    ratios: dict[str, list[float]] = {precision: [] for precision in OURS}
    met = True
    for name, target in TARGETS.items():
        ms = {key: median(turn[name][key] for turn in turns) for key in turns[0][name]}
        ours, matmul = {key: ms.pop(key) for key in OURS}, ms.pop("matmul")
        peer = min(ms, key=ms.__getitem__)
        figures = {f"{key}_ms": round(value, 2) for key, value in {peer: ms[peer], **ours}.items()}
        figures |= {f"{key}_ratio": round(ms[peer] / value, 2) for key, value in ours.items()}
        if matmul:
            figures["f32_share_of_matmul_rate"] = round(matmul / ours["f32"], 2)
            for precision, value in ours.items():
                ratios[precision].append(ms[peer] / value)
        met &= report(ms[peer] >= target * ours["f32"], workload=name, threads=threads, **figures)
    for precision, each in ratios.items():
        mean, target = geometric_mean(each), MEAN_TARGETS.get(precision, 0)
        met &= report(mean >= target, precision=precision, threads=threads, mean=round(mean, 2))
    return met


if __name__ == "__main__":
    folder, _ = out_and_flags(__doc__)
    cores, results = sorted(os.sched_getaffinity(0)), []
    for count in (1, 2):
        os.sched_setaffinity(0, cores[:count])
        results.append(compare(folder, count))
    sys.exit(not all(results))
