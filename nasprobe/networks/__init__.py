"""Any module: a private copy, its new weights, its trace, and what is read from it."""
