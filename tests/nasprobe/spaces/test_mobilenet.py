import pandas as pd

from nasprobe import Task
from nasprobe.spaces.space import get_space


def test_mobilenets_have_the_parameters_of_accel_nasbench(data_dir):
    space, imagenet = get_space("mobilenet"), Task("imagenet", 1000, 224)
    for row in pd.read_csv(data_dir / "truth/accel_nasbench.csv")[::5].itertuples():
        assert space.parse(row.arch) == row.arch
        assert space.size(row.arch, imagenet)[0] == row.params
