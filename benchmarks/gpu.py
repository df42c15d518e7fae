"""The three trainables on a GPU. It needs no Ray.

python -m benchmarks.gpu steps       each recipe, beside one CPU thread
python -m benchmarks.gpu packing     trials that share the GPU, beside one that has it alone
python -m benchmarks.gpu restoring   whether a paused and restored trial equals an unbroken one
python -m benchmarks.gpu learning    the recipes that are meant for a GPU, for longer
python -m benchmarks.gpu table       the trials of `lens_paper` at full size, all at once

With no argument it runs them all. The marker's `paper` reads its weights from
MOBILENET_WEIGHTS, if that is set.
"""

import itertools
import json
import multiprocessing
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from parfocal.policy.packing import MOST_PER_GPU
from parfocal.testing import check_trainable
from parfocal.worker import faults, gpu
from trainables.lens import LensTrainable
from trainables.lens.averaging import fit_parametric
from trainables.lens.paper import PHOTOMETRIC_EPOCH
from trainables.marker import MarkerTrainable
from trainables.nvpo import NvpoTrainable

_WEIGHTS = Path(path) if (path := os.environ.get("MOBILENET_WEIGHTS")) else None
_SCENES = {"scenes": 64, "validation": 16}
_CASES: dict[str, tuple[Any, dict[str, Any]]] = {
    "lens fast 4 × 1024": (LensTrainable, {"depth": 4, "width": 1024}),
    "lens fast 15 × 2048": (LensTrainable, {"depth": 15, "width": 2048}),
    "lens fast, photometric": (LensTrainable, {"photometric": True}),
    "lens paper": (LensTrainable, {"recipe": "paper"}),
    "marker fast": (MarkerTrainable, {}),
    "marker paper": (MarkerTrainable, {"recipe": "paper", "weights": _WEIGHTS, "updates": 5}),
    "nvpo fast": (NvpoTrainable, _SCENES),
    "nvpo paper": (NvpoTrainable, _SCENES | {"recipe": "paper", "updates": 1, "batch": 2}),
}
_EPOCHS = 50
_LONG: dict[str, tuple[int, dict[str, Any]]] = {
    "lens paper": (_EPOCHS, {}),
    "marker paper": (10, {"updates": 200}),
    "nvpo paper": (
        10,
        {"updates": 120, "batch": 8, "lr": 1e-3, "iterations": 2, "size": 256}
        | {"scenes": 3000, "validation": 100, "workers": 12},
    ),
}


def build(case: str, device: str, steps: int, **changes: Any) -> Any:
    kind, settings = _CASES[case]
    torch.set_num_threads(1)
    return kind(kind.Config(**settings | changes), seed=0, device=torch.device(device), steps=steps)


def steps() -> None:
    for case in _CASES:
        seconds = {}
        for device in ("cuda", "cpu"):
            fit_parametric.cache_clear()
            trainable = build(case, device, 2)
            trainable.step()
            began = time.perf_counter()
            trainable.step()
            seconds[device] = time.perf_counter() - began
        print(f"{case}: a step takes {seconds['cuda']:.2f} s, and {seconds['cpu']:.2f} on the CPU")


def packing() -> None:
    context = multiprocessing.get_context("spawn")
    for trials in (1, 8):
        with context.Manager() as manager, context.Pool(trials) as pool:
            each = pool.map(_packed, [(manager.Barrier(trials), 1 / trials)] * trials, 1)
        rate, needed = sum(rate for rate, _ in each), max(share for _, share in each)
        print(f"{trials} at once: {rate:.2f} steps a second, each needing {needed:.1%} of the GPU")
    device = gpu.acquire_device(1 / MOST_PER_GPU)
    memory = torch.cuda.get_device_properties().total_memory
    try:
        torch.empty(2 * memory // MOST_PER_GPU, dtype=torch.uint8, device=device)
    except RuntimeError as error:
        is_recognized = faults.is_gpu_memory_error(error)
        print(f"Twice its share is refused, and taken for lack of memory: {is_recognized}")


def restoring() -> None:
    for case, (kind, settings) in _CASES.items():
        short = {"updates": 2} if kind is not LensTrainable else {}
        config = kind.Config(**settings | short)
        length = 4
        if case == "lens paper":  # The pause comes once the photometric loss has joined.
            config, length = replace(config, reduced=True), 2 * PHOTOMETRIC_EPOCH
        try:
            check_trainable(kind, config, steps=length, device="cuda", tolerance=0.01)
        except AssertionError as error:
            print(f"{case}: {error}")
        else:
            print(f"{case}: the same to 1%")


def learning() -> None:
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        others = pool.map_async(_learn, ["lens paper", "marker paper"])
        _learn("nvpo paper")  # Its data loader needs children, which a pool's process cannot have.
        others.get()


def table() -> None:
    cells = list(itertools.product((4, 10, 15), (128, 256, 512, 1024, 2048)))
    with multiprocessing.get_context("spawn").Pool(len(cells)) as pool:
        pool.starmap(_cell, cells, 1)


def _cell(depth: int, width: int) -> None:
    began = time.perf_counter()
    trainable = build("lens paper", "cuda", _EPOCHS, depth=depth, width=width, glass=0)
    *_, last = (trainable.step() for _ in range(_EPOCHS))
    print(f"{depth} × {width}: {last['rms']:.3f} px in {time.perf_counter() - began:.0f} s")


def _packed(job: tuple[Any, float]) -> tuple[float, float]:
    barrier, share = job
    trainable = build("marker fast", str(gpu.acquire_device(share)), 4, updates=50)
    trainable.step()
    barrier.wait()
    began = time.perf_counter()
    for _ in range(3):
        trainable.step()
    return 3 / (time.perf_counter() - began), gpu.peak_share()


def _learn(case: str) -> None:
    length, changes = _LONG[case]
    began, trainable = time.perf_counter(), build(case, "cuda", length, **changes)
    for step in range(1, length + 1):
        metrics = {name: round(value, 4) for name, value in trainable.step().items()}
        if step % (length // 10) == 0:
            print(f"{case}, step {step} at {time.perf_counter() - began:.0f} s: {metrics}")
    with tempfile.TemporaryDirectory() as folder:
        trainable.export(Path(folder))
        print(f"{case}, export: {json.loads(Path(folder, 'metrics.json').read_text())}")


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    parts = {part.__name__: part for part in (steps, packing, restoring, learning, table)}
    for name in sys.argv[1:] or parts:
        parts[name]()
