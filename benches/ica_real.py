"""Fits `ica` to the sizes of 53,940 diamonds and to 150 irises, beside a Gaussian mixture.

    python benches/ica_real.py OUT [FLAG...]      flags go to `trainer fit`

The number of clusters is the fit's own choice, and the mixture's is BIC's. A quarter of the rows is
scored. Values are spread over the interval that they were rounded in, so that they have a density.
"""

import json
from pathlib import Path

import numpy as np
from commands import fit, out_and_flags, run
from plotnine.data import diamonds
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture


def compare(
    model: Path, rows: np.ndarray, steps: object, kinds: np.ndarray, flags: list[str]
) -> None:
    random = np.random.default_rng(0)
    test, train = np.split(random.permutation(len(rows)), [len(rows) // 4])
    spread = rows + random.uniform(-0.5, 0.5, rows.shape) * np.asarray(steps)
    np.savetxt(model.with_suffix(".csv"), rows[train], delimiter=",")
    np.savetxt(model.with_suffix(".new.csv"), spread[test], delimiter=",")
    seconds = fit(model.with_suffix(".csv"), model, "--model", "ica", *flags)
    run("runtime", "unmix", model, model.with_suffix(".new.csv"), "-o", model.with_suffix(".npy"))
    found, scale = np.load(model.with_suffix(".npy")), rows.std(0)
    seen, unseen = spread[train] / scale, spread[test] / scale
    mixtures = [GaussianMixture(k, random_state=0).fit(seen) for k in (1, 2, 3, 4, 8, 16, 32)]
    mixture = mixtures[np.argmin([one.bic(seen) for one in mixtures])]
    figures = {
        "seconds": seconds,
        "clusters": len(json.loads(run("runtime", "info", model, "--json"))["ica"]["clusters"]),
        "nats": found[:, -1].mean(),
        "ari": adjusted_rand_score(kinds[test], found[:, -2]),
        "mixture_clusters": mixture.n_components,
        "mixture_nats": mixture.score(unseen) - np.log(scale).sum(),
        "mixture_ari": adjusted_rand_score(kinds[test], mixture.predict(unseen)),
    }
    print(json.dumps({"table": model.stem, **{k: round(float(v), 3) for k, v in figures.items()}}))


if __name__ == "__main__":
    folder, fit_flags = out_and_flags(__doc__)
    iris = load_iris()
    compare(folder / "iris.onnx", iris.data, 0.1, iris.target, fit_flags)
    sizes = diamonds[["carat", "price", "x", "y", "z"]].to_numpy(float)
    cuts = diamonds["cut"].cat.codes.to_numpy()
    compare(folder / "diamonds.onnx", sizes, [0.01, 1, 0.01, 0.01, 0.01], cuts, fit_flags)
