"""Each reader, on files written from one known scene as the data set's authors describe them."""

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import savemat

from trainables.geometry import pinhole
from trainables.nvpo import NvpoTrainable
from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.data.labels import labelled_folder
from trainables.nvpo.data.splits import READERS, scenes
from trainables.nvpo.metrics import errors_to_nearest

HEADER = "image,fx,fy,cx,cy,vx,vy,vz"


def save(image, path, mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).convert(mode).save(path, quality=95)


def read(root, layout, split):
    return scenes(NvpoConfig(data=root, layout=layout), split)


def assert_same(found, known):
    assert np.abs(found.image.astype(int) - known.image).mean() < 2
    np.testing.assert_allclose(found.camera, known.camera, atol=1e-3)
    assert len(found.directions) == len(known.directions)
    assert errors_to_nearest(known.directions, found.directions).max() < 1e-3


def test_su3_has_y_up(tmp_path, sticks):
    known = sticks(pinhole(560, 560, 255.5, 255.5), (512, 512))
    x, y, z = known.directions.T
    for name in ("001/0000_0", "001/0000_0a1", "002/0000_0", "002/0001_0"):
        save(known.image, tmp_path / f"{name}.png", "RGBA")
        np.savez(tmp_path / f"{name}_label.npz", vpts=np.stack([x, -y, z], 1))
    assert [len(read(tmp_path, "su3", split)) for split in ("training", "validation")] == [2, 1]
    assert_same(read(tmp_path, "su3", "training")[0], known)
    (tmp_path / "002/0000_0_label.npz").unlink()
    with pytest.raises(ValueError, match=r"0000_0_label\.npz is missing"):
        read(tmp_path, "su3", "training")[0]


def test_natural_scene_is_stretched_square_with_a_focal_length_of_one(tmp_path):
    save(np.zeros((300, 400), np.uint8), tmp_path / "ava/1.jpg", "L")
    (tmp_path / "ava/1.txt").write_text("400 300\n0 300 150 180\n400 260 350 160\n")
    (tmp_path / "valid.txt").write_text("ava/1.jpg\n")
    found = read(tmp_path, "natural_scene", "validation")[0]
    x, y = 300 * 512 / 400, 60 * 512 / 300  # Where the two lines cross, from the image's corner.
    assert found.image.shape == (512, 512)
    np.testing.assert_allclose(found.camera, pinhole(256, 256, 255.5, 255.5))
    assert errors_to_nearest(np.array([[x / 256 - 1, y / 256 - 1, 1]]), found.directions) < 1e-6


