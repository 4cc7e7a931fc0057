import pytest

from methcensus import InputError
from methcensus.formats.results.calibration import read_calibrations


@pytest.mark.parametrize("line", ["1e308\t1e308", "0\tNA", "-inf\t1"])
def test_missing_or_out_of_range_coefficients_are_rejected(line, tmp_path):
    path = tmp_path / "saved.tsv"
    path.write_text(f"method\tcell_type\toffset\tslope\nauto\ta\t0.01\t0.9\nauto\tb\t{line}\n")
    with pytest.raises(InputError, match="line 3: the offset and the slope"):
        read_calibrations(path)
