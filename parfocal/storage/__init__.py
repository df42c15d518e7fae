"""A folder on disk or in S3. It is the only code that opens a bucket."""

from os import PathLike
from pathlib import Path

from parfocal.errors import InputError
from parfocal.redaction import redact_text
from parfocal.storage.bucket import Bucket
from parfocal.storage.disk import Disk

Folder = Disk | Bucket

__all__ = ["Bucket", "Disk", "Folder", "is_remote", "open_folder"]


def is_remote(address: object) -> bool:
    return isinstance(address, str) and address.lower().startswith("s3://")


def open_folder(address: str | PathLike[str]) -> Folder:
    text, shown = str(address), redact_text(str(address))
    if "://" not in text and not text.lower().startswith("s3:/"):
        return Disk(Path(address).expanduser())
    if not is_remote(text) or not text[5:].strip("/"):
        raise InputError(f"{shown} is neither a folder nor like s3://bucket/folder.")
    if shown != text or "?" in text:
        raise InputError(
            f"{shown} has more than a bucket and a folder in it. Give keys and endpoint as "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL, on every node."
        )
    bucket, _, prefix = text[5:].partition("/")
    return Bucket(bucket, prefix.strip("/"))
