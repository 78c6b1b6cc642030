import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import bayes_nbm as nbm
from bayes_nbm.cli import main
from bayes_nbm.recommender import storage

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format1-pnbm.nbm"


@pytest.fixture
def path(tmp_path):
    nbm.load(FORMAT_1).save(tmp_path / "m.nbm")
    return tmp_path / "m.nbm"


def parts(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()[storage.HEADER_KEY]), load_file(path)


def rewrite(path, header, arrays):
    save_file(arrays, path, metadata={storage.HEADER_KEY: json.dumps(header)})


def assert_refused(path, message):
    with pytest.raises(nbm.InputError, match=message):
        nbm.load(path)
    assert main(["info", str(path)]) == main(["info", str(path), "--json"]) == 1


def test_a_changed_bit_anywhere_is_noticed(path):
    whole = path.read_bytes()
    for place in range(0, len(whole), 13):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        for read in storage.read, storage.read_header:
            with pytest.raises(nbm.InputError):
                read(path)


@pytest.mark.parametrize("change", [{"centre": 1.5}, {"format": 1}])
def test_a_plausible_change_to_the_header_is_noticed(path, change):
    header, arrays = parts(path)
    rewrite(path, header | change, arrays)
    assert_refused(path, "checksum")


def test_every_array_is_required_and_so_is_the_checksum(path):
    header, arrays = parts(path)
    assert header["format"] == 3
    for lost in arrays:
        rewrite(path, header, {name: array for name, array in arrays.items() if name != lost})
        assert_refused(path, "checksum")


@pytest.mark.parametrize("value", ["text", None, [], [2, 1], float("nan"), True, "missing"])
def test_a_bad_field_in_a_file_without_a_checksum_gets_a_plain_message(path, value):
    header, arrays = parts(FORMAT_1)
    for field in header:
        damaged = header | {field: value}
        if value == "missing":
            del damaged[field]
        rewrite(path, damaged, arrays)
        assert_refused(path, f"{field}|not a bayes-nbm model file")


@pytest.mark.parametrize(
    "change",
    [{"unit": 0}, {"calibration": -1}, {"unsampled": 2}, {"format": 0}, {"report": {"curve": 3}}],
)
def test_a_field_out_of_range_is_named(path, change):
    header, arrays = parts(FORMAT_1)
    rewrite(path, header | change, arrays)
    assert_refused(path, next(iter(change)))


def test_empty_scalar_and_strided_arrays_pass_their_checksum(path):
    odd = {"empty": np.zeros((3, 0)), "scalar": np.float32(2), "mask": np.eye(4, dtype=bool)[::2].T}
    storage.write(path, storage.read_header(path), {"odd": odd})
    np.testing.assert_equal(storage.read(path)[1], {"odd": odd})
