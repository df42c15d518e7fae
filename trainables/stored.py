"""A trained model on disk: one safetensors file, with the version of its format."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor


def store(path: Path, tensors: Mapping[str, Tensor], version: int, **metadata: str) -> None:
    whole = {name: tensor.contiguous() for name, tensor in tensors.items()}
    # Not save_file, which hides the file from other users.
    path.write_bytes(save(whole, {"version": str(version), **metadata}))


@contextmanager
def opened(
    path: Path, kind: str, version: int
) -> Iterator[tuple[dict[str, Tensor], dict[str, str]]]:
    """The tensors and the metadata, of any format up to `version`.

    Raises FileNotFoundError or ValueError, also if what is inside does not make a model.
    """
    if not path.is_file():
        raise FileNotFoundError(
            f"{path.parent} holds no {path.name}. Give the best/ folder of a {kind} search."
        )
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
        if metadata.get("version") not in [str(known) for known in range(1, version + 1)]:
            raise ValueError(
                f"{path} has {kind} format {metadata.get('version')}, and this Parfocal reads "
                f"up to {version}. Upgrade Parfocal."
            )
        yield tensors, metadata
    except (SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged: {str(error).splitlines()[0]}") from None
