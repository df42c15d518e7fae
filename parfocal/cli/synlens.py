"""Render photos of a board through a Lensfun lens, with the ground truth beside them."""

import argparse
from pathlib import Path

from parfocal.cli._files import progress_bar, refuse_to_replace, write
from parfocal.errors import InputError, as_input_error
from parfocal.terminal import print_text

_LIMITS = {
    "views": (1, 1000),
    "glass": (0, 10),
    "blur": (0, 20),
    "noise": (0, 1),
    "scene": (0, 2**32),
}
_TILES = 20, 14


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("lens", nargs="?", metavar="LENS", help="a model name in Lensfun (Canon EF 24mm f/2.8)")
    add("--out", type=Path, default=Path("synlens"), help="the folder (synlens)")
    add("--board", default="chessboard:11x8", help="any board of calibrate (chessboard:11x8)")
    add("--model", type=Path, help="the best/ of a learned board's marker (the shipped one)")
    add("--focal", metavar="MM", type=float, help="(the lens's shortest)")
    add("--views", metavar="N", type=int, default=20, help="photos (20)")
    add("--glass", metavar="PIXELS", type=float, default=0, help="RMS shift by an uneven pane (0)")
    add("--blur", metavar="PIXELS", type=float, default=0.8, help="σ of the defocus (0.8)")
    add("--noise", metavar="SHARE", type=float, default=0.02, help="shot noise at white (0.02)")
    add("--scene", metavar="N", type=int, default=0, help="the seed (0)")
    add("--force", action="store_true", help="replace files that exist")


def main(args: argparse.Namespace) -> int:
    for name, (least, most) in _LIMITS.items():
        if not least <= getattr(args, name) <= most:
            raise InputError(f"--{name} cannot be {getattr(args, name)}. Give {least} to {most:,}.")
    import numpy as np
    from PIL import Image

    from trainables.calibration.boards import Charuco, Chessboard, CircleGrid, parse_board
    from trainables.calibration.boards.aprilgrid import DEFAULT_SPACING, AprilGrid
    from trainables.lens.config import LensConfig
    from trainables.lens.corner_file import corner_files
    from trainables.lens.synlens import SIDE, Profile, Scene, Target
    from trainables.lens.synlens.studio import Studio

    name = args.lens or LensConfig.lens
    with as_input_error():
        match parse_board(args.board, args.model):
            case Chessboard(columns, rows):
                target, whole = Target.chessboard(columns, rows), True
            case Charuco(columns, rows):
                target, whole = Target.charuco(columns, rows), False
            case AprilGrid(columns, rows, spacing):
                target, whole = Target.aprilgrid(columns, rows, spacing or DEFAULT_SPACING), False
            case CircleGrid(columns, rows, asymmetric):
                target, whole = Target.circles(columns, rows, asymmetric=asymmetric), True
            case _:
                target, whole = Target.learned(*_TILES, args.model), False
        profile = Profile.look_up(name, args.focal)
    scene = Scene(profile, target, glass=args.glass, seed=args.scene, views=args.views, whole=whole)
    studio, maps = Studio(scene, args.blur, args.noise), args.out / "truth.npz"
    photos = {view: args.out / f"{view}.png" for view in scene.poses}
    corners = {photos[view].name: rows for view, rows in scene.corners.items()}
    files = corner_files(args.out / "truth.csv", corners, (SIDE, SIDE), "square", lens=name)
    refuse_to_replace([maps, *files, *photos.values()], force=args.force)

    write(files)
    pixels = np.indices((SIDE, SIDE))[::-1].transpose(1, 2, 0)
    with as_input_error(), progress_bar("Rendering", len(photos)) as advance:
        np.savez(
            maps,
            rays=scene.unproject(pixels),
            vignetting=studio.vignetting(pixels).astype("f4"),
            camera_matrix=scene.matrix,
            poses=[target.in_squares(pose) for pose in scene.poses.values()],
        )
        for view, path in photos.items():
            Image.fromarray(studio.photograph(view)).save(path, compress_level=1)
            advance()
    print_text(f"{args.out}: {len(photos)} photos through {name}, with truth.csv and truth.npz.")
    return 0
