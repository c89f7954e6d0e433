"""NAS-Bench-201 (Dong and Yang, 2020): 15,625 cells of four nodes and six edges."""

from nasprobe.spaces.nb201.space import NasBench201
