from pathlib import Path

import pytest

from tml.datasets import load_image_folder


def folder_of(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_a_class_has_one_number_in_every_domain(tmp_path):
    images = ["photo/007/a.JPG", "photo/chat noir/more/b.png", "sketch/chat noir/c.webp", "sketch/猫/d.jpeg"]
    clutter = ["photo/007/._a.JPG", "photo/007/Thumbs.db", ".cache/x/y.png", "__MACOSX/photo/a.jpg", "README"]
    found = load_image_folder(str(folder_of(tmp_path, *images[::-1], *clutter)))
    assert [Path(path).relative_to(tmp_path).as_posix() for path in found.data] == images
    assert (found.task_names, found.class_names) == (("photo", "sketch"), ("007", "chat noir", "猫"))
    _, y, domain = found.transfer(target="photo")
    assert (y.tolist(), domain.tolist()) == ([1, 2, 0, 1], [0, 0, -1, -1])


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    folder_of(tmp_path, "all/photo/dog/a.png", "elsewhere/dog/b.png")
    (tmp_path / "all/sketch").symlink_to(tmp_path / "elsewhere")
    assert load_image_folder(tmp_path / "all").sample_domain.tolist() == [0, 1]
    (tmp_path / "elsewhere/dog/up").symlink_to(tmp_path / "all")
    with pytest.raises(ValueError, match="link to a folder that holds it"):
        load_image_folder(tmp_path / "all")


@pytest.mark.parametrize(
    ("name", "cause"), [("dog/a.png", "no domain or no class"), ("a/b/c.txt", "no image")]
)
def test_refusals(tmp_path, name, cause):
    with pytest.raises(ValueError, match=cause):
        load_image_folder(folder_of(tmp_path, name))
    with pytest.raises(FileNotFoundError, match="absent"):
        load_image_folder(tmp_path / "absent")
