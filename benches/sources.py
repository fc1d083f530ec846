"""Clustered sources, an invertible nonlinear mixture of them, and the truth about each row.

Each row's cluster is uniform, and its sources are independent Gaussians given the cluster. A mixing
layer rotates, standardises and bends each coordinate. The result is whitened, and then each column
gets a scale and a shift of its own, so that a missing Jacobian shows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

SLOPE = 0.2


@dataclass(frozen=True)
class Case:
    layers: int = 2
    sources: int = 5
    clusters: int = 15
    rows: int = 40_000
    is_variance_only: bool = False
    is_tanh: bool = False
    # As a share of each column's deviation. With any, the true density is unknown.
    sensor_noise: float = 0


@dataclass(frozen=True)
class Truth:
    rows: np.ndarray
    sources: np.ndarray
    clusters: np.ndarray
    log_density: np.ndarray
    posterior: np.ndarray


def rotation(random: np.random.Generator, side: int) -> np.ndarray:
    q, r = np.linalg.qr(random.standard_normal((side, side)))
    return q * np.sign(np.diag(r))


def draw(case: Case, seed: int) -> Truth:
    random, shape = np.random.default_rng(seed), (case.clusters, case.sources)
    if case.is_variance_only:
        mean, sd = np.zeros(shape), np.exp(random.uniform(np.log(0.3), np.log(3.0), shape))
    else:
        mean, sd = random.uniform(-3, 3, shape), random.uniform(0.3, 1.0, shape)
    clusters = random.integers(case.clusters, size=case.rows)
    sources = mean[clusters] + sd[clusters] * random.standard_normal((case.rows, case.sources))
    joint = (-0.5 * ((sources[:, None] - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))).sum(2)
    total = logsumexp(joint, 1)

    h, log_stretch = sources, np.zeros(case.rows)
    for _ in range(case.layers):
        h = h @ rotation(random, case.sources)
        log_stretch -= np.log(h.std(0)).sum()
        h = (h - h.mean(0)) / h.std(0)
        slopes = SLOPE + 1 - np.tanh(h) ** 2 if case.is_tanh else np.where(h > 0, 1.0, SLOPE)
        h = SLOPE * h + np.tanh(h) if case.is_tanh else h * slopes
        log_stretch += np.log(slopes).sum(1)
    h = h @ rotation(random, case.sources)
    variances, axes = np.linalg.eigh(np.cov(h.T))
    white = (h - h.mean(0)) @ (axes / np.sqrt(variances)) @ axes.T
    white += case.sensor_noise * random.standard_normal(white.shape)
    scales = 10 ** random.uniform(-1, 3, case.sources)
    log_stretch += np.log(scales).sum() - np.log(variances).sum() / 2
    return Truth(
        rows=(white + random.uniform(-10, 10, case.sources)) * scales,
        sources=sources,
        clusters=clusters,
        log_density=total - np.log(case.clusters) - log_stretch,
        posterior=np.exp(joint - total[:, None]),
    )
