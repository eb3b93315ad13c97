import numpy as np
import pytest
import torch
from official_formats import bars, encoded, grid, write_members
from rendered import rendered

from disweep.common.errors import InputError
from disweep.datasets.catalog import open_dataset
from disweep.datasets.dsprites import _COLOURS

SMALL = {"factor_sizes": [3, 2, 4, 4, 4]}
NAMES = ["sprites", "color_sprites", "noisy_sprites", "scream_sprites"]


@pytest.fixture(scope="module")
def masks():
    return rendered(open_dataset("sprites", **SMALL)).repeat(3, axis=1) == 1


def test_color_is_one_uniform_draw_per_image_and_channel(masks):
    images = rendered(open_dataset("color_sprites", **SMALL))
    colours = images.max(axis=(2, 3), keepdims=True)
    np.testing.assert_array_equal(images, masks * colours)
    np.testing.assert_allclose(np.quantile(colours, [0, 0.25, 0.5, 1]), [0.5, 0.625, 0.75, 1], atol=0.02)
    assert abs(np.corrcoef(colours.reshape(-1, 3).T) - np.eye(3)).max() < 0.15


def test_noise_is_uniform_and_independent_and_spares_the_sprite(masks):
    images = rendered(open_dataset("noisy_sprites", **SMALL))
    assert (images[masks] == 1).all()
    noise = images[~masks]
    assert noise.mean() == pytest.approx(1 / 2, abs=5e-4)
    assert noise.var() == pytest.approx(1 / 12, abs=2e-4)
    np.testing.assert_allclose(np.histogram(noise, 8, (0, 1))[0] / noise.size, 1 / 8, atol=1e-3)
    # Each of a 64-bit word's bytes must be as random as the others.
    first_line = images[:, :, 0].transpose(0, 2, 1).reshape(-1, 8)
    np.testing.assert_allclose(np.cov(first_line.T), np.eye(8) / 12, atol=4e-3)


def test_scream_is_a_tinted_crop_inverted_under_the_sprite(masks, tmp_path):
    painting = np.random.default_rng(0).integers(256, size=(68, 67, 3), dtype=np.uint8)
    write_members(tmp_path, {"scream/scream.jpg": encoded(painting)})
    images = rendered(open_dataset("scream_sprites", tmp_path, **SMALL), slice(100))
    backgrounds = np.where(masks[:100], 1 - images, images)
    crops = np.lib.stride_tricks.sliding_window_view(painting / 255, (64, 64), axis=(0, 1))
    corners, colours = set(), []
    for background in backgrounds:
        tints = 2 * background - crops
        ((top, left),) = np.argwhere(np.ptp(tints, axis=(3, 4)).max(axis=2) < 1e-5)
        corners.add((top, left))
        colours.append(tints[top, left, :, 0, 0])
    # As in disentanglement_lib, the last offset along each axis is never drawn.
    assert corners == {(top, left) for top in range(4) for left in range(3)}
    np.testing.assert_allclose(np.quantile(colours, [0, 0.5, 1]), [0, 0.5, 1], atol=0.08)


def test_a_crop_shows_as_much_of_the_painting_at_any_size(stand_ins):
    def rise_in_red(size):
        images = rendered(open_dataset("scream_sprites", stand_ins, size=size, **SMALL))
        return np.median(images[:, 0, -1, 0] - images[:, 0, 0, 0])

    assert rise_in_red(64) == pytest.approx(63 / 273 / 2, abs=0.005)
    assert rise_in_red(32) == pytest.approx(63 / 273 / 2, abs=0.005)


@pytest.mark.parametrize("name", NAMES[1:])
def test_draws_come_from_the_generator_alone_and_are_new_for_each_batch(stand_ins, name):
    images = open_dataset(name, stand_ins, **SMALL)
    render, stored = images.renderer(torch.device("cpu")), torch.tensor(images.stored[:4])
    generator, global_state = torch.Generator().manual_seed(5), torch.get_rng_state()
    first, second = render(stored, generator), render(stored, generator)
    assert not torch.equal(first, second)
    assert torch.equal(first, render(stored, generator.manual_seed(5)))
    assert torch.equal(global_state, torch.get_rng_state())


