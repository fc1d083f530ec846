"""Measures `mlp` as a density: eight Gaussians, two modes in ten dimensions, and Old Faithful.

    python benches/tables.py OUT [FLAG...]      flags go to `trainer fit`

Exits with 1 if a target is missed.
"""

import json
import sys
from pathlib import Path

import numpy as np
from commands import fit, out_and_flags, report, run, synthesize
from plotnine.data import faithful
from scipy.special import logsumexp
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold

ROWS, SAMPLES, GRID = 10_000, 4000, 400


def energies(model: Path, rows: np.ndarray) -> np.ndarray:
    np.save(model.with_name("rows.npy"), rows)
    lines = run("runtime", "score", model, model.with_name("rows.npy"), "--json").splitlines()
    # Outside a uniform reference the energy is null, which becomes NaN here.
    return np.nan_to_num(
        np.array([json.loads(line)["energy"] for line in lines], float), nan=np.inf
    )


def grid_around(rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Points that reach five deviations from the mean, and the area of one cell."""
    axes = [np.linspace(-5, 5, GRID) * column.std() + column.mean() for column in rows.T]
    return np.stack(np.meshgrid(*axes), -1).reshape(-1, 2), np.prod([a[1] - a[0] for a in axes])


def modes(
    model: Path, centres: np.ndarray, weights: np.ndarray, sd: float, flags: list[str]
) -> dict[str, float]:
    random = np.random.default_rng(0)
    rows = centres[random.choice(len(weights), ROWS, p=weights)]
    rows = rows + sd * random.standard_normal(rows.shape)
    np.savetxt(model.with_suffix(".csv"), rows, delimiter=",")
    seconds = fit(model.with_suffix(".csv"), model, *flags)

    def squares(points: np.ndarray) -> np.ndarray:
        return ((points[:, None] - centres) ** 2).sum(-1) / sd**2

    fresh = squares(synthesize(model, "--count", SAMPLES))
    error = np.abs(np.bincount(fresh.argmin(1), minlength=len(weights)) / SAMPLES - weights).max()
    figures = {"share_error": error, "spread": np.sqrt(fresh.min(1).mean() / rows.shape[1])}
    if rows.shape[1] == 2:
        points, _ = grid_around(rows)
        logs = (logsumexp(-squares(points) / 2, 1, b=weights), -energies(model, points))
        truth, learned = (log - logsumexp(log) for log in logs)
        figures["kl"] = (np.exp(truth) * (truth - learned)).sum()
    return {"seconds": seconds} | {name: round(float(value), 3) for name, value in figures.items()}


def judge(table: str, figures: dict[str, float]) -> bool:
    met = (
        figures["seconds"] <= 600
        and figures["share_error"] <= 0.03
        and figures.get("kl", 0) <= 0.05
    )
    return report(met, table=table, **figures)


def old_faithful(model: Path, flags: list[str]) -> None:
    """Held-out nats a row over five folds. The mixture's size is chosen by BIC."""
    rows, ours, theirs = faithful[["eruptions", "waiting"]].to_numpy(float), [], []
    for train, test in KFold(5, shuffle=True, random_state=0).split(rows):
        np.savetxt(model.with_suffix(".csv"), rows[train], delimiter=",")
        fit(model.with_suffix(".csv"), model, *flags)
        points, area = grid_around(rows)
        log_z = logsumexp(-energies(model, points)) + np.log(area)
        ours.extend(-energies(model, rows[test]) - log_z)
        fits = [GaussianMixture(k, n_init=3, random_state=0).fit(rows[train]) for k in range(1, 7)]
        best = fits[np.argmin([one.bic(rows[train]) for one in fits])]
        theirs.extend(best.score_samples(rows[test]))
    error = np.std(np.subtract(ours, theirs)) / np.sqrt(len(rows))
    figures = {"mlp": np.mean(ours), "mixture": np.mean(theirs), "error_of_difference": error}
    print(json.dumps({"table": "faithful", **{k: round(float(v), 3) for k, v in figures.items()}}))


def eight_gaussians(model: Path, flags: list[str]) -> dict[str, float]:
    angles = np.arange(8) * np.pi / 4
    ring = 2 * np.stack([np.cos(angles), np.sin(angles)], 1)
    return modes(model, ring, np.arange(1, 9) / 36, 0.15, flags)


if __name__ == "__main__":
    folder, fit_flags = out_and_flags(__doc__)
    apart = np.outer([-1.5, 1.5], np.ones(10))
    results = [
        judge("eight", eight_gaussians(folder / "eight.onnx", fit_flags)),
        judge("ten", modes(folder / "ten.onnx", apart, np.array([0.25, 0.75]), 0.3, fit_flags)),
    ]
    old_faithful(folder / "faithful.onnx", fit_flags)
    sys.exit(not all(results))
