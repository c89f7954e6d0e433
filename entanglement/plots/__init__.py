"""Figures, one to a file. Each draws onto matplotlib axes that it is given."""
