"""A folder in S3, with the methods of one on disk. Keys and endpoint are boto3's usual ones."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from parfocal.errors import StorageError
from parfocal.redaction import redact_text

THREADS = 16
PATIENCE = 120
"""Seconds for which a running search puts up with an outage."""

_LASTING = ("AccessDenied", "InvalidAccessKeyId", "NoSuchBucket", "SignatureDoesNotMatch")

T = TypeVar("T")


@dataclass
class Bucket:
    bucket: str
    prefix: str
    patience: float = 0
    """Seconds for which a call that fails is tried again."""

    @property
    def address(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")

    def __str__(self) -> str:
        return self.address

    def exists(self, name: str) -> bool:
        return bool(self.objects(name))

    def objects(self, name: str, after: str = "") -> dict[str, dict[str, Any]]:
        """What S3 lists of the file `name`, or of every file in the folder `name`, in order."""
        key, skipped = self._key(name), len(self._key("x")) - 1

        def listing() -> list[dict[str, Any]]:
            start = {"StartAfter": self._key(after)} if after else {}
            pages = _client().get_paginator("list_objects_v2")
            found = pages.paginate(Bucket=self.bucket, Prefix=key, **start)
            return [entry for page in found for entry in page.get("Contents", ())]

        return {
            entry["Key"][skipped:]: entry
            for entry in self._call(listing)
            if not entry["Key"].endswith("/") and f"{entry['Key']}/".startswith(key and f"{key}/")
        }

    def sizes(self, folder: str, after: str = "") -> dict[str, int]:
        return {name: entry["Size"] for name, entry in self.objects(folder, after).items()}

    def read(self, name: str, offset: int = 0) -> bytes:
        return self._call(lambda: _client().get_object(**self._at(name))["Body"].read())[offset:]

    def age(self, name: str) -> tuple[float, str]:
        """Seconds since a file was written, by the server's clock, and a tag of its contents."""
        head = self._call(lambda: _client().head_object(**self._at(name)))
        now = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"])
        return (now - head["LastModified"]).total_seconds(), head["ETag"]

    def write(self, name: str, data: bytes) -> None:
        self._call(lambda: _client().put_object(**self._at(name), Body=data))

    def create(self, name: str, data: bytes) -> None:
        """Raises FileExistsError if another has been first."""
        try:
            self._call(lambda: _client().put_object(**self._at(name), Body=data, IfNoneMatch="*"))
        except FileExistsError:
            if self.read(name) != data:  # Else it was we, and only the answer was lost.
                raise

    def download(self, name: str, target: Path) -> None:
        def one(inner: str) -> None:
            relative = inner.removeprefix(name).lstrip("/")
            if ".." in relative.split("/"):
                raise StorageError(f"{self}/{inner} has a name that leads out of its folder.")
            (target / relative).parent.mkdir(parents=True, exist_ok=True)
            file = str(target / relative)
            self._call(lambda: _client().download_file(self.bucket, self._key(inner), file))

        if not (names := self.objects(name)):
            raise FileNotFoundError(f"{self}/{name}")
        _each(one, names)

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        with _scratch(name) as path:
            self.download(name, path)
            yield path

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        with _scratch(name) as path:
            yield path
            found = filter(Path.is_file, (path, *path.rglob("*")))
            files = {Path(name, file.relative_to(path)).as_posix(): file for file in found}
            _each(lambda inner: self.upload(files[inner], inner), files)

    def upload(self, file: Path, name: str) -> None:
        self._call(lambda: _client().upload_file(str(file), self.bucket, self._key(name)))

    def move(self, source: str, target: str) -> None:
        """Move a file or directory. Files in `target` that `source` lacks stay."""

        def copy_object(name: str) -> None:
            key = self._key(target + name.removeprefix(source))
            self._call(lambda: _client().copy(self._at(name), self.bucket, key))

        names = self.objects(source)
        _each(copy_object, names)
        _each(self.remove, names)

    def remove(self, name: str) -> None:
        """Remove one object, and none that has its name as a prefix."""
        self._call(lambda: _client().delete_object(**self._at(name)))

    def tidy(self) -> None:
        """An upload that is broken off leaves no file."""

    def _key(self, name: str) -> str:
        return "/".join(filter(None, (self.prefix, name)))

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self._key(name)}

    def _call(self, request: Callable[[], T]) -> T:
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        began = time.monotonic()
        while True:
            try:
                return request()
            except (Boto3Error, BotoCoreError, ClientError) as error:
                code = error.response["Error"].get("Code") if isinstance(error, ClientError) else ""
                if code in ("NoSuchKey", "404"):
                    raise FileNotFoundError(str(self)) from None
                if code == "PreconditionFailed":
                    raise FileExistsError(str(self)) from None
                if code in _LASTING or time.monotonic() - began >= self.patience:
                    cause = redact_text(" ".join(str(error).split()).rstrip("."))
                    raise StorageError(f"{self} cannot be used: {cause}.") from None
            time.sleep(0.5)


@cache
def _client() -> Any:
    import boto3
    from botocore.config import Config

    config = Config(
        connect_timeout=5,
        read_timeout=20,
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=2 * THREADS,
        request_checksum_calculation="when_required",  # Not every S3 server knows the newer ones.
        response_checksum_validation="when_required",
    )
    return boto3.Session().client("s3", config=config)


@contextmanager
def _scratch(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="parfocal-") as folder:
        yield Path(folder, Path(name).name)


def _each(function: Callable[[str], None], names: Any) -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(function, names))
