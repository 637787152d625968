import gzip

import numpy as np
import pytest

from tests.datasets.files import msrc_voc_bytes, usps_bytes, wine_table, wine_text
from tml import datasets
from tml.datasets import load_msrc_voc, load_wine_quality
from tml.datasets._folder import read_file
from tml.datasets._products import read_pairs
from tml.datasets._readers import read_banking, read_heart, read_letters, read_usps

RED, WHITE = wine_text(1599), wine_text(4898)


def load_wine(folder, red):
    (folder / "winequality-red.csv").write_bytes(red.encode())
    (folder / "winequality-white.csv").write_bytes(WHITE.encode())
    return load_wine_quality(standardize=False, data_home=folder, download=False)


@pytest.mark.parametrize(
    "text",
    [
        RED,
        RED.replace("\n", "\r\n"),
        "\ufeff" + RED,
        RED.replace(";", ",").replace('"', ""),
        RED + "\n;;;\n",
        "\n".join("\t".join(line.split(";")[::-1]) for line in RED.splitlines()),
    ],
    ids=["published", "crlf", "bom", "commas", "empty-rows", "tabs-reversed"],
)
def test_wine_as_people_save_it(tmp_path, text):
    X, y = load_wine(tmp_path, text).tasks["red"]
    np.testing.assert_array_equal(np.column_stack([X, y]), wine_table(1599))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param("", "first line", id="empty"),
        pytest.param(RED.replace("density", "weight"), "column 'density'", id="renamed"),
        pytest.param(RED.replace(";", ",").replace(".", ","), "more values", id="commas-for-both"),
        pytest.param(wine_text(1500), r"\(1500, 11\)", id="short"),
        pytest.param(RED.replace(".", ","), "could not convert", id="decimal-commas"),
        pytest.param(RED.replace("3.25", "nan", 1), "NaN", id="nan"),
        pytest.param(RED[:-1] + ".5", "label", id="half-a-grade"),
    ],
)
def test_damaged_wine_is_named_and_kept(tmp_path, text, cause):
    with pytest.raises(ValueError, match=f"winequality-red.csv is damaged.*{cause}"):
        load_wine(tmp_path, text)
    assert (tmp_path / "winequality-red.csv").read_bytes() == text.encode()


@pytest.mark.parametrize(("name", "reader"), [("zip.test.gz", read_usps), ("letter.data.gz", read_letters)])
@pytest.mark.parametrize(
    "content",
    [b"", b"plain text", usps_bytes()[:500], gzip.compress(b"1 2 3\n"), usps_bytes([1] * 10)],
    ids=["empty", "unzipped", "cut", "narrow", "short"],
)
def test_damaged_archives_are_named(tmp_path, name, reader, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        read_file(name, reader, tmp_path, False)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b"<html>Not found</html>" * 20, id="web-page"),
        pytest.param(b"MATLAB 7.3".ljust(124) + b"\0\2IM" + bytes(400), id="hdf5"),
        pytest.param(msrc_voc_bytes()[:600], id="cut"),
        pytest.param(msrc_voc_bytes()[:300] + b"\xff" * 8 + msrc_voc_bytes()[308:], id="overwritten"),
        pytest.param(msrc_voc_bytes(X_tar=None), id="missing-variable"),
        pytest.param(msrc_voc_bytes(X_tar="text"), id="text"),
        pytest.param(msrc_voc_bytes(X_tar=np.zeros((240, 1530))), id="transposed"),
        pytest.param(msrc_voc_bytes(Y_tar=np.zeros(1530)), id="classes-from-zero"),
    ],
)
def test_damaged_matlab_files_are_named(tmp_path, content):
    (tmp_path / "MSRC_vs_VOC.mat").write_bytes(content)
    with pytest.raises(ValueError, match=r"MSRC_vs_VOC\.mat is damaged"):
        load_msrc_voc(data_home=tmp_path, download=False)


def test_transfer_stacks_sources_then_the_target(tmp_path):
    wine = load_wine(tmp_path, RED)
    X, y, domain = wine.transfer(target="red")
    np.testing.assert_array_equal(np.column_stack([X, y]), np.vstack([wine_table(4898), wine_table(1599)]))
    assert domain.tolist() == [0] * 4898 + [-1] * 1599
    with pytest.raises(ValueError, match=r"no task 'rose'.*'red', 'white'"):
        wine.transfer(target="rose")
    with pytest.raises(ValueError, match="only once"):
        wine.transfer(source="red", target="red")


QUESTIONS = 'text,category\n"Two\nlines, é",NA\nnull,007\n'


@pytest.mark.parametrize("text", [QUESTIONS, "\ufeff" + QUESTIONS, QUESTIONS + "\n,\n"])
def test_questions_stay_text(tmp_path, text):
    (path := tmp_path / "questions.csv").write_bytes(text.encode())
    assert [column.tolist() for column in read_banking(path, 2)] == [["Two\nlines, é", "null"], ["NA", "007"]]


@pytest.mark.parametrize(
    ("reader", "text", "cause"),
    [
        (read_banking, "", "first line"),
        (read_banking, QUESTIONS.replace('"', ""), "2 rows of one question"),
        (read_pairs, "", "0 pairs"),
        (read_pairs, "COL name VAL a\tCOL name VAL b\t1", "line 1"),
        (read_heart, "header", "no rows"),
        (read_heart, "header\n" + "1," * 13 + "0", r"\(1, 13\)"),
    ],
)
def test_damaged_tables_name_the_cause(tmp_path, reader, text, cause):
    (path := tmp_path / "table").write_bytes(text.encode())
    with pytest.raises(ValueError, match=cause):
        reader(path, 2)


@pytest.mark.parametrize("text", ["", "[]", "[{}]", '{"data": [{"paragraphs": 3}]}', "\xff"])
def test_damaged_questions_are_named(tmp_path, text):
    for name, loader in (("conala_train.json", datasets.load_conala), ("xquad.en.json", datasets.load_xquad)):
        (tmp_path / name).write_text(text, encoding="latin-1")
        with pytest.raises(ValueError, match=f"{name} is damaged"):
            loader(data_home=tmp_path, download=False)
