"""Probing any ``torch.nn.Module``: what it takes, where its blocks are, and what they do."""
