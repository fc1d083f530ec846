"""Learns a material, and compares the correlations between its channels with a fresh sample's.

    python benches/materials.py OUT MAP... [FLAG...]      exits with 1 past a gap of 0.1

It also draws OUT/material.jpg: each map above a fresh sample of it.
"""

import sys
from pathlib import Path

import numpy as np
from commands import fit, out_and_flags, report, run
from PIL import Image

WIDTH, HEIGHT, GAP = 384, 256, 8


def correlations(paths: list[Path]) -> np.ndarray:
    maps = [np.atleast_3d(np.asarray(Image.open(path), "f")) for path in paths]
    return np.corrcoef(np.concatenate([one.reshape(-1, one.shape[2]) for one in maps], 1).T)


if __name__ == "__main__":
    out, arguments = out_and_flags(__doc__)
    seconds = fit("--maps", out / "material.onnx", *arguments)
    run("runtime", "synthesize", out / "material.onnx", "--size", "1024x1024", "-o", out / "s.png")
    own = [path for path in map(Path, arguments) if path.is_file()]
    made = [out / f"s-{path.stem}.png" for path in own]
    sheet = Image.new("RGB", (len(own) * (WIDTH + GAP) - GAP, 2 * HEIGHT + GAP), "white")
    for row, paths in enumerate((own, made)):
        for column, path in enumerate(paths):
            half = Image.open(path).convert("RGB").reduce(2).crop((0, 0, WIDTH, HEIGHT))
            sheet.paste(half, (column * (WIDTH + GAP), row * (HEIGHT + GAP)))
    sheet.save(out / "material.jpg", quality=85)
    gap = float(np.abs(correlations(own) - correlations(made)).max())
    sys.exit(not report(gap <= 0.1, seconds=seconds, largest_gap=round(gap, 3)))