def test_holicity_has_opengls_axes_and_drops_weak_directions(tmp_path, sticks):
    known = sticks(pinhole(256, 256, 255.5, 255.5), (512, 512))
    x, y, z = np.vstack([known.directions, [0.6, 0, 0.8]]).T
    prefixes = ["2008-07/aaa_HD_010_20", "2008-07/bbb_LD_090_05"]
    for prefix in prefixes:
        save(known.image, tmp_path / f"{prefix}_imag.jpg")
        labels = {"vpts": np.stack([x, -y, -z], 1), "confidence": [4000, 1000, 125, 124]}
        np.savez(tmp_path / f"{prefix}_vpts.npz", **labels)
    (tmp_path / "filelist.txt").write_text("\n".join(prefixes))
    (tmp_path / "train-middlesplit.txt").write_text("2008-07/bbb\n")
    (found,) = read(tmp_path, "holicity", "training")
    assert_same(found, known)


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_nyu_vp_gives_pixels_and_keeps_its_size(tmp_path, sticks, version):
    known = sticks(pinhole(518.857901, 519.469611, 325.582449, 253.736166), (640, 480))
    images = np.zeros((480, 640, 3, 2), np.uint8)
    images[..., 1] = known.image[..., None]
    if version == "7":
        savemat(tmp_path / "nyu_depth_v2_labeled.mat", {"images": images})
    else:
        with h5py.File(tmp_path / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
            file["images"] = images.T
    rows = [f"{i} {x / z} {y / z}" for i, (x, y, z) in enumerate(known.directions @ known.camera.T)]
    (tmp_path / "data").mkdir()
    (tmp_path / "data/vps_0001.csv").write_text("\n".join(["idx X Y", *rows]))
    assert_same(read(tmp_path, "nyu_vp", "training")[1], known)


def test_york_urban_has_y_up_and_a_direction_in_each_column(tmp_path, sticks):
    known = sticks(pinhole(674.918, 674.918, 307.5513, 251.4542), (640, 480))
    root, names = tmp_path / "YorkUrbanDB", [f"P10201{number}" for number in range(70, 96)]
    x, y, z = known.directions.T
    save(known.image, root / "P1020195/P1020195.jpg")
    savemat(root / "P1020195/P1020195GroundTruthVP_CamParams.mat", {"vp": np.stack([x, -y, z])})
    camera = {"focal": 6.05317059, "pixelSize": 0.00896875, "pp": [307.5513, 251.4542]}
    savemat(root / "cameraParameters.mat", camera)
    cells = np.array([[f"{name}\\"] for name in names], dtype=object)
    savemat(root / "Manhattan_Image_DB_Names.mat", {"Manhattan_Image_DB_Names": cells})
    for folder in (root, tmp_path):
        (found,) = read(folder, "york_urban", "test")
        assert_same(found, known)


@pytest.fixture
def folder(tmp_path, sticks):
    """Five photos with one to three labels each."""
    known, rows = sticks(pinhole(150, 160, 80, 55), (160, 120)), [HEADER]
    for number in range(5):
        save(known.image, tmp_path / f"images/{number}.png")
        for x, y, z in 2 * known.directions[: 3 - number % 3]:
            rows.append(f"images/{number}.png,150,160,80,55,{x},{y},{z}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    return tmp_path, known


def test_a_labelled_folder_is_split_and_trains(folder):
    root, known = folder
    assert_same(labelled_folder(root)[0], known)
    assert [path.name for path in labelled_folder(root, "validation").paths] == ["4.png"]
    assert len(labelled_folder(root, "training")) == 4
    config = NvpoConfig(data=root, width=4, iterations=1, batch=4, updates=2)
    scores = NvpoTrainable(config, seed=0, device=torch.device("cpu"), steps=1).step()
    assert np.isfinite(list(scores.values())).all()


def test_labels_from_a_spreadsheet_may_name_their_split(folder):
    root, _ = folder
    rows = ["Image;FX;FY;CX;CY;VX;VY;VZ;Split", "images\\2.png;9,5;9,5;4;4;0;0,6;0,8;Test"]
    (root / "labels.csv").write_text("\r\n".join(rows))
    (found,) = labelled_folder(root, "test")
    np.testing.assert_allclose(found.directions, [[0, 0.6, 0.8]])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("images/9.png,1,1,0,0,0,0,1", "'images/9.png' is missing"),
        ("images/0.png,1,1,0,0,0,0,0", "all 0"),
        ("images/0.png,2,2,0,0,0,0,1", "another camera"),
        ("images/1.png,0,1,0,0,0,0,1", "above 0"),
    ],
)
def test_a_wrong_label_is_named_by_its_line(folder, row, cause):
    root, _ = folder
    (root / "labels.csv").write_text(f"{HEADER}\nimages/0.png,1,1,0,0,1,0,0\n{row}\n")
    with pytest.raises(ValueError, match=f"labels.csv: line 3: .*{cause}"):
        labelled_folder(root)


@pytest.mark.parametrize("layout", READERS)
def test_a_wrong_folder_gets_the_name_of_the_missing_file(tmp_path, layout):
    with pytest.raises(ValueError, match=r"\.(csv|png|txt|mat) is missing"):
        NvpoTrainable.check(NvpoConfig(data=tmp_path, layout=layout))
