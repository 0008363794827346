import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastunsup import PCA, KMeans, datasets, io, load
from fastunsup.cli import main
from tests.helpers import blobs


@pytest.fixture
def frame(X, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    frame.insert(0, "name", ["=1+1", "007", "-5", 'a,"b"\nc', *(f"n{i}" for i in range(296))])
    frame.to_csv("in.csv", index=False)
    return frame


def run(words):
    assert main(words.split()) == 0


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


@pytest.mark.parametrize(
    ("command", "first"),
    [
        ("kmeans -k 3 --standardize --pca 0.9", "label"),
        ("kmeans -k 3 --metric cosine", "label"),
        ("gmm -k 3 --covariance diag --standardize", "label"),
        ("pca -k 0.9 --standardize --whiten", "component_1"),
        ("nmf -k 2 --loss kl", "component_1"),
        ("nmf -k 2 --loss adaptive", "component_1"),
    ],
)
def test_fit_and_apply_agree(command, first, frame, capsys):
    run(f"{command} in.csv --id name -o out")
    assert capsys.readouterr() == ("", "")
    assert {file.name for file in Path("out").iterdir()} == set(summary()["outputs"])
    assert summary()["converged"]
    rows = pd.read_csv("out/rows.csv", dtype={"name": str})
    assert rows.name[:4].tolist() == ["'=1+1", "007", "-5", 'a,"b"\nc']

    frame.iloc[:, ::-1].assign(other="text").rename(columns=str.upper).to_parquet("new.parquet")
    run("apply out/model.npz new.parquet -o scored.parquet")
    scored = pd.read_parquet("scored.parquet")
    assert scored.NAME.tolist() == frame.name.tolist()
    np.testing.assert_allclose(scored.iloc[:, 1:], rows.iloc[:, 1:], rtol=1e-9, atol=1e-12)
    model, features = load("out/model.npz"), frame.iloc[:, 1:]
    found = model.predict(features) if first == "label" else model.transform(features)[:, 0]
    np.testing.assert_allclose(found, rows[first], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "added"),
    [
        ("--loss adaptive --missing keep", ["outlier_share", "junk_chance"]),
        ("--loss adaptive --missing mean", ["outlier_share", "junk_chance"]),
        ("--loss huber --missing skip", ["outlier_share"]),
        ("--loss l2 --missing keep", []),
    ],
)
def test_a_robust_nmf_reports_each_rows_outliers(options, added, frame):
    frame.loc[9, "c"], frame.loc[20, "d"] = np.nan, 500
    frame.to_csv("in.csv", index=False)
    run(f"nmf in.csv --id name -k 2 {options} --max-iter 20 --tol 0 -o out --no-figure")
    rows, model = pd.read_csv("out/rows.csv"), load("out/model.npz")
    assert list(rows) == ["name", "component_1", "component_2", "reconstruction_error", *added]
    for name in added:
        expected = getattr(model, f"{name}s")(frame.iloc[:, 1:])
        expected[9] = np.nan if "skip" in options else expected[9]
        np.testing.assert_allclose(rows[name], expected, atol=1e-9)


def test_results_are_the_librarys(frame, X):
    run("kmeans in.csv --id name --weight f -k 3 --seed 4 --format parquet -o out --no-figure")
    model = KMeans(3, random_state=4).fit(X[:, :5], sample_weight=X[:, 5])
    rows = pd.read_parquet("out/rows.parquet")
    np.testing.assert_array_equal(rows.label, model.labels_)
    np.testing.assert_allclose(rows.distance, model.transform(X[:, :5]).min(axis=1))
    assert summary()["objective"] == pytest.approx(model.inertia_)
    np.save("in.npy", X)
    run("pca in.npy --columns 2..4 -k 2 -o out --no-figure")
    run("apply out/model.npz in.npy -o rows.npy")
    np.testing.assert_allclose(np.load("rows.npy")[:, :2], PCA(2).fit_transform(X[:, 1:4]))


@pytest.mark.parametrize("command", ["kmeans -k 2..7", "gmm -k 1..5 --covariance all"])
def test_a_range_of_k(command, frame, rng):
    np.save("in.npy", blobs(rng, 900, 4, 3))
    run(f"{command} in.npy -o out")
    assert summary()["k"] == 3


@pytest.mark.parametrize("command", ["kmeans --standardize", "gmm --pca 4", "nmf"])
def test_an_earlier_model_keeps_the_numbering(command, frame):
    run(f"{command} in.csv --id name -k 3 -o old --no-figure")
    frame[::-1].to_csv("new.csv", index=False)
    run(f"{command.split()[0]} new.csv --init old/model.npz --seed 5 -o out --no-figure")
    old, new = (pd.read_csv(f"{folder}/rows.csv").iloc[:, 1] for folder in ("old", "out"))
    np.testing.assert_allclose(new[::-1], old, atol=0.02 * old.max())


def test_missing_values(frame, capsys):
    frame.loc[9, "c"] = np.nan
    frame.to_csv("in.csv", index=False)
    assert main(["kmeans", "in.csv", "--id", "name", "-k", "3", "-o", "out"]) == 1
    assert "in.csv, line 12, column c: the value is empty" in capsys.readouterr().err
    assert not Path("out").exists()
    for command, n_empty in (
        ("gmm", 0),
        ("gmm --standardize", 0),
        ("gmm --missing skip", 1),
        ("pca --missing mean", 0),
        ("nmf --missing keep", 0),
    ):
        run(f"{command} in.csv --id name -k 3 -o out --no-figure")
        run("apply out/model.npz in.csv -o again.csv")
        assert Path("again.csv").read_text() == Path("out/rows.csv").read_text()
        empty = pd.read_csv("again.csv").iloc[:, 1].isna()
        assert empty.sum() == empty[9] == summary()["n_rows_skipped"] == n_empty


