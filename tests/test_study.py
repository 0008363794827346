import csv
import functools
import shutil
import subprocess
import zipfile

import numpy as np
import pytest

from fastunsup import datasets, io, noise, study
from fastunsup.cli import main
from fastunsup.study import runner
from tests.test_robust_nmf import GemanMcClure

HOSTILE = "=a_<b>&50%$#人"
SMALL = {"losses": ["l2", "huber"], "levels": [0, 0.2], "repeats": 2, "max_iter": 30}


@pytest.fixture(scope="module")
def faces():
    X, labels, shape = datasets.load_faces(reduce=8)
    return study.Dataset("faces", X[:40], labels[:40], shape, white=255)


@pytest.fixture
def face_folder(faces, tmp_path):
    for i, (face, person) in enumerate(zip(faces.X, faces.labels, strict=True)):
        (folder := tmp_path / HOSTILE / f"s{8 + person}").mkdir(parents=True, exist_ok=True)
        io.write_image(folder / f"{i}.PNG", face.reshape(faces.shape).astype(np.uint8))
    (tmp_path / HOSTILE / "notes.txt").write_text("clutter")
    return tmp_path / HOSTILE


@pytest.fixture
def fitted(monkeypatch):
    """The losses that were really fitted."""
    calls, fit = [], runner.fit_trial
    monkeypatch.setattr(runner, "fit_trial", lambda *job: calls.append(job[1]) or fit(*job))
    return calls


def scores(results):
    return [{k: v for k, v in row.items() if k != "seconds"} for row in results.rows()]


def run(data, folder=None, n_threads=None, **changes):
    return runner.run([data], study.Protocol(**SMALL | changes), folder, n_threads)


def test_command_writes_everything_and_keeps_names_as_text(face_folder, tmp_path, capsys):
    (tmp_path / "s.toml").write_text(
        f'faces = "{HOSTILE}"\nLosses = ["L2", "adaptive", "oracle"]\nrepeats = 9\nmax-iter = 40',
        "utf-8-sig",
    )
    out = tmp_path / "out"
    options = ["--config", tmp_path / "s.toml", "--levels", "0,0.3", "--repeats", "2", "-o", out]
    assert main(["robustness", *map(str, options)]) == 0
    assert "level 0.3" in capsys.readouterr().out
    rows = list(csv.DictReader((out / "results.csv").read_text("utf-8").splitlines()))
    assert len(rows) == 3 * 2 * 2
    assert {row["dataset"] for row in rows} == {"'" + HOSTILE}
    errors = {row["loss"]: float(row["rre"]) for row in rows if row["level"] == "0.3"}
    assert errors["adaptive"] < 1.1 * errors["oracle"] < 0.6 * errors["l2"]
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;b&gt;&amp;50%" in page
    assert "1 other file skipped" in page
    assert page.count('src="data:') == len(list(out.glob("figures/*.pdf"))) == 6

    shutil.rmtree(face_folder)
    before = {name: (out / name).read_bytes() for name in ("report.tex", "summary.csv")}
    for name in before:
        (out / name).unlink()
    assert main(["robustness", "--redraw", "-o", str(out)]) == 0
    assert before == {name: (out / name).read_bytes() for name in before}
    assert rb"=a\_\textless{}b\textgreater{}\&50\%\$\#(U+4EBA)" in before["report.tex"]
    if shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", "report.tex"], cwd=out, check=True)


def test_zip_reads_like_its_folder(face_folder, faces, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for file in face_folder.rglob("*"):
            archive.write(file, file.relative_to(tmp_path))
        archive.writestr("__MACOSX/s8/._1.PNG", b"")
    for source in face_folder, tmp_path / "a.zip":
        found = io.read_faces(source)
        np.testing.assert_array_equal(found.X, faces.X)
        np.testing.assert_array_equal(found.labels, faces.labels)


def test_only_what_is_new_or_changed_is_fitted(faces, tmp_path, fitted):
    first = run(faces, tmp_path)
    assert len(fitted) == 8
    next((tmp_path / "fits").iterdir()).write_bytes(b"PK")
    assert scores(run(faces, tmp_path)) == scores(first)
    assert len(fitted) == 9
    run(faces, tmp_path, losses=["l2", "huber", "l1"])
    assert fitted[9:] == ["l1"] * 4
    brighter = study.Dataset("faces", faces.X + 1, faces.labels, faces.shape, white=255)
    for data, changes in (brighter, {}), (faces, {"seed": 1}), (faces, {"max_iter": 31}):
        fitted.clear()
        run(data, tmp_path, **changes)
        assert len(fitted) == 8


def test_own_loss_noise_and_matrix(low_rank, tmp_path, fitted, monkeypatch):
    data, spikes = study.Dataset("m", low_rank), functools.partial(noise.white, value=9)
    own = SMALL | {"losses": GemanMcClure(), "noise": spikes, "ranks": 4, "levels": 0.1}
    results = study.robustness(data, tmp_path, **own)
    assert max(row["rre"] for row in results.rows()) < 0.5
    monkeypatch.setattr(GemanMcClure, "scale", lambda _, sizes: 4 * np.median(sizes))
    run(data, tmp_path, **own)
    assert len(fitted) == 4


def test_a_failed_fit_spares_the_others(faces, tmp_path):
    def negative(X, level, random_state):
        return X - 1000 * level, X > 0

    results = study.robustness(faces, tmp_path, **SMALL, noise=negative)
    assert {cell.level for cell in results.fits} == {0}
    assert len(results.failures) == 4
    assert "Negative values" in (tmp_path / "report.html").read_text("utf-8")


def test_processes_give_the_same_results(faces, monkeypatch):
    alone = scores(run(faces, n_threads=1))
    monkeypatch.setattr(runner, "_WORK_FOR_PROCESSES", 0)
    assert scores(run(faces, n_threads=2)) == alone


def test_every_noise_runs_and_the_oracle_needs_spared_entries(faces):
    kinds = ["white", "salt_and_pepper", "random-values", "block", "gaussian", "laplace", "uniform"]
    results = run(faces, losses=["l2", "oracle"], noise=kinds, levels=[0.1], repeats=1)
    assert not results.failures
    assert [cell.loss for cell in results.fits].count("oracle") == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--losses l3", "losses must be one of"),
        ("--levels 40", "levels must be from 0 to 1"),
        ("--reduce 2,3", "2 factors for 1"),
        ("absent", "no such folder"),
        (".", "is inside"),
        ("--redraw", "study.json: No such file"),
        ("--repeats 100000", "limit"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(
    options, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(["robustness", "-o", "out", *options.split()]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
