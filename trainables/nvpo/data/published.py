"""The public benchmarks, in the layouts that their authors publish, turned to OpenCV's axes."""

from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from trainables.geometry import centred_pinhole, pinhole
from trainables.nvpo.data.photos import Photos, Split, existing, labelled_photo, listed, reading
from trainables.nvpo.scene import Scene, back_project, to_grey, unit
from trainables.photos import read_photo

_Y_UP, _OPENGL = np.array([1, -1, 1]), np.array([1, -1, -1])
_NYU_CAMERA = pinhole(518.857901, 519.469611, 325.582449, 253.736166)


def su3(root: Path, split: Split) -> Photos:
    """SceneCity Urban 3D (Zhou et al., 2019), split as in NeurVPS: the first 500 are held out."""
    paths = sorted(root.glob("*/*.png"))
    if not paths:
        raise ValueError(f"{root}/<scene>/<NNNN>_0.png is missing. Check data and layout.")
    held_out = 500 if len(paths) >= 1000 else len(paths) // 2
    evaluated = [path for path in paths[:held_out] if "a1" not in str(path.relative_to(root))]
    return Photos({"training": paths[held_out:], "validation": evaluated}.get(split, []), _su3)


def _su3(image: Path) -> Scene:
    with reading(image.with_name(f"{image.stem}_label.npz")) as path, np.load(path) as labels:
        directions = labels["vpts"].reshape(-1, 3) * _Y_UP
    return labelled_photo(image, centred_pinhole(560, 512, 512), directions)


def natural_scene(root: Path, split: Split) -> Photos:
    """Natural Scene (Zhou, Farhat and Wang, 2017): one point a photo, and no test split."""
    lists = {"training": "train.txt", "validation": "valid.txt"}
    names = listed(root / lists[split]) if split in lists else []
    return Photos([root / name for name in names], _natural_scene)


def _natural_scene(image: Path) -> Scene:
    """Stretched to 512 × 512 with a focal length of one half-width, where its angles are given."""
    grey = to_grey(read_photo(existing(image), upright=False))
    height, width = grey.shape
    with reading(image.with_suffix(".txt")) as path:
        ends = np.loadtxt(path, skiprows=1, max_rows=2).reshape(2, 2, 2) - 0.5
    camera = pinhole(width / 2, height / 2, (width - 1) / 2, (height - 1) / 2)
    rays = back_project(camera, ends)
    direction = unit(np.cross(*np.cross(rays[:, 0], rays[:, 1])))
    return Scene(grey, camera, direction[None]).resized(512, 512)


def holicity(root: Path, split: Split) -> Photos:
    """HoliCity (Zhou et al., 2020), with its middle split."""
    prefixes = listed(root / "filelist.txt")
    name = {"training": "train", "validation": "valid", "test": "test"}[split]
    path = root / f"{name}-middlesplit.txt"
    starts = tuple(listed(path)) if split != "test" or path.exists() else ()
    return Photos([root / prefix for prefix in prefixes if prefix.startswith(starts)], _holicity)


def _holicity(prefix: Path) -> Scene:
    with reading(Path(f"{prefix}_vpts.npz")) as path, np.load(path) as labels:
        # The authors' viewer skips the directions that fewer CAD normals support.
        directions = labels["vpts"][labels["confidence"] >= 125] * _OPENGL
    sample = Path(f"{prefix}_imag.png")
    image = sample if sample.exists() else sample.with_suffix(".jpg")
    return labelled_photo(image, centred_pinhole(256, 512, 512), directions)


def nyu_vp(root: Path, split: Split) -> Photos:
    """NYU-VP (Kluger et al., 2020), with NYU Depth v2's `nyu_depth_v2_labeled.mat` in `root`."""
    first, end = {"training": (0, 1000), "validation": (1000, 1224), "test": (1224, 1449)}[split]
    paths = [root / "data" / f"vps_{number:04}.csv" for number in range(first, end)]
    return Photos(paths, partial(_nyu_vp, existing(root / "nyu_depth_v2_labeled.mat")))


def _nyu_vp(archive: Path, labels: Path) -> Scene:
    import h5py

    number = int(labels.stem.removeprefix("vps_"))
    with reading(labels):
        pixels = np.loadtxt(labels, skiprows=1, usecols=(1, 2), ndmin=2)
    with reading(archive):
        if h5py.is_hdf5(archive):  # As published: version 7.3, which stores axes in reverse.
            with h5py.File(archive) as file:
                image = file["images"][number].T
        else:
            image = _nyu_images(archive)[..., number]
    return Scene(to_grey(image), _NYU_CAMERA, unit(back_project(_NYU_CAMERA, pixels)))


@lru_cache(maxsize=1)
def _nyu_images(archive: Path) -> np.ndarray:
    return loadmat(archive, variable_names=["images"])["images"]


def york_urban(root: Path, split: Split) -> Photos:
    """York Urban (Denis, Elder and Estrada, 2008). As in YUD+, all but the first 25 are test.

    The last five of those 25 validate.
    """
    root = root / "YorkUrbanDB" if (root / "YorkUrbanDB").is_dir() else root
    with reading(root / "cameraParameters.mat") as path:
        found = loadmat(path, squeeze_me=True)
        focal = float(found["focal"] / found["pixelSize"])
        camera = pinhole(focal, focal, *found["pp"])
    with reading(root / "Manhattan_Image_DB_Names.mat") as path:
        cells = np.atleast_1d(loadmat(path, squeeze_me=True)["Manhattan_Image_DB_Names"])
    names = sorted(str(cell).strip("\\/ ") for cell in cells)
    part = {"training": names[:20], "validation": names[20:25], "test": names[25:]}[split]
    return Photos([root / name / f"{name}.jpg" for name in part], partial(_york_urban, camera))


def _york_urban(camera: np.ndarray, image: Path) -> Scene:
    with reading(image.with_name(f"{image.stem}GroundTruthVP_CamParams.mat")) as path:
        directions = loadmat(path)["vp"].T * _Y_UP
    return labelled_photo(image, camera, directions)
