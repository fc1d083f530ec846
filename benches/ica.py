"""Recovers hidden sources and clusters without labels, beside FastICA and a Gaussian mixture.

    python benches/ica.py OUT [CASE [SEEDS [FLAG...]]]      SEEDS is like 0,1,2; flags go to `trainer fit`

Each figure is on 10,000 rows that no fit saw. Exits with 1 if the mean over seeds misses a target.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from commands import fit, out_and_flags, report, run
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import FastICA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler
from sources import Case, Truth, draw

SCORED = 10_000
Figures = dict[str, float]


@dataclass(frozen=True)
class Targets:
    mcc: float = 0
    r2: float = 0
    error: float = np.inf
    ari_shortfall: float = np.inf
    normaliser: float = np.inf

    def are_met(self, mean: Figures) -> bool:
        return (
            mean["mcc"] >= self.mcc
            and mean["r2"] >= self.r2
            and mean.get("error", 0) <= self.error
            and mean["true_ari"] - mean["ari"] <= self.ari_shortfall
            and mean.get("normaliser", 0) <= self.normaliser
        )


CASES: dict[str, tuple[Case, Targets, list[str]]] = {
    "1-layer": (Case(layers=1), Targets(0.98, 0.98, 0.06, ari_shortfall=0.02), []),
    "2-layers": (Case(), Targets(0.98, 0.98, 0.06, ari_shortfall=0.02), []),
    "3-layers": (Case(layers=3), Targets(0.95, 0.95, 0.25), []),
    "variance-only": (Case(is_variance_only=True), Targets(0.98, 0.93, 0.10), []),
    "nce": (Case(), Targets(0.95, error=0.25, normaliser=0.05), ["--rule", "nce"]),
    "tanh": (Case(is_tanh=True), Targets(), []),
    "sensor-noise": (Case(sensor_noise=0.05), Targets(), []),
    "two-sources": (Case(sources=2), Targets(), []),
}


def mcc(found: np.ndarray, true: np.ndarray) -> float:
    """The mean absolute correlation under the best pairing."""
    correlations = np.abs(np.corrcoef(found.T, true.T)[: found.shape[1], found.shape[1] :])
    return float(correlations[linear_sum_assignment(correlations, maximize=True)].mean())


def r_squared(found: np.ndarray, true: np.ndarray, case: Case) -> float:
    """Of the sources' statistics Q(s), regressed on the model's T(x) = (g, g²)."""
    own = np.hstack([found, found**2])
    statistics = true**2 if case.is_variance_only else np.hstack([true, true**2])
    return float(LinearRegression().fit(own, statistics).score(own, statistics))


def baselines(truth: Truth, case: Case) -> Figures:
    scaler = StandardScaler().fit(truth.rows[:-SCORED])
    train, test = np.split(scaler.transform(truth.rows), [-SCORED])
    mixture = GaussianMixture(case.clusters, n_init=2, random_state=0).fit(train)
    log_density = mixture.score_samples(test) - np.log(scaler.scale_).sum()
    linear = FastICA(random_state=0).fit(train).transform(test)
    return {
        "true_ari": adjusted_rand_score(
            truth.clusters[-SCORED:], truth.posterior[-SCORED:].argmax(1)
        ),
        "fastica_mcc": mcc(linear, truth.sources[-SCORED:]),
        "mixture_ari": adjusted_rand_score(truth.clusters[-SCORED:], mixture.predict(test)),
        "mixture_error": (truth.log_density[-SCORED:] - log_density).mean(),
    }


def measure(case: Case, seed: int, model: Path, flags: list[str]) -> Figures:
    truth = draw(case, seed)
    train, test, unmixed = (model.with_suffix(end) for end in (".csv", ".new.csv", ".npy"))
    np.savetxt(train, truth.rows[:-SCORED], delimiter=",")
    np.savetxt(test, truth.rows[-SCORED:], delimiter=",")
    seconds = fit(train, model, "--model", "ica", "--clusters", case.clusters, *flags)
    run("runtime", "unmix", model, test, "-o", unmixed)
    found, clusters, log_density = np.split(np.load(unmixed).astype(float), [-2, -1], axis=1)
    figures = {
        "seconds": seconds,
        "mcc": mcc(found, truth.sources[-SCORED:]),
        "r2": r_squared(found, truth.sources[-SCORED:], case),
        # The Kullback–Leibler divergence from the truth.
        "error": (truth.log_density[-SCORED:] - log_density[:, 0]).mean(),
        "ari": adjusted_rand_score(truth.clusters[-SCORED:], clusters[:, 0]),
        **baselines(truth, case),
    }
    card = json.loads(run("runtime", "info", model, "--json"))["ica"]
    if card["normaliser_error"] is not None:
        figures["normaliser"] = abs(card["normaliser_error"])
    return {k: v for k, v in figures.items() if not (case.sensor_noise and k.endswith("error"))}


def judge(name: str, seeds: list[int], out: Path, flags: list[str]) -> bool:
    case, targets, own_flags = CASES[name]
    runs = [measure(case, seed, out / f"{name}-{seed}.onnx", own_flags + flags) for seed in seeds]
    mean = {key: float(np.mean([one[key] for one in runs])) for key in runs[0]}
    met = targets.are_met(mean) and max(one["seconds"] for one in runs) <= 360
    rounded = {key: round(value, 3) for key, value in mean.items()}
    return report(met, case=name, **rounded, each_mcc=[round(one["mcc"], 3) for one in runs])


if __name__ == "__main__":
    folder, rest = out_and_flags(__doc__)
    chosen = [int(seed) for seed in (rest[1] if len(rest) > 1 else "0,1,2").split(",")]
    results = [judge(name, chosen, folder, rest[2:]) for name in rest[:1] or CASES]
    sys.exit(not all(results))
