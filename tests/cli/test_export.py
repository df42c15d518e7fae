import json
from pathlib import Path

import cv2
import numpy as np
import pycolmap
import pytest
import torch
import yaml
from PIL import ExifTags, Image, ImageCms, ImageOps

from parfocal.cli import main
from trainables.lens import Lens
from trainables.lens.parametric import EQUIDISTANT, PARAMETERS, PINHOLE, Parametric

STILL = np.zeros(3)


def lens_of(bend, reach, **values):
    values = {"cx": 325, "cy": 236, "fy": 1.01 * values["fx"]} | values
    parameters = torch.tensor([values.get(name, 0.0) for name in PARAMETERS]).double()
    lens = Lens((640, 480), Parametric(bend, parameters, 1, 1).covering(reach))
    pixels = lens.plane.grid(60).flatten(0, 1)
    return lens.seen_at(pixels[lens.unproject(pixels)[:, 2].acos() < reach])


LENSES = {
    "barrel": lens_of(PINHOLE, 0.7, fx=520, k2=-0.2, k4=0.09, k6=-0.03, p1=1e-3),
    "wide": lens_of(EQUIDISTANT, 1.3, fx=290, k2=-0.03),
    "round": lens_of(EQUIDISTANT, 1.7, fx=140, k2=-0.02),
}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, lens in LENSES.items():
        Path(name).mkdir()
        lens.save(Path(name))
    return lambda *arguments: (main(list(arguments)), *capsys.readouterr())


def by_opencv(rays, k, d, *, fisheye):
    k, d = np.reshape(k, (3, 3)).astype(float), np.array(d)
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    return project(rays[:, None], STILL, STILL, k, d)[0][:, 0]


def read_opencv(file, rays):
    storage = cv2.FileStorage(file, cv2.FILE_STORAGE_READ)
    k, d = (storage.getNode(name).mat() for name in ("camera_matrix", "distortion_coefficients"))
    return by_opencv(rays, k, d, fisheye=storage.getNode("fisheye_model").real())


def read_ros(file, rays):
    info = yaml.safe_load(Path(file).read_text())
    k, d = info["camera_matrix"]["data"], info["distortion_coefficients"]["data"]
    model = info["distortion_model"]
    assert len(d) == {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}[model]
    return by_opencv(rays, k, d, fisheye=model == "equidistant")


def read_colmap(file, rays):
    for name in ("images.txt", "points3D.txt"):
        Path(name).touch()
    return pycolmap.Reconstruction(Path(file).parent).cameras[1].img_from_cam(rays) - 0.5


def read_mrcal(file, rays):
    mrcal = pytest.importorskip("mrcal")
    return mrcal.project(rays, *mrcal.cameramodel(file).intrinsics())


def read_kalibr(file, rays):
    camera = yaml.safe_load(Path(file).read_text())["cam0"]
    *xi, fx, fy, cx, cy = camera["intrinsics"]
    assert len(xi) == (camera["camera_model"] == "omni")
    k, fisheye = [fx, 0, cx, 0, fy, cy, 0, 0, 1], camera["distortion_model"] == "equidistant"
    shifted = rays + np.array([0, 0, sum(xi)])
    return by_opencv(shifted, k, camera["distortion_coeffs"], fisheye=fisheye)


@pytest.mark.parametrize(
    ("name", "tool"),
    [
        *(("barrel", tool) for tool in ("opencv", "ros", "colmap", "mrcal", "kalibr")),
        *(("wide", tool) for tool in ("opencv-fisheye", "ros", "colmap", "mrcal", "kalibr")),
        *(("round", tool) for tool in ("mrcal", "kalibr")),
    ],
)
def test_each_tool_reads_back_the_lens_with_the_stated_error(command, name, tool):
    status, output, _ = command("export", name, "--to", tool, "--json")
    stated, lens = json.loads(output), LENSES[name]
    pixels = np.random.default_rng(0).uniform(0, lens.size, (3000, 2))
    pixels = pixels[lens.trusted(pixels)]
    read = globals()["read_" + tool.removesuffix("-fisheye")]
    errors = np.linalg.norm(read(stated["file"], lens.unproject(pixels)) - pixels, axis=1)
    assert status == 0 and errors.max() < 1.2 * stated["worst"] + 1e-4
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(stated["rms"], rel=0.2, abs=1e-4)
    assert stated["rms"] < 0.15


