"""Draws docs/pictures/textures.jpg and repair.jpg from the models in models/.

It needs `cargo install texture-synthesis-cli --locked`.
"""

import subprocess
import tempfile
from pathlib import Path

from commands import MODELS, ROOT, run
from PIL import Image, ImageDraw

NAMES = ("gravel", "grass", "bricks", "ground")
WIDTH, HEIGHT, GAP = 384, 256, 8


def sample(folder: Path, name: str, *flags: object) -> Image.Image:
    run("runtime", "synthesize", MODELS / f"{name}.onnx", "-o", folder / "out.png", *flags)
    return Image.open(folder / "out.png").copy()


def beside_peer(folder: Path, name: str) -> list[Image.Image]:
    photo, size = MODELS / f"{name}.png", f"{WIDTH}x{HEIGHT}"
    flags = ["--tiling", "--no-progress", "--out-size", size, "-o", str(folder / "peer.png")]
    subprocess.run(["texture-synthesis", *flags, "generate", str(photo)], check=True)
    peer = Image.open(folder / "peer.png").copy()
    return [Image.open(photo), sample(folder, name, "--size", size), peer]


def inpainted(folder: Path) -> list[Image.Image]:
    photo = Image.open(MODELS / "bricks.png")
    mask = Image.new("L", photo.size)
    ImageDraw.Draw(mask).ellipse((110, 60, 290, 190), 255)
    photo.paste("white", mask=mask)
    photo.save(folder / "photo.png")
    mask.save(folder / "mask.png")
    flags = ("--init", folder / "photo.png", "--mask", folder / "mask.png")
    return [photo, sample(folder, "bricks", *flags)]


def tiled(folder: Path) -> list[Image.Image]:
    photo = Image.open(MODELS / "gravel.png").crop((0, 0, WIDTH // 2, 180))
    photo.save(folder / "photo.png")
    pictures = []
    for tile in (photo, sample(folder, "gravel", "--init", folder / "photo.png", "--make-tile")):
        pictures.append(Image.new("L", (WIDTH, HEIGHT)))
        for corner in ((x, y) for x in (0, tile.width) for y in (-50, tile.height - 50)):
            pictures[-1].paste(tile, corner)
    return pictures


def sketched(folder: Path) -> list[Image.Image]:
    sketch = Image.new("L", (WIDTH, HEIGHT), 230)
    ImageDraw.Draw(sketch).line((0, 220, 130, 60, 250, 190, 384, 30), 0, 60, "curve")
    sketch.save(folder / "sketch.png")
    return [sketch, sample(folder, "grass", "--init", folder / "sketch.png")]


def save(name: str, columns: list[list[Image.Image]]) -> None:
    sides = (len(columns) * (WIDTH + GAP) - GAP, len(columns[0]) * (HEIGHT + GAP) - GAP)
    sheet = Image.new("RGB", sides, "white")
    for column, pictures in enumerate(columns):
        for row, picture in enumerate(pictures):
            corner = (column * (WIDTH + GAP), row * (HEIGHT + GAP))
            sheet.paste(picture.crop((0, 0, WIDTH, HEIGHT)), corner)
    sheet.save(ROOT / f"docs/pictures/{name}.jpg", quality=88)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        save("textures", [beside_peer(Path(scratch), name) for name in NAMES])
        save("repair", [job(Path(scratch)) for job in (inpainted, tiled, sketched)])
