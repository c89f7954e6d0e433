"""Tell a curved boundary from an overlap, then prune the overlap away."""

from sklearn.datasets import make_blobs, make_circles

import entanglement

rings = make_circles(400, noise=0.05, factor=0.5, random_state=0)
clouds = make_blobs(400, centers=[[0, 0], [1.5, 0]], random_state=0)

for name, (X, y) in {"rings": rings, "clouds": clouds}.items():
    pair = entanglement.measure(X, y, measures="lsvc").pairs[0]
    print(
        f"{name}: linear error {pair.entanglement:.2f}, "
        f"non-linear error {pair.nonlinear_error:.2f}, so {pair.reading}"
    )

pruned = entanglement.prune(*clouds, keep=0.5, refill=False)
print(
    f"clouds: error {pruned.before:.2f} before pruning, {pruned.after:.2f} after, "
    f"and {pruned.after_random:.2f} after removing as many at random"
)
print(pruned.samples.nsmallest(3, "distance")[["row", "class", "distance", "kept"]])
