"""Objects in S3: listed, and read through memory alone."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any

from wayfolk.errors import InputError, PassingError

BLOCK_BYTES = 4 << 20
BLOCKS_HELD = 16  # so that the passes over a small object cost one request

_REFUSED = (
    "AccessDenied",
    "AuthorizationHeaderMalformed",
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidToken",
    "SignatureDoesNotMatch",
)
_CHECK_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"


@dataclass(frozen=True)
class S3Object:
    """An object, as a listing gives it."""

    bucket: str
    key: str
    size: int
    etag: str
    written: float = field(compare=False)  # seconds since 1970


def list_objects(bucket: str, prefix: str, shown: str) -> list[S3Object]:
    """The objects whose keys begin with `prefix`. Errors call them `shown`."""
    with _explained(shown):
        pages = _connect().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return [
            S3Object(bucket, one["Key"], one["Size"], one["ETag"], one["LastModified"].timestamp())
            for page in pages
            for one in page.get("Contents", ())
            if not one["Key"].endswith("/")
        ]


def open_object(listed: S3Object, shown: str) -> IO[bytes]:
    """The bytes of an object. Reading fails if it is no longer the one that was listed."""
    return io.BufferedReader(_Reader(listed, shown))


class _Reader(io.RawIOBase):
    def __init__(self, listed: S3Object, shown: str) -> None:
        self._listed, self._shown, self._position = listed, shown, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._listed.size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._listed.size:
            return 0
        number, start = divmod(self._position, BLOCK_BYTES)
        with _explained(self._shown):
            part = memoryview(_fetch_block(self._listed, number))[start : start + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)


@lru_cache(maxsize=BLOCKS_HELD)
def _fetch_block(listed: S3Object, number: int) -> bytes:
    span = f"bytes={number * BLOCK_BYTES}-{min((number + 1) * BLOCK_BYTES, listed.size) - 1}"
    reply = _connect().get_object(
        Bucket=listed.bucket, Key=listed.key, IfMatch=listed.etag, Range=span
    )
    return reply["Body"].read()


def _connect() -> Any:
    return _make_client(frozenset(item for item in os.environ.items() if item[0][:4] == "AWS_"))


@lru_cache(maxsize=1)
def _make_client(settings: frozenset[tuple[str, str]]) -> Any:
    """One client for as long as the `settings`, which boto3 reads itself, stay the same."""
    import boto3
    from botocore.config import Config

    config = Config(connect_timeout=20, max_pool_connections=64, retries={"mode": "standard"})
    try:
        return boto3.Session().client("s3", config=config)
    except ValueError:
        raise InputError("AWS_ENDPOINT_URL is no address. Write https://host:port.") from None


@contextmanager
def _explained(shown: str) -> Iterator[None]:
    """Only an error's code or type is passed on: its text may hold a key's name or a credential."""
    try:
        from botocore import exceptions
    except ImportError:
        raise InputError("An s3:// path needs a library:  pip install 'wayfolk[s3]'") from None
    try:
        yield
    except exceptions.ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if status >= 500 or status == 429 or code == "RequestTimeout":
            raise PassingError(f"{shown}: S3 is not well ({code}). Run again.") from None
        raise InputError(f"{shown}: {_explain_refusal(code)}.") from None
    except (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.IncompleteReadError,
    ) as error:
        raise PassingError(
            f"{shown}: the connection to S3 failed or was cut ({type(error).__name__}). "
            "Check the network and AWS_ENDPOINT_URL, and run again."
        ) from None
    except exceptions.ParamValidationError:
        raise InputError(f"{shown}: that is no bucket's name. Check `path`.") from None
    except exceptions.BotoCoreError as error:
        raise InputError(
            f"{shown}: the AWS settings give no way in ({type(error).__name__}). {_CHECK_KEYS}."
        ) from None


def _explain_refusal(code: str) -> str:
    if code in _REFUSED:
        return f"S3 refused the key ({code}). {_CHECK_KEYS}, and the rights to list and to get"
    if code in ("PreconditionFailed", "NoSuchKey"):
        return "the object changed while it was read. Run again once it is complete"
    if code == "NoSuchBucket":
        return "no such bucket. Check `path`, and AWS_ENDPOINT_URL"
    return f"S3 answered {code}. Check `path`, AWS_DEFAULT_REGION and AWS_ENDPOINT_URL"
