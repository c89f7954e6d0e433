"""Score xautodl's genotypes and its models. Install it with: pip install --no-deps xautodl"""

from xautodl.models import CellStructure, get_cell_based_tiny_net

from nasprobe import Scorer

scorer = Scorer(method="screen")
genotype = CellStructure(
    [
        (("nor_conv_3x3", 0),),
        (("none", 0), ("nor_conv_3x3", 1)),
        (("skip_connect", 0), ("none", 1), ("skip_connect", 2)),
    ]
)
result = scorer.measure(genotype)
print(f"genotype: index {result.index}, score {result.score:.2f}")

# A module is read in all its blocks, so its score compares with other modules' and not with cells'.
config = {"name": "infer.tiny", "C": 16, "N": 5, "arch_str": genotype.tostr(), "num_classes": 10}
result = scorer.measure(get_cell_based_tiny_net(config))
print(f"model: score {result.score:.2f}, from {len(result.details['blocks'])} blocks")
