"""Scoring methods. `nasprobe.registry` names them."""
