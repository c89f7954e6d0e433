"""How many handwritten digits does 90% accuracy take? And what drives such a number?"""

import itertools

import numpy as np
from sklearn.datasets import load_digits

import entanglement

X, y = load_digits(return_X_y=True)
result = entanglement.sample_complexity(X, y, target=0.9, repeats=3, max_size=400)
for point in result.curve:
    print(f"{point.size:4} samples: accuracy {point.accuracy:.3f}")
print(f"0.9 takes about {result.samples_needed} samples, with the interval {result.interval}.")

# A made-up table of runs, in which a dimension costs 30 samples for each level of entanglement.
noise = np.random.default_rng(0)
runs = [
    {
        "entanglement": level,
        "intrinsic": dimension,
        "sample_complexity": 50 + 30 * level * dimension + noise.normal(0, 10),
    }
    for level, dimension in itertools.product([1, 2, 3], range(1, 11))
]
fit = entanglement.regress(runs)
term = fit.models["eq9"].terms["entanglement:intrinsic"]
print(
    f"The interaction is {term.coef:.1f} +- {term.se:.1f} (p = {fit.tests['interaction'].p:.1g})."
)
