import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundus_jax.anatomy.disc import Disc, disc_in_mask
from fundus_jax.anatomy.field import Field
from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.retina import Retina
from fundus_jax.data.pictures.framing import crop_parameters, frame_view
from fundus_jax.data.pictures.masks import read_mask
from fundus_jax.data.pictures.photographs import Photograph
from fundus_jax.errors import PhotographError

FIELD = Field((500, 400, 450, 450), (50, 0, 950, 800))


def field_of(pixels, width, height):
    return Retina.of(pixels, 1, width, height).field


def picture(centre=(300, 200), radii=(180, 180), surround=0):
    pixels = np.full((400, 600, 3), surround, np.uint8)
    return cv2.ellipse(pixels, centre, radii, 0, 0, 360, (170, 80, 40), cv2.FILLED)


@given(
    x=st.integers(280, 320),
    radius=st.integers(130, 270),
    stretch=st.sampled_from([1, 0.8]),
    surround=st.sampled_from([0, 20, 255]),
)
def test_the_field_is_found_whole_cut_or_stretched(x, radius, stretch, surround):
    radii = (int(stretch * radius), radius)
    pixels = cv2.putText(
        picture((x, 200), radii, surround), "OD 45", (10, 25), 0, 0.6, (128, 128, 128)
    )
    field = field_of(pixels, 600, 400)
    np.testing.assert_allclose(field.ellipse, (x, 200, *radii), atol=0.025 * radius)
    np.testing.assert_allclose(
        field.box,
        (x - radii[0], max(200 - radius, 0), x + radii[0], min(200 + radius, 400)),
        atol=6,
    )


def test_a_shadow_does_not_shrink_the_field():
    pixels = cv2.circle(picture(), (110, 200), 110, (0, 0, 0), cv2.FILLED)
    np.testing.assert_allclose(field_of(pixels, 600, 400).box, (120, 20, 480, 380), atol=6)


def test_a_crop_without_surround_stays_whole():
    assert Frame.whole(field_of(picture()[100:300, 200:400], 200, 200)) == Frame(0, 0, 200)


def test_a_blank_picture_has_no_field():
    with pytest.raises(PhotographError, match="blank"):
        field_of(np.zeros((50, 50, 3), np.uint8), 50, 50)


@pytest.mark.parametrize(
    ("degrees", "disc_share", "side"),
    [(45, 0.2, 600), (np.nan, 0.115, 450), (30, 0.1, 900), (np.nan, 0.6, 900)],
)
def test_the_frame_is_30_degrees_whatever_this_discs_size(degrees, disc_share, side):
    small, large = (
        frame_view(FIELD, Disc(700, 380, diameter), degrees, disc_share, 128, 30)
        for diameter in (80, 200)
    )
    assert small == large
    assert small.side == pytest.approx(side)


def test_the_blur_keeps_its_size_on_the_retina_in_a_tight_crop():
    disc = Disc(500, 400, 100)
    frames = [frame_view(FIELD, disc, degrees, np.nan, 128, 30) for degrees in (45, 30, 15, np.nan)]
    assert [crop_parameters(frame, FIELD, disc, 128)["field_radius"] for frame in frames] == [
        64,
        64,
        128,
        64,
    ]


@given(x=st.integers(150, 850), y=st.integers(150, 650), degrees=st.sampled_from([30, 45, 60]))
def test_the_stored_disc_is_where_the_record_shows_it(x, y, degrees):
    pixels = cv2.circle(np.zeros((800, 1000, 3), np.uint8), (x, y), 40, (255, 255, 255), cv2.FILLED)
    disc = Disc(x + 0.5, y + 0.5, 80)
    frame = frame_view(FIELD, disc, degrees, np.nan, 128, 30)
    shown = disc_in_mask(frame.extract(pixels, 1, 128)[..., 0] > 127)
    stored = crop_parameters(frame, FIELD, disc, 128)
    np.testing.assert_allclose(
        (*stored["disc"], stored["disc_diameter"]), (shown.x, shown.y, shown.diameter), atol=0.5
    )


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_rotation_is_undone(tmp_path, suffix):
    upright, exif = picture((200, 150), (90, 90)), PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(np.rot90(upright)).save(tmp_path / f"a.{suffix}", exif=exif)
    photograph = Photograph.open(str(tmp_path / f"a.{suffix}"))
    assert (photograph.width, photograph.height) == (600, 400)
    assert cv2.absdiff(photograph.decode()[0], upright).mean() < 1


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_deep_files_read_like_8_bit_ones(tmp_path, white, suffix):
    cv2.imwrite(tmp_path / f"a.{suffix}", np.uint16(picture()[..., ::-1] / 255 * white))
    np.testing.assert_array_equal(
        Photograph.open(str(tmp_path / f"a.{suffix}")).decode()[0], picture()
    )


@pytest.mark.parametrize(
    ("background", "rim", "cup", "suffix"),
    [
        (0, 1, 1, "png"),
        (0, 1, 2, "png"),
        (0, 1, 255, "png"),
        (0, 60, 255, "png"),
        (0, 60, 255, "jpg"),
        (255, 128, 0, "bmp"),
        (0, 255, 255, "jpg"),
        (0, 255, 0, "png"),
    ],
)
def test_masks_in_every_convention_give_the_same_disc(tmp_path, background, rim, cup, suffix):
    mask = cv2.circle(np.full((200, 300), background, np.uint8), (120, 90), 40, rim, cv2.FILLED)
    cv2.imwrite(tmp_path / f"m.{suffix}", cv2.circle(mask, (125, 90), 20, cup, cv2.FILLED))
    disc = disc_in_mask(read_mask(str(tmp_path / f"m.{suffix}")))
    np.testing.assert_allclose((disc.x, disc.y, disc.diameter), (120.5, 90.5, 80), atol=0.2)
