import shutil

import numpy as np
import pandas as pd
import pytest
from official_formats import bars, encoded, grid, paint, read_paint, write_members
from PIL import Image
from rendered import rendered

from disweep.common.errors import InputError
from disweep.datasets.catalog import make_dataset, open_dataset

FACTORS = grid(4, 3)
PICTURES = paint(FACTORS, 64)


def write_pictures(folder, name="{}.png"):
    return write_members(folder, {name.format(n): encoded(picture) for n, picture in enumerate(PICTURES)})


def write_table(folder, header="file,a,b", row="{}.png,{},{}", rows=range(11, -1, -1)):
    lines = [header] * bool(header) + [row.format(n, *FACTORS[n]) for n in rows]
    (folder / "factors.csv").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("{}.png", "file,a,b", "{}.png,{},{}"),
        ("{}.png", "a;b;picture", "{1};{2};{0}.png"),
        ("{}.png", "", "{}.png,{},{}"),
        ("{:02}.png", ",a,b", "{:02}.png,{},{}"),
        ("{:02}.png", ",a,b", "{},{},{}"),
        ("im{:02}.png", "Unnamed: 0,a,b", "im{:02},{},{}"),
        ("{}.png", "id,file,a,b", "1{0},{0}.png,{1},{2}"),
        ("cafe\u0301 {}.png", "file,a,b", "caf\u00e9 {}.png,{},{}"),
        ("cafe\u0301/{}.png", "file,a,b", "cafe\u0301/{}.png,{},{}"),
        ("caf\u00e9 {}.png", ",a,b", "cafe\u0301 {}.png,{},{}"),
        ("{:03}.PNG", "id,a,b", "{:03},{},{}"),
        ("img_1{}.png", "image,a,b", "1{},{},{}"),
        ("deep/er/im{}.png", "sample,a,b", "im{},{},{}"),
        ("{}/view.png", "path,a,b", "C:\\my data\\{}\\view.png,{},{}"),
    ],
)
def test_rows_find_their_images_by_name(tmp_path, name, header, row):
    write_table(write_pictures(tmp_path, name), header, row)
    images = open_dataset("folder", path=tmp_path)
    assert len(images.factor_names) == 2
    np.testing.assert_array_equal(read_paint(rendered(images), 2), images.factors)


def test_without_names_rows_go_by_position_only_where_the_order_is_plain(tmp_path):
    for folder, name in (("padded", "{:02}.png"), ("unpadded", "{}.png")):
        write_table(write_pictures(tmp_path / folder, name), "a,b", "{1},{2}", range(12))
    images = open_dataset("folder", path=tmp_path / "padded")
    np.testing.assert_array_equal(read_paint(rendered(images), 2), images.factors)
    with pytest.raises(InputError, match="sort differently"):
        open_dataset("folder", path=tmp_path / "unpadded")


