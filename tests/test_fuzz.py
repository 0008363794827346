"""Any bytes give a result or an error that names the file."""

import functools
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fastunsup import image, io, load
from tests.test_io import lush_bytes

FIXTURES = Path(__file__).parent / "fixtures"
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4)), min_size=1, max_size=3
)
brief = functools.partial(
    settings, max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def edited(content, edits):
    for place, n_cut, added in edits:
        at = int(place * len(content))
        content = content[:at] + added + content[at + (n_cut if n_cut < 5 else len(added)) :]
    return content


def assert_reads_or_names_it(read, content, path):
    path.write_bytes(content)
    try:
        assert read(path) is not None
    except ValueError as error:
        assert path.name in str(error)


@pytest.mark.parametrize(
    "content",
    [
        lush_bytes(np.ones((2, 3)), 0x51),
        b".MAT 2 2 2\n1 2\n3 4\n",
        b'Title\n\na;"b"\n1,5;2\n3;4\n',
        b"# a b\n1 2\n3 4\n5 6\n",
    ],
    ids=["binary", "text", "csv", "spaces"],
)
@brief()
@given(edits=EDITS)
def test_matrix_files(content, edits, tmp_path):
    assert_reads_or_names_it(io.read_matrix, edited(content, edits), tmp_path / "f.dat")


@pytest.mark.parametrize(
    ("name", "read"), [("tiles", image.load), ("robust", load), ("preprocessed", load)]
)
@brief()
@given(edits=EDITS, member=st.integers(-3, 12))
def test_archives(name, read, edits, member, tmp_path):
    """Edits inside a member get past the checksum."""
    source, packed = FIXTURES / f"{name}-v1.npz", BytesIO()
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(packed, "w") as new:
        for i, entry in enumerate(names := old.namelist()):
            new.writestr(entry, edited(old.read(entry), edits * (i == member % len(names))))
    content = edited(source.read_bytes(), edits) if member < 0 else packed.getvalue()
    assert_reads_or_names_it(read, content, tmp_path / "f.npz")
