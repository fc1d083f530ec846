"""Measures the time and peak memory of `runtime unmix` on 100,000 and 1,000,000 rows.

    python benches/unmix.py OUT      needs GNU time

Exits with 1 if ten times the rows take more than 5 MB more.
"""

import sys
import time

import numpy as np
from commands import fit, out_and_flags, peak_memory, report
from sources import Case, draw

if __name__ == "__main__":
    out, _ = out_and_flags(__doc__)
    rows, model = draw(Case(rows=100_000), 0).rows, out / "model.onnx"
    np.save(out / "train.npy", rows[:3000])
    fit(out / "train.npy", model, "--clusters", 15, "--updates", 200, "--restarts", 1)
    results = []
    for ending in (".csv", ".npy"):
        peaks, source = [], out / f"rows{ending}"
        for copies in (1, 10):
            if ending == ".csv":
                np.savetxt(source, np.tile(rows, (copies, 1)), "%.7g", ",")
            else:
                np.save(source, np.tile(rows, (copies, 1)))
            began = time.perf_counter()
            peaks.append(
                round(peak_memory("runtime", "unmix", model, source, "-o", out / f"out{ending}"))
            )
        seconds = round(time.perf_counter() - began, 1)
        results.append(
            report(peaks[1] <= peaks[0] + 5, file=ending, peak_mb=peaks, seconds=seconds)
        )
    sys.exit(not all(results))
