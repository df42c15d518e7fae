import logging
import multiprocessing
import sys
from pathlib import Path

import pytest
import torch

import parfocal
from parfocal.worker.isolation import isolate_process_state


def read_flags():
    backends = torch.backends
    return [
        *(backends.fp32_precision, backends.cuda.matmul.fp32_precision),
        *(backends.cudnn.conv.fp32_precision, backends.mkldnn.matmul.fp32_precision),
        *(backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32, backends.cudnn.enabled),
        backends.cuda.matmul.allow_bf16_reduced_precision_reduction,
        *(backends.mkldnn.enabled, backends.cuda.flash_sdp_enabled()),
        *(torch.get_float32_matmul_precision(), torch.is_autocast_enabled("cpu")),
        *(torch.is_deterministic_algorithms_warn_only_enabled(), str(torch.tensor(1 / 3))),
        *(torch.tensor(1e-40).mul(1).item(), torch._dynamo.config.suppress_errors),
        *(multiprocessing.get_start_method(allow_none=True), logging.root.handlers[:]),
    ]


@pytest.mark.parametrize(
    "statement",
    [
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.backends.fp32_precision = 'tf32'",
        "torch.backends.cudnn.conv.fp32_precision = 'ieee'",
        "torch.backends.mkldnn.matmul.fp32_precision = 'bf16'",
        "torch.set_float32_matmul_precision('medium')",
        "torch.backends.cuda.matmul.allow_tf32 = True; torch.backends.cudnn.allow_tf32 = False",
        "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False",
        "torch.backends.cudnn.enabled = torch.backends.mkldnn.enabled = False",
        "torch.backends.cuda.enable_flash_sdp(False)",
        "torch.use_deterministic_algorithms(True, warn_only=True)",
        "torch.set_autocast_enabled('cpu', True)",
        "torch.set_flush_denormal(True)",
        "torch.set_printoptions(precision=1)",
        "torch._dynamo.config.suppress_errors = True",
        "multiprocessing.set_start_method('spawn', force=True)",
        "logging.root.addHandler(logging.StreamHandler())",
    ],
)
def test_global_state_is_restored_without_replacing_worker(statement):
    before, retirements = read_flags(), []
    with isolate_process_state(0, lambda: retirements.append(1)):
        exec(statement)
    assert (read_flags(), retirements) == (before, [])


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("name", ["train.py", "trainables.py", "random.py", "model.v2.py"])
def test_module_sees_script_arguments_and_own_siblings(write_space, name):
    import trainables as shipped

    Path(name).write_text(
        "import argparse, pickle, trainables\n"
        "argparse.ArgumentParser().parse_args()\n"
        "OFFSET = 7\n"
        "def train(config):\n"
        "    argparse.ArgumentParser().parse_args()\n"
        "    assert pickle.loads(pickle.dumps(train)) is train\n"
        "    yield {'loss': trainables.OFFSET}"
    )
    if name != "trainables.py":
        Path("trainables.py").write_text("OFFSET = 7")
    assert parfocal.run(write_space(trainable=f"'{name}:train'")).best.value == 7
    assert sys.modules["trainables"] is shipped
