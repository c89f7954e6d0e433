"""One page on a data set, and on the architectures that suit it."""
