import sys

import pytest

from entanglement.common import InputError, import_extra


def test_a_missing_extra_names_itself(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install 'nasprobe\[dask\]'"):
        import_extra("distributed", "dask")
