import pytest

from nasprobe import InputError
from nasprobe.costs import Limits


@pytest.mark.parametrize("text", ["0.5M", "500k", "500 K", "5e5", "500,000", "500_000", 5e5, ".5m"])
def test_limits_read_as_people_type_them(text):
    assert Limits.parse(max_params=text)["params"] == 500_000


@pytest.mark.parametrize(
    "text", ["0,5M", "1,500M", "half", "-1", "0", "", "inf", 0.4, "1e400", "9" * 305 + "G", 10**400]
)
def test_unclear_limits_are_refused(text):
    with pytest.raises(InputError, match=r"such as 500000, 500k or 0\.5M"):
        Limits.parse(max_params=text)


@pytest.mark.parametrize("text", ["5ms", "5 MS", "0.005s", "5000us", "5000\xb5s", "5", 5, 5.0])
def test_times_read_as_people_type_them(text):
    assert Limits.parse(max_latency=text)["latency"] == pytest.approx(5)


@pytest.mark.parametrize(
    "text", ["5m", "0,5ms", "1,500\xb5s", "fast", 0, -1, True, float("nan"), "9" * 400]
)
def test_unclear_times_are_refused(text):
    with pytest.raises(InputError, match="such as 5ms"):
        Limits.parse(max_latency=text)


def test_a_misspelt_limit_and_a_rule_that_is_no_function_are_refused():
    with pytest.raises(InputError, match=r"'max_param'.*max_params, max_flops, max_latency"):
        Limits.parse(max_param=5)
    with pytest.raises(InputError, match="where must be a function"):
        Limits.parse(where="params < 5")
