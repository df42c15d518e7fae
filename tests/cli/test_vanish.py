import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from parfocal.cli import main
from trainables.lens import Lens
from trainables.lens.parametric import EQUIDISTANT, Parametric
from trainables.nvpo.data.rendered import RenderedScenes
from trainables.nvpo.metrics import errors_to_nearest

SCENE = RenderedScenes("validation", 24, 512, oblique=0)[23]
FOCAL = SCENE.camera[0, 0]


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("photo.png")


@pytest.fixture
def vanish(capsys):
    """The report on the first photo."""

    def run(*arguments):
        assert main(["vanish", "--json", *map(str, arguments)]) == 0
        return json.loads(capsys.readouterr().out)["images"][0]

    return run


def save(name, image=SCENE.image, orientation=1, **tags):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[k]: v for k, v in tags.items()})
    Image.fromarray(image).save(name, exif=exif, quality=95)


def worst(report, truth=SCENE.directions):
    found = np.array([point["direction"] for point in report["points"][:3]])
    return errors_to_nearest(truth, found).max()


def test_directions_and_their_pixels(vanish):
    report = vanish("photo.png", "--focal", FOCAL)
    assert worst(report) < 0.2
    for point in report["points"]:
        x, y, z = point["direction"]
        assert point["pixel"] == pytest.approx([255.5 + FOCAL * x / z, 255.5 + FOCAL * y / z])


def test_a_cropped_photo_takes_its_principal_point(vanish):
    save("crop.png", SCENE.image[:, 100:])
    assert worst(vanish("crop.png", "--focal", FOCAL, "--centre", 155.5, 255.5)) < 0.3


def test_exif_gives_the_orientation_and_the_focal_length_also_of_a_resized_photo(vanish):
    sensor = {"FocalPlaneXResolution": FOCAL * 2, "FocalPlaneResolutionUnit": 3, "FocalLength": 20}
    sizes = {"ExifImageWidth": 2048, "ExifImageHeight": 2048}
    save("turned.jpg", np.rot90(SCENE.image), orientation=6, **sensor, **sizes)
    report = vanish("turned.jpg")
    assert report["camera"]["source"] == "exif"
    assert report["camera"]["focal"] == pytest.approx(FOCAL, rel=1e-4)
    assert worst(report) < 0.2


def test_the_35_mm_equivalent_is_by_the_diagonal_and_void_after_a_crop(vanish):
    tags = {"FocalLengthIn35mmFilm": 50, "ExifImageWidth": 3600, "ExifImageHeight": 2400}
    save("whole.jpg", SCENE.image[:240, :360], **tags)
    save("cropped.jpg", SCENE.image[:240, :240], **tags)
    assert vanish("whole.jpg")["camera"]["focal"] == pytest.approx(500)
    assert vanish("cropped.jpg")["camera"]["source"] == "assumed"


def test_an_assumed_camera_is_declared_and_leaves_the_pixels_right(vanish, capsys):
    pixels = [[*point["pixel"], 1] for point in vanish("photo.png")["points"]]
    rays = np.array(pixels) @ np.linalg.inv(SCENE.camera).T
    assert errors_to_nearest(SCENE.directions, rays).max() < 0.5
    main(["vanish", "photo.png"])
    assert "(60° along the longer side), assumed" in capsys.readouterr().out


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_calibrated_lens_straightens_the_lines(vanish, orientation):
    centre = torch.tensor([235, 205], dtype=torch.float64)
    lens = Lens((480, 400), Parametric.ideal(EQUIDISTANT, 1.15 * FOCAL, centre))
    lens.save(Path())
    grid = np.stack(np.meshgrid(np.arange(480.0), np.arange(400.0)), -1)
    sources = lens.unproject(grid) @ SCENE.camera.T
    x, y = cv2.split((sources[..., :2] / sources[..., 2:]).astype(np.float32))
    save("bent.png", cv2.remap(SCENE.image, x, y, cv2.INTER_CUBIC), orientation)
    turn = np.eye(3) if orientation == 1 else np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
    report = vanish("bent.png", "--lens", ".")
    assert worst(report, SCENE.directions @ turn) < 0.3
    (seen,) = (point for point in report["points"] if point["pixel"])
    u, v = lens.project(turn @ seen["direction"])
    assert seen["pixel"] == pytest.approx([u, v] if orientation == 1 else [399 - v, u])


def test_a_blank_photo_has_no_points_unless_a_count_is_asked_for(vanish):
    save("blank.jpg", np.full((300, 400, 3), 90, np.uint8))
    assert vanish("blank.jpg", "--draw", "drawn")["points"] == []
    assert len(vanish("blank.jpg", "--count", 2, "--draw", "two.png")["points"]) == 2


def test_a_picture_is_drawn_and_replaces_nothing_unasked(vanish, capsys):
    report = vanish("photo.png", "--focal", FOCAL, "--draw", "drawn")
    drawn = np.asarray(Image.open(report["picture"]))
    assert drawn.shape == (512, 512, 3)
    assert (drawn[..., 0] != drawn[..., 2]).mean() > 0.02
    assert main(["vanish", "photo.png", "--draw", "drawn"]) == 2
    assert main(["vanish", "photo.png", "--draw", "photo.png", "--force"]) == 2
    assert "would replace a photo" in capsys.readouterr().err


def test_a_bad_photo_does_not_cost_the_others_their_answers(capsys):
    Path("notes.jpg").write_text("not a photo")
    assert main(["vanish", "notes.jpg", "photo.png", "--json"]) == 2
    bad, good = json.loads(capsys.readouterr().out)["images"]
    assert "not an image" in bad["error"]
    assert good["points"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--focal", "24"], "not millimetres"),
        (["--focal", "nan"], "no field of view"),
        (["--count", "0"], "count must be"),
        (["--iterations", "-1"], "iterations must be"),
        (["--model", "nowhere"], "detector.safetensors"),
        (["--lens", "nowhere"], "lens.safetensors"),
    ],
)
def test_bad_options_name_their_cause(options, cause, capsys):
    assert main(["vanish", "photo.png", *options]) == 2
    assert cause in capsys.readouterr().err


def test_a_folder_stands_for_its_photos(vanish):
    Path("street").mkdir()
    Path("street/a.txt").touch()
    save("street/b.PNG")
    assert vanish("street") == vanish("photo.png") | {"image": "street/b.PNG"}


def test_stale_exif_is_reported_and_not_used(vanish, capsys):
    sensor = {"FocalPlaneXResolution": FOCAL * 2, "FocalPlaneResolutionUnit": 3, "FocalLength": 20}
    save("resized.jpg", **sensor, ExifImageWidth=512, ExifImageHeight=512)
    camera = vanish("resized.jpg")["camera"]
    assert camera["source"] == "assumed" and "resize" in camera["stale_exif"]
    main(["vanish", "resized.jpg"])
    assert "EXIF is ignored" in capsys.readouterr().out