def test_a_mixture_takes_gaps(frame, capsys):
    known = frame.loc[9, "c"]
    frame.loc[9, "c"] = np.nan
    frame.to_csv("in.csv", index=False)
    run("gmm in.csv --id name -k 3 --standardize -o out")
    imputed = load("out/model.npz").impute(frame.drop(columns="name"))
    assert imputed[9, 2] == pytest.approx(known, abs=4)
    assert main(["gmm", "in.csv", "--id", "name", "-k", "3", "--pca", "2", "-o", "new"]) == 1
    assert "line 12, column c: the value is empty" in capsys.readouterr().err
    frame.assign(c=np.nan).to_csv("in.csv", index=False)
    assert main(["gmm", "in.csv", "--id", "name", "-k", "3", "-o", "new"]) == 1
    assert "column c: every value is empty" in capsys.readouterr().err


def test_a_folder_of_images(frame):
    Path("faces").mkdir()
    for i, face in enumerate(datasets.load_faces(reduce=4).X[:12]):
        io.write_image(f"faces/{i}.png", face.reshape(28, 23).astype(np.uint8))
    run("pca faces -k 3 -o out")
    assert pd.read_csv("out/rows.csv").file.tolist() == [f"faces/{i}.png" for i in range(12)]


def test_a_small_budget_changes_nothing(frame, rng):
    pd.DataFrame(blobs(rng, 40_000, 8, 5), columns=list("abcdefgh")).to_csv("in.csv")
    for folder, memory in ("small", "2MB"), ("large", "1GB"):
        run(f"kmeans in.csv -k 5 --standardize --memory {memory} -o {folder} --no-figure")
    pd.testing.assert_frame_equal(pd.read_csv("small/rows.csv"), pd.read_csv("large/rows.csv"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("kmeans in.csv -k 3 -o out", "line 2, column name: '=1+1' is not a number"),
        ("kmeans in.csv --id nam -k 3 -o out", "no column 'nam'"),
        ("kmeans in.csv --id name -k 301 -o out", "more than the number of rows"),
        ("kmeans *.tsv -k 3 -o out", "no such file"),
        ("kmeans . -k 3 -o out", "is inside"),
        ("kmeans in.csv -o out", "Give -k"),
        ("kmeans in.csv -k 3 --memory 12 -o out", "such as 512MB"),
        ("kmeans in.csv --id name -k 3 --format npy -o out", "cannot carry --id"),
        ("apply in.csv in.csv -o out.csv", "not a readable model file"),
    ],
)
def test_errors_take_one_line_and_leave_nothing(words, message, frame, capsys):
    assert main(words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize("mishap", ["full disk", signal.SIGINT, signal.SIGKILL])
def test_a_broken_run_harms_no_earlier_output(mishap, frame, rng):
    np.save("in.npy", rng.random((30_000, 6)))
    run("nmf in.npy -k 3 --max-iter 2 --tol 0 -o out --no-figure")
    before = {file: file.read_bytes() for file in Path("out").iterdir()}
    full = mishap == "full disk"
    words = f"nmf in.npy -k 3 --tol 0 --max-iter {3 if full else 10**9} -o out --no-figure"

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    command = [sys.executable, "-m", "fastunsup", *words.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=limit) as child:
        if not full:
            time.sleep(2.5)
            child.send_signal(mishap)
        errors = child.communicate()[1].decode()
    assert child.returncode == {"full disk": 1, signal.SIGINT: 130, signal.SIGKILL: -9}[mishap]
    if mishap != signal.SIGKILL:  # Python reports the locks that a killed process leaves behind
        assert ("File too large" in errors) if full else not errors
    assert {file: file.read_bytes() for file in Path("out").glob("[!.]*")} == before
    assert sys.platform != "linux" or not list(Path("out").glob(".*"))


def test_names_decide_the_order_and_a_rerun_leaves_nothing_stale(frame):
    run("kmeans in.csv --columns a,b -k 3 -o out")
    run("apply out/model.npz in.csv --columns b,a -o again.csv")
    assert Path("again.csv").read_text() == Path("out/rows.csv").read_text()
    run("kmeans in.csv --columns a,b -k 2 --format npy --no-figure -o out")
    assert {file.name for file in Path("out").iterdir()} == {
        "model.npz",
        "rows.npy",
        "summary.json",
    }


def test_an_edited_model_still_knows_its_columns(X, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X[0, 0] = np.nan
    pd.DataFrame(X).add_prefix("x").to_csv("gaps.csv", index=False)
    run("kmeans gaps.csv -k 3 --missing mean --no-figure -o out")
    model = load("out/model.npz")
    model.cluster_centers_ = model.cluster_centers_[::-1]
    model.save("edited.npz")
    run("apply edited.npz gaps.csv -o rows.csv")
    assert pd.read_csv("rows.csv").label.equals(2 - pd.read_csv("out/rows.csv").label)
