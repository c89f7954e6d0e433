import pytest

from nasprobe import InputError
from nasprobe.methods.method import get_method
from nasprobe.registry import METHODS, import_model


def test_every_registered_method_has_its_name():
    assert [get_method(name).name for name in METHODS] == list(METHODS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("(print('ran'))", "literals"),
        ("([1, 2])()", "literals"),
        ("(in_features=[1, 2", "literals"),
        ("(**{'in_features': 1, 'out_features': 2})", "literals"),
        ("(depth=2)", "with these arguments"),
        ("", "without arguments"),
    ],
)
def test_arguments_are_only_ever_literals(arguments, cause, capsys):
    with pytest.raises(InputError, match=cause):
        import_model(f"torch.nn:Linear{arguments}")
    assert not capsys.readouterr().out
