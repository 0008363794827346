import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import savemat

from fastunsup import io
from fastunsup.io.tables import table

VALUES = np.array([[1.5, 2, 3], [4, -5.25, 6], [7, 8, 9e-3], [10, 11, 12]])
BODY = "1.5,2,3\n4,-5.25,6\n7,8,9e-3\n10,11,12\n"
CLEAN = "a,b,c\n" + BODY
LONG = "a,b\n" + "1,2\n" * 70_000


def read(tmp_path, content, name="t.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return io.read_matrix(tmp_path / name, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        BODY,
        BODY.rstrip(),
        "\ufeff" + BODY,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "   ").replace("\n", " \n  "),
        CLEAN.replace(",", ";").replace(".", ","),
        BODY.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n") + "  \n",
        "# made by savetxt\n# a,b,c\n" + BODY + "# the end\n",
        "Measurements of 2024\n\n" + CLEAN,
        "Measurements,,\n,,\n" + CLEAN,
        "Measurements,,\n" + BODY,
        ",0,1,2\n" + "".join(f"{i},{line}\n" for i, line in enumerate(BODY.split())),
        '"a","b","c"\n' + '"' + BODY.replace(",", '","').replace("\n", '"\n"')[:-1],
        ",a,b,c\n" + "".join(f"{i},{line}\n" for i, line in enumerate(BODY.split())),
    ],
    ids=repr,
)
def test_text_as_people_save_it(text, tmp_path):
    np.testing.assert_array_equal(read(tmp_path, text), VALUES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-5.25", "five"), "t.csv, line 3, column b: 'five' is not a number"),
        (BODY.replace("2,3", "x,3"), "line 1 has 'x' among numbers"),
        ("a,b,c\n1,x,3\n" + BODY, "line 2, column b: 'x'"),
        (CLEAN + "#DIV/0!,1,2\n", "line 6, column a: '#DIV/0!'"),
        ("country,2019,2020\nFR,1,5\nDE,2,7\n", "may hold names or data"),
        ("x\n1,5\n2,25\n", "decimal commas"),
        (CLEAN + "1,2\n", "line 6 has 2 cells, not 3"),
        ("1,2\n" + BODY, "line 1 has 2 cells"),
        ("a,b,c\ncm,kg,s\n" + BODY, "both look like headers"),
        ("4 3\n" + BODY.replace(",", " "), "shape of the table. Skip it with --skip-rows 1"),
        ("2 2\n1 2\n3 4\n", "shape of the table"),
        ("a;b\n1,234;5\n2,000;6\n", "may be decimal"),
        ("name,a\nAnn,1\nBo,2\n", "line 2, column name: 'Ann' is not a number"),
        (LONG + "70000,140000\n\n", "line 70002 holds the totals"),
        ("a,b\n1,True\n3,False\n2,0.5\n", "line 4, column b: '0.5' is neither True nor False"),
        (LONG + "1,True\n", "line 70002, column b: 'True' is not a number"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        (LONG + "\n1,inf\n", "line 70003, column b: the value is infinite"),
        (LONG + "1,?\n", "line 70002, column b"),
        (CLEAN.encode("utf-16"), "--encoding"),
        ("", "is empty"),
        ("a,b\n", "only a header"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_doubtful_text_is_named(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text, memory="2MB")


def test_options_settle_doubts(tmp_path):
    assert read(tmp_path, "2 2\n5 6\n3 4\n", skip_rows=1).shape == (2, 2)
    assert read(tmp_path, "2 2\n1 2\n3 4\n", header=False).shape == (3, 2)
    assert read(tmp_path, "2019,2020\n1,2\n", header=True).shape == (1, 2)
    assert read(tmp_path, "a;b\n1,234;5\n", decimal=",")[0, 0] == 1.234
    assert read(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16").shape == (4, 3)
    assert read(tmp_path, "color,a\n#f00,1\n#0f0,2\n", columns="a").shape == (2, 1)
    np.testing.assert_array_equal(
        read(tmp_path, CLEAN, columns=["C", "1..2"]), VALUES[:, [2, 0, 1]]
    )


def test_every_format_joins_into_one_table(tmp_path):
    (tmp_path / "1.CSV.gz").write_bytes(gzip.compress(CLEAN.encode()))
    pq.write_table(pa.table(dict(zip("CBA", VALUES.T[::-1], strict=True))), tmp_path / "2.parquet")
    np.save(tmp_path / "3.npy", np.asfortranarray(VALUES.astype(">f8")))
    np.savez(tmp_path / "4.npz", X=VALUES)
    savemat(tmp_path / "10.mat", {"X": VALUES + 1})
    for source in tmp_path, tmp_path / "*.*":
        rows = io.read_table(source)
        np.testing.assert_array_equal(
            rows.take(np.arange(20)), np.vstack([VALUES] * 4 + [VALUES + 1])
        )
        assert rows.column_names == ["a", "b", "c"]
    for text, message in ("a,b,d\n1,2,3\n", "no column 'c'"), ("a,b,c,d\n1,2,3,4\n", "lacks: d"):
        (tmp_path / "5.csv").write_text(text)
        with pytest.raises(ValueError, match=rf"5.csv.*{message}"):
            io.read_table(tmp_path)


def test_parquet_lists(tmp_path):
    def saved(**columns):
        pq.write_table(pa.table(columns), tmp_path / "t.parquet")
        return tmp_path / "t.parquet"

    found = io.read_matrix(saved(n=[1, None], e=[None, [3.0, 4.0]]))
    np.testing.assert_array_equal(found, [[1, np.nan, np.nan], [np.nan, 3, 4]])
    with pytest.raises(ValueError, match="row 2, column e: the list has 1 values"):
        io.read_matrix(saved(e=[[1, 2], [3]]))
    with pytest.raises(ValueError, match="row 2, column s: 'x'"):
        io.read_matrix(saved(s=["1", "x"]))


def test_chunks_do_not_depend_on_the_files(tmp_path, X, monkeypatch):
    monkeypatch.setattr(table, "_MOST_CHUNK_ROWS", 64)
    for i, part in enumerate(np.split(X, [7, 200])):
        np.savetxt(tmp_path / f"{i}.txt", part, header="some text")
    rows = io.read_table(tmp_path)
    assert [len(block.X) for block in rows.blocks] == [64] * 4 + [44]
    np.testing.assert_array_equal(rows.take(np.arange(300)), X)


@pytest.mark.parametrize(
    "text",
    [
        "Report,,\nid,a,b\nu,1,2\nv,3,4\n",
        "id,a,b\n#101,1,2\n102,3,4\n",
        "id,a,b\nx|y,1,2\ny|z,3,4\n",
        'id,a,b\n"two\nlines",1,2\nv,3,4\n',
        "a,b,note\n1,2,hello\n3,4,\n",
    ],
    ids=repr,
)
def test_other_columns_do_not_disturb(text, tmp_path):
    assert read(tmp_path, text, columns=["a", "b"]).tolist() == [[1, 2], [3, 4]]


def test_files_without_names_or_rows_among_others(tmp_path):
    for i, text in enumerate(["0,10\n", "a,b\n0,10\n", "a,b\n", "b,a\n10,0\n"]):
        (tmp_path / f"{i}.csv").write_text(text)
    assert io.read_table(tmp_path).take(np.arange(3)).tolist() == [[0, 10]] * 3
    assert read(tmp_path, "1,5\n2,25\n", decimal=",").tolist() == [[1.5], [2.25]]


@pytest.mark.parametrize(
    "ending", ["Total:,3.25,0.15", "Total sales,3.25,", "Sum,3.25,0.3\nAverage,1.6,0.15\n\n"]
)
def test_totals_are_refused(ending, tmp_path):
    rows = "firm,sales,margin\nShell,1.25,0.1\nEni,2,0.2\n"
    with pytest.raises(ValueError, match="line 4 holds the totals"):
        read(tmp_path, rows + ending, columns=["sales", "margin"])


@pytest.mark.parametrize(
    "rows",
    [
        ["Shell,1.25,0.1", "Eni,2,0.2", "Total,7,0.15"],
        ["Shell,1.25,0.1", "Eni,2,0.2", "BP,3.25,0.15"],
        ["AAPL,1,30", "MSFT,0,41", "IBM,0,12", "ALL,1,37"],
        [*["x,0,0"] * 5, "y,1,1", "z,1,1"],
        [f"x,{2**i},{3 * 2**i}" for i in range(14)],
    ],
)
def test_data_that_resembles_totals_is_kept(rows, tmp_path):
    assert len(read(tmp_path, "\n".join(["name,a,b", *rows]), columns=["a", "b"])) == len(rows)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            "a,b,c\n1.5,True,FALSE\n2,False,\n3,True,TRUE\n",
            [[1.5, 1, 0], [2, 0, np.nan], [3, 1, 1]],
        ),
        ("a, b\nTrue, False\nFalse, True\n", [[1, 0], [0, 1]]),
        ("False,True\n1,0\n0,1\n", [[1, 0], [0, 1]]),
        ("true,pred\n1.5,1.4\n", [[1.5, 1.4]]),
    ],
)
def test_true_and_false_are_one_and_zero_unless_they_are_names(text, values, tmp_path):
    np.testing.assert_array_equal(read(tmp_path, text), values)
