"""Times a texture fit as one process on two threads, and as two ranks on one thread each.

    python benches/ranks.py OUT [FLAG...]      needs `cargo build --release --features mpi`

It has no target.
"""

import re
import subprocess
import time

from commands import MODELS, command, out_and_flags, report

LAUNCHERS = {1: [], 2: ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]}

if __name__ == "__main__":
    folder, flags = out_and_flags(__doc__)
    for ranks, launcher in LAUNCHERS.items():
        own = ["--updates", 600, "--threads", 2 // ranks, "-o", folder / "model.onnx"]
        line = [*launcher, *command("trainer", "fit", MODELS / "gravel.png", *own, *flags)]
        began = time.perf_counter()
        said = subprocess.run(line, capture_output=True, text=True, check=True).stderr
        seconds = round(time.perf_counter() - began, 1)
        share = re.search(r"spent ([\d.]+)%", said)
        report(True, ranks=ranks, seconds=seconds, percent_communicating=share and float(share[1]))
