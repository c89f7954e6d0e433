"""A search loop of your own: climb from a random cell by changing one edge at a time."""

import random

from nasprobe import Scorer

OPERATIONS = ["none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3"]

screen = Scorer(method="screen")  # milliseconds a cell; add dataset="cifar10" for real images
rng = random.Random(0)
best = rng.choices(OPERATIONS, k=6)
for _ in range(100):
    child = best.copy()
    child[rng.randrange(6)] = rng.choice(OPERATIONS)
    best = max(best, child, key=screen)  # a repeated cell comes from the cache

result = Scorer().measure(best)
print(result.arch)
print(f"index {result.index}, score {result.score:.2f}, FisherS {result.fisher_s:.2f}")
