"""The mathematics: pure functions on tensors, batched over every leading dimension."""
