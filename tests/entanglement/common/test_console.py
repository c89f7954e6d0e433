from entanglement.common import format_table


def test_a_long_name_is_cut_and_its_figures_are_not():
    lines = format_table(["name", "value"], [["x\n" * 100, "0.123"]]).splitlines()
    assert [len(line) for line in lines] == [100, 100]
    assert lines[1].endswith("...  0.123")
