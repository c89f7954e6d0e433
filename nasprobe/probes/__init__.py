"""Running untrained networks: their weights, their inputs, and what is read from them."""