def test_a_format_that_cannot_hold_the_lens_names_one_that_can(command):
    status, _, errors = command("export", "round", "--to", "opencv-fisheye")
    assert status == 1 and "° off axis" in errors and "mrcal" in errors
    status, _, errors = command("export", "barrel", "--to", "opencv-fisheye", "--tolerance", "0.03")
    assert status == 1 and "px off" in errors and "Use opencv or" in errors
    assert not list(Path().glob("*.yml"))


def test_maps_are_opencvs(command):
    assert command("export", "wide", "--to", "maps")[0] == 0
    maps, d = np.load("maps.npz"), np.array([-0.03, 0, 0, 0])
    x, y = cv2.fisheye.initUndistortRectifyMap(
        LENSES["wide"].matrix, d, np.eye(3), maps["camera_matrix"], (640, 480), cv2.CV_32F
    )
    np.testing.assert_allclose([maps["map_x"], maps["map_y"]], [x, y], atol=1e-3)
    assert command("export", "wide", "--to", "maps")[0] == 2


def test_undistort_puts_a_ray_where_the_view_has_it_and_keeps_the_depth(command):
    longitude, latitude = 1.6, 0.3
    ray = np.cos(latitude) * np.array([np.sin(longitude), np.tan(latitude), np.cos(longitude)])
    offsets = np.indices((480, 640))[::-1].T - LENSES["round"].project(ray)
    cv2.imwrite("spot.png", (6e4 * np.exp(-(offsets**2).sum(-1).T / 8)).astype(np.uint16))
    assert command("undistort", "round", "spot.png", "--view", "equirectangular")[0] == 0
    found = cv2.imread("undistorted/spot.png", cv2.IMREAD_UNCHANGED)
    assert found.dtype == np.uint16 and found.shape[1] == 2 * found.shape[0]
    centre = (np.indices(found.shape) * found).sum((1, 2)) / found.sum()
    angles = (centre - np.subtract(found.shape, 1) / 2) * np.pi / len(found)
    np.testing.assert_allclose(angles, [latitude, longitude], atol=1e-3)


def test_undistort_fills_its_view_keeps_the_orientation_and_spares_the_photos(command):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (640, 480), "white").save("a.JPG", exif=exif)
    assert command("undistort", "barrel", "a.JPG")[0] == 0
    with Image.open("undistorted/a.JPG") as result:
        assert result.size == (640, 480) and np.min(result) > 200
        assert result.getexif()[ExifTags.Base.Orientation] == 6
    status, _, errors = command("undistort", "barrel", "a.JPG", "--out", ".", "--force")
    assert status == 2 and "the photos themselves" in errors
    Image.new("L", (320, 240)).save("small.png")
    assert "the camera has 640x480" in command("undistort", "barrel", "small.png")[2]
    assert "has no vignetting" in command("undistort", "barrel", "a.JPG", "--remove-vignetting")[2]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.TIF"])
def test_an_undistorted_photo_is_shown_the_same_way_up_and_in_the_same_colours(command, name):
    exif, pixels = Image.Exif(), np.zeros((480, 640, 3), np.uint8)
    exif[ExifTags.Base.Orientation], pixels[:240, :320] = 6, (250, 100, 0)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(pixels).save(name, exif=exif, icc_profile=profile)
    assert command("undistort", "barrel", name)[0] == 0
    with Image.open(f"undistorted/{name}") as result:
        assert result.info["icc_profile"] == profile
        quarters = np.array(ImageOps.exif_transpose(result))[160::320, 120::240]
    np.testing.assert_allclose(quarters, [[[0, 0, 0], [250, 100, 0]], [[0, 0, 0]] * 2], atol=4)