def test_the_table_may_lie_elsewhere_and_hold_words(tmp_path):
    write_pictures(tmp_path / "images")
    write_table(tmp_path, row="{}.png,kind {},{}")
    assert open_dataset("folder", path=tmp_path / "images").factors is None
    images = open_dataset("folder", path=tmp_path / "images", factors_path=tmp_path / "factors.csv")
    assert images.categorical == (True, False)
    np.testing.assert_array_equal(read_paint(rendered(images), 2), images.factors)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"rows": range(11)}, "no row for 1 of the images, first 11.png"),
        ({"rows": [*range(12), 3]}, "lists '3.png' twice"),
        ({"row": "{}.jpg,{},{}"}, "lists '11.jpg', which is not in the folder"),
        ({"header": ",a,b", "row": "item{},{},{}"}, "not with the names of the images"),
        ({"header": "id,a,b", "row": "70{},{},{}"}, "not with the names of the images"),
        ({"header": "file", "row": "{}.png"}, "no factors"),
        ({"header": "a,b", "row": "{1},{2}", "rows": range(5)}, "5 rows for 12 images"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(tmp_path, table, cause):
    write_table(write_pictures(tmp_path), **table)
    with pytest.raises(InputError, match=cause):
        open_dataset("folder", path=tmp_path)


@pytest.mark.parametrize("form", ["parquet", "excel"])
def test_file_names_may_be_the_index_in_any_format(tmp_path, form):
    table = pd.DataFrame(FACTORS, [f"{n}.png" for n in range(12)], ["a", "b"])[::-1]
    path = tmp_path / ("labels.xlsx" if form == "excel" else "labels.parquet")
    getattr(table, f"to_{form}")(path)
    images = open_dataset("folder", path=write_pictures(tmp_path / "images"), factors_path=path)
    np.testing.assert_array_equal(read_paint(rendered(images), 2), images.factors)


def test_factors_that_an_earlier_release_misread_are_not_taken_from_its_cache(tmp_path, cache):
    write_table(write_pictures(tmp_path), ",a,b")
    right = open_dataset("folder", path=tmp_path).factors.copy()
    np.save(next(cache.glob("*/factors.npy")), right[::-1])
    np.testing.assert_array_equal(open_dataset("folder", path=tmp_path).factors, right)


def test_files_and_frames_that_are_not_read_are_named(tmp_path):
    write_members(tmp_path, {"labels.csv": b"", "photo.heic": b""})
    first, *later = map(Image.fromarray, PICTURES)
    first.save(tmp_path / "stack.tif", save_all=True, append_images=later)
    err = " ".join(open_dataset("folder", path=tmp_path).notes)
    assert all(
        part in err
        for part in ("labels.csv and photo.heic", "factors_path", "first frame is used of stack.tif")
    )


def test_a_name_that_fits_two_images_is_refused(tmp_path):
    write_pictures(tmp_path / "left")
    write_pictures(tmp_path / "right")
    write_table(tmp_path)
    with pytest.raises(InputError, match="fits several images"):
        open_dataset("folder", path=tmp_path)


def test_sizes_and_modes_may_be_mixed(tmp_path):
    Image.new("L", (20, 90), 100).save(tmp_path / "a.png")
    Image.new("RGB", (64, 64), (10, 20, 30)).convert("P", palette=Image.Palette.ADAPTIVE).save(
        tmp_path / "b.gif"
    )
    Image.new("RGBA", (200, 100), (200, 100, 0, 51)).save(tmp_path / "c.png")
    Image.new("I;16", (8, 8), 257 * 60).save(tmp_path / "d.png")
    Image.new("F", (8, 8), 0.2).save(tmp_path / "e.tif")
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / "f.tif")
    write_members(tmp_path, {"._a.png": b"resource fork", ".git/x.png": b"", "notes.txt": b"hello"})
    (tmp_path / "loop").symlink_to(tmp_path)
    centres = open_dataset("folder", path=tmp_path).stored[:, 32, 32]
    assert centres.tolist() == [[100] * 3, [10, 20, 30], [40, 20, 0], [60] * 3, [51] * 3, [0, 255, 255]]


def test_photographs_are_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(PICTURES[5]).save(tmp_path / "photo.png", exif=exif)
    np.testing.assert_array_equal(open_dataset("folder", path=tmp_path).stored[0, ::-1, ::-1, 0], PICTURES[5])


@pytest.mark.parametrize("white", [np.True_, np.uint8(1), np.uint8(255)])
def test_masks_are_binary_and_take_variants(tmp_path, white):
    masks = bars(FACTORS).astype(bool)
    write_members(tmp_path, {f"{n:02}.png": encoded(mask * white) for n, mask in enumerate(masks)})
    np.testing.assert_array_equal(rendered(open_dataset("folder", path=tmp_path))[:, 0], masks)
    coloured = rendered(open_dataset("folder", path=tmp_path, variant="color"))
    np.testing.assert_array_equal(coloured[:, 2] > 0, masks)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (encoded(PICTURES[0])[:70], "cut off"),
        (b"<html>", "an HTML page"),
        (b"%!PS-Adobe-3.0", "not an image"),
    ],
)
def test_a_bad_image_is_named(tmp_path, cache, content, cause):
    (write_pictures(tmp_path) / "7.png").write_bytes(content)
    with pytest.raises(InputError, match=f"7.png is {cause}"):
        open_dataset("folder", path=tmp_path)
    assert not list(cache.glob("*px-*/"))


