"""clean lists the wrong cells, and replaces only those, and only if it is asked to."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.test_commands import run
from tests.cli.test_filling import as_text
from tests.reference import make_mixed_table

TABLE = make_mixed_table()[0][:90].assign(id=[f"<i>{row}" for row in range(90)])


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_typo_and_a_value_from_another_row_are_listed_and_replaced():
    table, light = TABLE.copy(), TABLE["weight"].idxmin()
    table.loc[light, "weight"], table.loc[7, "visits"] = TABLE["weight"].max(), 1400
    table.loc[3, "weight"] = np.nan
    table.to_csv("typos.csv", index=False)
    result = run("clean typos.csv")
    assert "Nothing was changed" in result.stderr
    assert [path.name for path in Path().iterdir()] == ["typos.csv"]
    lines = as_text(io.StringIO(result.stdout))
    assert lines.columns.tolist() == ["row", "id", "column", "value", "expected", "score"]
    assert {*map(tuple, lines[["id", "column", "value"]][:2].to_numpy())} == {
        ("<i>7", "visits", "1400"),
        (f"<i>{light}", "weight", str(TABLE["weight"].max())),
    }
    assert lines["score"].astype(float).is_monotonic_decreasing

    assert not run("clean typos.csv --out clean.csv --changes list.csv --report page.html").stdout
    assert as_text("list.csv").equals(lines)
    expected = as_text("typos.csv")
    for line in lines.itertuples():
        expected.loc[int(line.row) - 1, line.column] = line.expected
    assert as_text("clean.csv").equals(expected)
    page = Path("page.html").read_text("utf-8")
    assert "<td>&lt;i&gt;7</td><td>visits</td><td>1400</td>" in page
    assert "<i>" not in page
    assert "--threshold must be" in run("clean typos.csv --threshold nan", 1).stderr


@pytest.mark.slow
def test_a_speck_in_an_image_is_replaced_and_its_holes_stay():
    generator, (y, x) = np.random.default_rng(0), np.mgrid[:8, :10]
    images = 60 + np.tensordot(generator.uniform(1, 4, (30, 2)), [x, y], 1)
    images = (images + generator.normal(size=images.shape)).round().astype(np.uint8)
    layers = np.stack([images, np.full_like(images, 255)], axis=3)
    layers[4, 2, 5, 0], layers[4, 6, 6, 1] = 255, 0
    Path("images").mkdir()
    for index, image in enumerate(layers):
        Image.fromarray(image).save(f"images/{index}.png")
    lines = as_text(io.StringIO(run("clean images --out cleaned --report page.html").stdout))
    assert lines.loc[0, ["file", "column", "value"]].tolist() == ["4.png", "x=5 y=2", "1"]
    with Image.open("cleaned/4.png") as image:
        found = np.asarray(image, int)
    assert abs(found[2, 5, 0] - images[4, 2, 5]) < 8
    assert np.argwhere(found != layers[4]).tolist() == [[2, 5, 0]]
    assert Path("cleaned/5.png").read_bytes() == Path("images/5.png").read_bytes()
    assert "4.png" in Path("page.html").read_text("utf-8")
