"""Draws docs/pictures/textures.jpg: each photo above a fresh sample of its model in models/."""

import tempfile

from commands import MODELS, ROOT, run
from PIL import Image

NAMES = ("gravel", "grass", "bricks", "ground")
WIDTH, HEIGHT, GAP = 384, 256, 8

if __name__ == "__main__":
    sheet = Image.new("RGB", (len(NAMES) * (WIDTH + GAP) - GAP, 3 * HEIGHT + GAP), "white")
    with tempfile.TemporaryDirectory() as folder:
        for column, name in enumerate(NAMES):
            left, sample = column * (WIDTH + GAP), f"{folder}/{name}.png"
            run(
                "runtime",
                "synthesize",
                MODELS / f"{name}.onnx",
                "--size",
                f"{WIDTH}x{2 * HEIGHT}",
                "-o",
                sample,
            )
            sheet.paste(Image.open(MODELS / f"{name}.png").crop((0, 0, WIDTH, HEIGHT)), (left, 0))
            sheet.paste(Image.open(sample), (left, HEIGHT + GAP))
    sheet.save(ROOT / "docs/pictures/textures.jpg", quality=88)
