"""Times a whole update of the texture recipe beside the same in PyTorch, on two cores.

    python benches/training.py OUT      exits with 1 unless ours is 1.5 times as fast

Both learn one level of bricks. Ours is the difference between a long fit and a short one, so that
loading and the report cancel. PyTorch runs eagerly and compiled, and its better time counts.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch
from commands import MODELS, out_and_flags, report, run
from torch.nn import functional

LAYERS = ((3, 32, 3, 1), (32, 32, 4, 2), (32, 64, 4, 2))
CHAINS, CHAIN_SIDE, CROP_SIDE, STEPS = 2, 64, 96, 10
UPDATES, TURNS = 150, 3


class Texture(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Conv2d(*layer) for layer in LAYERS)
        self.heads = torch.nn.ParameterList(0.05 * torch.randn(layer[1]) for layer in LAYERS)
        self.squares = torch.nn.ParameterList(torch.zeros(layer[1]) for layer in LAYERS)

    def forward(self, x: torch.Tensor, wraps: bool) -> torch.Tensor:
        """The batch's mean F for one pixel."""
        total = torch.zeros(())
        for layer, head, square in zip(self.layers, self.heads, self.squares, strict=True):
            x = functional.pad(x, (1, 1, 1, 1), "circular") if wraps else x
            x = functional.leaky_relu(layer(x), 0.1)
            total = total + 12 * (x.mean((0, 2, 3)) @ head + 0.3 * (x * x).mean((0, 2, 3)) @ square)
        return total


def orthogonal(momentum: torch.Tensor) -> torch.Tensor:
    x = momentum.flatten(1) / momentum.norm()
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x.view_as(momentum)


def pytorch(compiled: bool) -> Callable[[], float]:
    net, photo = Texture(), torch.randn(CHAINS, 3, 512, 512)
    filters = {
        weights: torch.zeros_like(weights) for weights in net.parameters() if weights.ndim > 1
    }
    adam = torch.optim.Adam(
        [weights for weights in net.parameters() if weights.ndim == 1],
        1e-5,
        (0.5, 0.99),
        maximize=True,
    )
    average = [weights.detach().clone() for weights in net.parameters()]
    pull = torch.func.grad(lambda x: net(x, True) * CHAINS * CHAIN_SIDE**2)

    def step(x: torch.Tensor) -> torch.Tensor:
        return x + 0.1 * (pull(x) - x) + 0.02 * torch.randn_like(x)

    advance, score = (torch.compile(step), torch.compile(net)) if compiled else (step, net)

    def update() -> float:
        began, x = time.perf_counter(), torch.randn(CHAINS, 3, CHAIN_SIDE, CHAIN_SIDE)
        with torch.no_grad():
            for _ in range(STEPS):
                x = advance(x)
        crops = photo[..., :CROP_SIDE, :CROP_SIDE]
        net.zero_grad()
        (score(crops + 0.04 * torch.randn_like(crops), False) - score(x, True)).backward()
        adam.step()
        for weights, momentum in filters.items():
            weights.data += 1e-5 * orthogonal(momentum.lerp_(weights.grad, 0.5))
        for kept, weights in zip(average, net.parameters(), strict=True):
            kept.lerp_(weights.detach(), 0.01)
        return 1e3 * (time.perf_counter() - began)

    return lambda: median(update() for _ in range(UPDATES // 3))


def ours(out: Path) -> float:
    def seconds(updates: int) -> float:
        began, flags = time.perf_counter(), ("--levels", 1, "--threads", 2, "--device", "cpu")
        run(
            "trainer",
            "fit",
            MODELS / "bricks.png",
            "-o",
            out / "m.onnx",
            "--updates",
            updates,
            *flags,
        )
        return time.perf_counter() - began

    return 1e3 * (seconds(UPDATES + 10) - seconds(10)) / UPDATES


if __name__ == "__main__":
    folder, _ = out_and_flags(__doc__)
    torch.set_num_threads(2)
    contenders = {"ours": lambda: ours(folder), "eager": pytorch(False), "compiled": pytorch(True)}
    turns = [{key: time_it() for key, time_it in contenders.items()} for _ in range(TURNS)]
    ms = {key: round(median(turn[key] for turn in turns), 1) for key in contenders}
    ratio = min(ms["eager"], ms["compiled"]) / ms["ours"]
    sys.exit(not report(ratio >= 1.5, update_ms=ms, ratio=round(ratio, 2)))
