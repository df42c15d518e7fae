import numpy as np
import pytest
from PIL import ExifTags, Image

from trainables import photos
from trainables.photos import check_size, read_photo

RAMP = np.arange(256, dtype=np.uint8).reshape(8, 32)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_a_deep_photo_keeps_its_tones(tmp_path, bits):
    Image.fromarray((RAMP / 255 * (2**bits - 1)).round().astype(np.uint16)).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png"), np.dstack([RAMP] * 3))


def test_what_is_transparent_is_white(tmp_path):
    Image.fromarray(np.dstack([np.zeros((8, 32, 3), np.uint8), RAMP])).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png")[..., 0], 255 - RAMP)


def test_orientation_is_applied_on_request(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(RAMP).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png")[..., 0], np.rot90(RAMP, -1))
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png", upright=False)[..., 0], RAMP)


def test_errors_name_the_file_and_the_cause(tmp_path, monkeypatch):
    Image.fromarray(RAMP).save(tmp_path / "whole.bmp")
    (tmp_path / "cut.bmp").write_bytes((tmp_path / "whole.bmp").read_bytes()[:-100])
    (tmp_path / "text.jpg").write_text("hello")
    for name, cause in {
        "cut.bmp": "truncated",
        "text.jpg": "not an image",
        "no": "No such",
    }.items():
        with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
            read_photo(tmp_path / name)
    monkeypatch.setattr(photos, "MAX_PIXELS", 100)
    with pytest.raises(ValueError, match="over the limit"):
        read_photo(tmp_path / "whole.bmp")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_read_in_the_sensors_frame_whichever_way_up_it_is(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(RAMP).save(tmp_path / "a.tif", exif=exif)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif", upright=False)[..., 0], RAMP)
    check_size(tmp_path / "a.tif", RAMP.shape[::-1])
