"""fit, predict, complete and sweep, from the user's files to the user's files."""

import errno
import io
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from jisrc.cli.app import app
from jisrc.cli.cases import viewer
from jisrc.estimators import ISRCClassifier, load, save
from tests.reference import make_table

TABLE, NAMES = make_table(), np.array(["007", "NA", "<b>é</b>"])
COLUMNS = [f"sensor {index}" for index in range(20)]


def run(command, status=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def read_csv(file):
    return pd.read_csv(
        file, dtype={"label": str, "kind": str}, keep_default_na=False, na_values=[""]
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    for name, rows, labels in [("train", *TABLE[:2]), ("test", TABLE.holed, TABLE.answers)]:
        frame = pd.DataFrame(rows, [f"{name}{row}" for row in range(90)], COLUMNS)
        frame.assign(kind=NAMES[labels]).to_csv(folder / f"{name}.csv", index_label="sample")
    result = run(f"fit {folder}/train.csv --label kind --out {folder}/model")
    assert "as they are" in result.stderr
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_predict_writes_only_csv_to_standard_output_and_agrees_with_the_library():
    result = run("predict model test.csv --report page.html")
    table, rows = read_csv(io.StringIO(result.stdout)), pd.DataFrame(TABLE.holed, columns=COLUMNS)
    assert table.columns.tolist() == ["sample", "label", "confidence", "observed", "ignored"]
    assert table["sample"].tolist() == [f"test{row}" for row in range(90)]
    assert table["label"].tolist() == load("model").predict(rows).tolist()
    np.testing.assert_allclose(table["observed"], rows.notna().mean(axis=1), atol=1e-4)
    accuracy = np.mean(table["label"] == NAMES[TABLE.answers])
    assert accuracy > 0.9
    assert f"Accuracy: {accuracy:.1%}" in result.stderr


def test_the_report_shows_the_least_certain_and_keeps_labels_text(folder):
    run("predict model test.csv --out labels.csv --report page.html")
    page, table = (folder / "page.html").read_text("utf-8"), read_csv("labels.csv")
    assert "<b>" not in page
    assert "&lt;b&gt;é" in page
    assert f"<td>{table['sample'][table['confidence'].idxmin()]}</td>" in page
    assert f"<td>{table['sample'][table['confidence'].idxmax()]}</td>" not in page


@pytest.mark.parametrize("model", ["model", "unlabelled"])
def test_complete_fills_the_holes_and_nothing_else(model):
    if model == "unlabelled":
        run("fit train.csv --ignore kind --out unlabelled")
        assert "can only complete" in run("predict unlabelled test.csv", 1).stderr
    run(f"complete {model} test.csv --out filled.csv")
    before, after = read_csv("test.csv"), read_csv("filled.csv")
    pd.testing.assert_frame_equal(after.mask(before.isna()), before)
    assert (after[COLUMNS].to_numpy() - TABLE.truth)[np.isnan(TABLE.holed)].std() < 0.6


def test_a_model_from_the_library_serves_the_command():
    save(ISRCClassifier(kernel="rbf", penalty="l2").fit(*TABLE[:2]), "library")
    np.save("rows.npy", TABLE.holed)
    table = pd.read_csv(io.StringIO(run("predict library rows.npy").stdout))
    assert np.mean(table["label"] == TABLE.answers) > 0.9


@pytest.mark.slow
def test_sweep_shows_accuracy_falling_with_the_observed_share(folder):
    assert "may be missing" in run("sweep train.csv --label kind --out sweep --repeats 1").stderr
    accuracy = pd.read_csv("sweep/sweep.csv").pivot_table("accuracy", "p", "method")["ISRC"]
    assert accuracy[1.0] > 0.95 > 0.8 > accuracy[0.1] > 0.35
    assert (folder / "sweep/sweep.png").read_bytes().startswith(b"\x89PNG")


def test_images_are_classified_pictured_and_completed(folder):
    def put(name, row, label, index):
        (folder / name / str(label)).mkdir(parents=True, exist_ok=True)
        layers = np.dstack([20 * np.nan_to_num(row).clip(0), 255 * ~np.isnan(row)]).reshape(4, 5, 2)
        Image.fromarray(layers.astype(np.uint8)).save(folder / name / str(label) / f"{index}.png")

    for index in range(60):
        put("known", TABLE.rows[index], TABLE.labels[index], index)
        put("new", TABLE.holed[index], TABLE.answers[index], index)
    run("fit known --tau 100 --out images")
    table = read_csv(io.StringIO(run("predict images new --report images.html").stdout))
    assert np.mean(table["label"] == table["file"].str[0]) > 0.85
    assert (folder / "images.html").read_text("utf-8").count("data:image/png") >= 60
    run("complete images new --out whole")
    with Image.open("whole/0/0.png") as image:
        assert np.abs(np.ravel(image) - 20 * TABLE.truth[0]).max() < 40


def test_the_report_shows_signed_images_from_black_to_white():
    rows = np.array([[-1000, -750, -500]]) / 65535
    np.testing.assert_allclose(viewer([1, 3, 1], rows)(rows[0]).ravel(), [0, 0.5, 1])


def test_holes_are_counted_before_an_image_is_resized(folder):
    seen = np.arange(200).reshape(10, 20) % 10 < 3
    seen = np.random.default_rng(0).permuted(seen, axis=1)
    for index in range(12):
        (folder / "large" / str(index % 2)).mkdir(parents=True, exist_ok=True)
        grey = np.random.default_rng(index).integers(0, 256, seen.shape)
        layers = np.dstack([grey, 255 * seen]).astype(np.uint8)
        Image.fromarray(layers).save(folder / f"large/{index % 2}/{index}.png")
    assert "70.0% of the values" in run("fit large --tau 100 --size 4x2 --out small").stderr
    assert set(read_csv(io.StringIO(run("predict small large").stdout))["observed"]) == {0.3}
    assert "12 of 12 samples had holes" in run("complete small large --out filled").stderr


@pytest.mark.parametrize("change", [{"rows": ["one"]}, {"features": ["a"]}, {"colour": 1}])
def test_a_model_whose_layout_was_edited_is_refused(change):
    (model := load("model")).layout_.update(change)
    save(model, "edited")
    assert "edited is damaged" in run("predict edited test.csv", 1).stderr


def test_a_closed_standard_output_is_named(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdout", None)
    assert app(["predict", "model", "test.csv"], standalone_mode=False) == 1
    assert capsys.readouterr().err == "Error: standard output is closed; name a file with --out\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict cut test.csv", "cut is not a jisrc model, or it is damaged"),
        ("predict train.csv test.csv", "train.csv is not a jisrc model"),
        ("predict model absent.csv", "absent.csv does not exist"),
        ("predict model test.csv --out test.csv", "over or into the input test.csv"),
        ("predict model test.csv --out a.csv --report a.csv", "two outputs"),
        ("predict model one.csv", "none of the model's columns"),
        ("predict model .", "the model was fitted to a table"),
        ("complete model test.csv --out link", "over or into the input model"),
        ("complete model test.csv --out a.xlsx", "must end in .csv"),
        ("fit one.csv --label kind --out a", "a single class, 'a'"),
        ("fit train.csv --label kind --tau 0 --out a", "--tau must be finite and positive"),
        ("fit train.csv --label kind --size 9 --out a", "--size does not apply"),
    ],
)
def test_bad_input_ends_with_one_line(folder, command, message):
    (folder / "cut").write_bytes((folder / "model").read_bytes()[:5000])
    (folder / "one.csv").write_text("x,kind\n1,a\n2,a\n")
    (folder / "link").exists() or (folder / "link").hardlink_to("model")
    result = run(command, 1)
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert message in result.stderr.splitlines()[-1]
    assert not result.stdout


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file_whole(folder, monkeypatch, failure):
    def fail(_):
        raise failure

    (folder / "earlier.csv").write_text("precious")
    before = set(folder.iterdir())
    monkeypatch.setattr(os, "fsync", fail)
    run("predict model test.csv --out earlier.csv", 1 if isinstance(failure, OSError) else 130)
    assert (folder / "earlier.csv").read_text() == "precious"
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize("option", ["", "--low-rank"])
def test_impute_needs_no_model_and_leaves_empty_columns(option):
    given = read_csv("test.csv").drop(columns="kind").assign(unused=np.nan)
    given.to_csv("holed.csv", index=False, sep=";")
    result = run(f"impute holed.csv --out whole.csv {option}")
    assert re.search("unused +empty +100% +left out: it has no values", result.stderr)
    found = read_csv(io.StringIO(Path("whole.csv").read_text("utf-8").replace(";", ",")))
    pd.testing.assert_frame_equal(found.where(given.notna()), given)
    assert found["unused"].isna().all()
    fills = found[COLUMNS], given[COLUMNS].fillna(given[COLUMNS].mean())
    assert np.divide(*(np.linalg.norm(fill - TABLE.truth) for fill in fills)) < 0.6


def test_separate_finds_a_moving_square_behind_missing_pixels():
    generator = np.random.default_rng(0)
    scene = generator.integers(50, 150, (24, 32), np.uint8)
    Path("frames").mkdir()
    for step in range(28):
        frame, seen = scene.copy(), generator.random(scene.shape) < 0.8
        frame[10:14, step : step + 4], seen[10:14, step : step + 4] = 250, True
        Image.fromarray(np.dstack([frame * seen, np.uint8(255) * seen])).save(f"frames/{step}.png")
    run("separate frames --out parts")
    back, front = (np.asarray(Image.open(f"parts/{p}ground/9.png"), int) for p in ("back", "fore"))
    assert np.abs(back - scene).max() <= 2
    assert np.argwhere(front > 20).tolist() == [[y, x] for y in range(10, 14) for x in range(9, 13)]
    for file in Path("frames").iterdir():
        Image.fromarray(np.uint16(4) * scene).save(file)
    run("separate frames --out parts")
    assert np.abs(np.asarray(Image.open("parts/background/9.png")) - 4.0 * scene).max() <= 1
    assert "must be a folder" in run("separate test.csv --out parts", 1).stderr
