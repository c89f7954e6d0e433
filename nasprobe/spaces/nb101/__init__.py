"""NAS-Bench-101 (Ying et al., 2019): graphs of at most seven vertices and nine edges."""

from nasprobe.spaces.nb101.space import NasBench101
