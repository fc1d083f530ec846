"""Measures the trainer's peak memory on 60,000 and 600,000 images of 28x28 bytes.

    python benches/loading.py OUT      needs GNU time, and 1 GB of disk

Exits with 1 if the peak grows by more than 1.25 bytes for each further byte of images.
"""

import struct
import sys

import numpy as np
from commands import out_and_flags, peak_memory, report
from fashion import fashion_images

if __name__ == "__main__":
    out, _ = out_and_flags(__doc__)
    results = []
    for name in ("images.npy", "images.idx"):
        stored, peaks = [], []
        for copies in (1, 10):
            images, path = np.tile(fashion_images(), (copies, 1, 1)), out / name
            if name.endswith("npy"):
                np.save(path, images)
            else:
                path.write_bytes(struct.pack(">4I", 0x803, *images.shape) + images.tobytes())
            stored.append(round(path.stat().st_size / 1e6))
            flags = ("-o", out / "model.onnx", "--updates", 5)
            peaks.append(round(peak_memory("trainer", "fit", path, *flags)))
            path.unlink()
        met = peaks[1] - peaks[0] <= 1.25 * (stored[1] - stored[0])
        results.append(report(met, file=name, stored_mb=stored, peak_mb=peaks))
    sys.exit(not all(results))
