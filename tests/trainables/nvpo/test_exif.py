import pytest
from PIL import ExifTags, Image

from trainables.nvpo.exif import StaleExifError, read_exif_focal

SENSOR_TAGS = {"FocalLength": 24, "FocalPlaneXResolution": 1520, "FocalPlaneResolutionUnit": 3}
"""24 mm on 5472 pixels across 36 mm, which is 3648 px."""
EQUIVALENT_TAGS = {"FocalLengthIn35mmFilm": 24}


def read_focal(directory, size, exif_size, tags, model=None):
    exif = Image.Exif()
    if model:
        exif[ExifTags.Base.Make], exif[ExifTags.Base.Model] = "Canon", model
    tags = tags | {"ExifImageWidth": exif_size[0], "ExifImageHeight": exif_size[1]}
    exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[k]: v for k, v in tags.items()})
    Image.new("L", (8, 8)).save(directory / "photo.jpg", exif=exif)
    return read_exif_focal(directory / "photo.jpg", *size)


@pytest.mark.parametrize("model", [None, "Canon EOS 6D"])
@pytest.mark.parametrize("tags", [SENSOR_TAGS, EQUIVALENT_TAGS, SENSOR_TAGS | EQUIVALENT_TAGS])
@pytest.mark.parametrize(("size", "expected"), [((5472, 3648), 3648), ((912, 1368), 912)])
def test_focal_scales_from_original_dimensions(tmp_path, size, expected, tags, model):
    assert read_focal(tmp_path, size, (5472, 3648), tags, model) == pytest.approx(expected)


def test_equivalent_focal_survives_rewritten_dimensions(tmp_path):
    assert read_focal(tmp_path, (1368, 912), (1368, 912), EQUIVALENT_TAGS) == pytest.approx(912)


@pytest.mark.parametrize(
    ("size", "tags", "model", "reason"),
    [
        ((1368, 912), SENSOR_TAGS, None, "1368x912 pixels on 9.0x6.0 mm"),
        ((2736, 1824), SENSOR_TAGS, None, "resize or a crop"),
        ((4104, 2736), SENSOR_TAGS, "Canon EOS 6D", r"27\d\d px if the photo was resized"),
        ((1368, 912), SENSOR_TAGS | EQUIVALENT_TAGS, None, "3648 px if it was cropped"),
        ((3000, 2600), EQUIVALENT_TAGS, None, "aspect ratio of 1.15"),
    ],
)
def test_rewritten_dimensions_make_exif_stale(tmp_path, size, tags, model, reason):
    with pytest.raises(StaleExifError, match=reason):
        read_focal(tmp_path, size, size, tags, model)