@pytest.mark.parametrize("size", [64, 32, 9])
@pytest.mark.parametrize("name", NAMES)
def test_images_are_channels_last_floats_made_without_the_host(stand_ins, name, size):
    images = open_dataset(name, stand_ins, size=size, **SMALL)
    stored = torch.tensor(images.stored[:5])
    batch = images.renderer(torch.device("cpu"))(stored, torch.Generator())
    assert (batch.shape, batch.dtype) == ((5, *images.shape), torch.float32)
    assert batch.is_contiguous(memory_format=torch.channels_last)
    assert 0 <= batch.min() < batch.max() <= 1
    # A meta tensor has no values, so this fails if the renderer looks at any.
    assert images.renderer(torch.device("meta"))(stored.to("meta"), None).shape == batch.shape


@pytest.mark.parametrize("size", [64, 32])
def test_abstract_dsprites_paints_each_row_in_its_two_colours_at_any_orientation(stand_ins, size):
    panels = open_dataset("abstract_dsprites", stand_ins, checksum=False, size=size)
    masks = open_dataset("dsprites", stand_ins, checksum=False, size=size)
    np.testing.assert_array_equal(panels.factors, grid(5, 6, 3, 2, 3, 4))
    rows = np.random.default_rng(0).integers(len(panels), size=60)
    angles = set()
    for image, (background, colour, shape, scale, x, y) in zip(
        rendered(panels, rows), panels.factors[rows], strict=True
    ):
        coverage = rendered(masks, masks.rows_with([[shape, scale, angle, x, y] for angle in range(5)]))[:, 0]
        grey, painted = background / 4, np.array(_COLOURS[colour])[:, None, None]
        blends = grey + coverage[:, None] * (painted - grey)
        angles.add(abs(blends - image).max(axis=(1, 2, 3)).argmin())
        assert abs(blends - image).max(axis=(1, 2, 3)).min() < 1e-6
        assert size != 64 or len(np.unique(image.reshape(3, -1).T, axis=0)) == 2
    assert angles == set(range(5))


def test_abstract_dsprites_is_painted_on_the_device_from_the_generator(stand_ins):
    panels = open_dataset("abstract_dsprites", stand_ins, checksum=False)
    first, again, other = (rendered(panels, slice(20), seed) for seed in (0, 0, 1))
    assert (np.array_equal(first, again), np.array_equal(first, other)) == (True, False)
    batch = panels.renderer(torch.device("meta"))(torch.tensor(panels.stored[:5]).to("meta"), None)
    assert (batch.shape, batch.is_contiguous(memory_format=torch.channels_last)) == ((5, 3, 64, 64), True)


def test_abstract_dsprites_needs_a_full_grid(tmp_path):
    classes = grid(3, 2, 2, 2, 2)[1:]
    np.savez(
        tmp_path / "dsprites_ndarray_co1sh3sc6or40x32y32_64x64", imgs=bars(classes), latents_classes=classes
    )
    with pytest.raises(InputError, match="every combination"):
        open_dataset("abstract_dsprites", tmp_path, checksum=False)


def test_variants_apply_to_a_users_binary_images_only(tmp_path, masks):
    np.savez(tmp_path / "masks", images=masks[:, 0])
    np.savez(tmp_path / "grey", images=masks[:, 0] * 0.5)
    noisy = rendered(open_dataset("npz", path=tmp_path / "masks.npz", variant="noisy"))
    np.testing.assert_array_equal(noisy, rendered(open_dataset("noisy_sprites", **SMALL)))
    with pytest.raises(InputError, match="needs binary images"):
        open_dataset("npz", path=tmp_path / "grey.npz", variant="noisy")


def test_the_painting_is_recorded_and_its_absence_explained(stand_ins, tmp_path):
    assert open_dataset("scream_sprites", stand_ins, **SMALL).provenance["painting"].startswith("sha256:")
    with pytest.raises(InputError, match="disweep data fetch scream_sprites"):
        open_dataset("scream_sprites", tmp_path, **SMALL)
    write_members(tmp_path, {"scream/scream.jpg": encoded(np.zeros((64, 300), np.uint8))})
    with pytest.raises(InputError, match="too small"):
        open_dataset("scream_sprites", tmp_path, **SMALL)
