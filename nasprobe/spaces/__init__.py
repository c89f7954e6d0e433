"""Search spaces. `nasprobe.registry` names them."""