def test_bad_paths_are_refused(tmp_path):
    for settings, cause in [
        ({}, "Add dataset.path="),
        ({"path": tmp_path / "absent"}, "There is no folder"),
        ({"path": write_members(tmp_path / "a", {"a.txt": b""})}, "holds no images"),
        (
            {"path": write_pictures(tmp_path / "b"), "factors_path": "absent.csv"},
            "Check dataset.factors_path",
        ),
    ]:
        with pytest.raises(InputError, match=cause):
            open_dataset("folder", **settings)


def test_the_identity_follows_images_and_table_but_not_the_path(tmp_path):
    def fingerprint(name):
        return make_dataset("folder", path=tmp_path / name).fingerprint(tmp_path)

    shutil.copytree(write_pictures(tmp_path / "a"), tmp_path / "b")
    assert fingerprint("a") == fingerprint("b")
    before = fingerprint("a")
    write_table(tmp_path / "a")
    (tmp_path / "b/0.png").write_bytes(encoded(PICTURES[1]))
    assert len({before, fingerprint("a"), fingerprint("b")}) == 3


def test_a_folder_is_prepared_as_training_would_see_it(tmp_path):
    write_table(write_pictures(tmp_path))
    dataset = open_dataset("folder", path=tmp_path, size=24)
    names, factors, batches = make_dataset("folder", path=tmp_path).as_in_training(dataset.shape)
    assert names[:3] == ["0.png", "1.png", "10.png"]
    np.testing.assert_array_equal(factors.values, dataset.factors)
    np.testing.assert_array_equal(np.concatenate(list(batches)), rendered(dataset))


def test_the_files_numbers_out_of_order_under_another_name_are_refused(tmp_path):
    write_table(write_pictures(tmp_path, "img_{:02}.png"), "subject,a,b", "{},{},{}")
    with pytest.raises(InputError, match="their order is unknown"):
        open_dataset("folder", path=tmp_path)


@pytest.mark.parametrize(("brightest", "warned"), [(4095, True), (60_000, False)])
def test_deep_images_that_come_out_nearly_black_get_a_warning(tmp_path, brightest, warned):
    for number in range(3):
        Image.fromarray(np.full((8, 8), brightest - number, np.uint16)).save(tmp_path / f"{number}.png")
    assert any("nearly black" in note for note in open_dataset("folder", path=tmp_path).notes) == warned


@pytest.mark.parametrize(("listed", "is_said"), [("test", False), ("./test", False), ("train", True)])
def test_a_table_that_lists_another_folders_files_is_pointed_out(tmp_path, listed, is_said):
    write_table(write_pictures(tmp_path, "test/{}.png"), row=listed + "/{}.png,{},{}")
    notes = " ".join(open_dataset("folder", path=tmp_path).notes)
    assert ("'train/11.png', which is taken to be 'test/11.png'" in notes, bool(notes)) == (is_said, is_said)


@pytest.mark.parametrize(
    "table",
    [{"file": "{}.png", "tumor": ("tumor", "normal")}, {"wall": ("a.png", "b.png"), "file": "{}.png"}],
)
def test_a_factors_words_may_look_like_its_name_or_like_files(tmp_path, table):
    columns = {
        name: [cell.format(n) if name == "file" else cell[n % 2] for n in range(12)]
        for name, cell in table.items()
    }
    pd.DataFrame(columns).to_csv(write_pictures(tmp_path, "{}.png") / "factors.csv", index=False)
    images = open_dataset("folder", path=tmp_path)
    assert (len(images), {*images.factor_names}) == (12, table.keys() - {"file"})
