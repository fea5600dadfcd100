"""The secret from which pseudonyms are made."""

import hmac
import logging
import os
import secrets
from pathlib import Path

from platformdirs import user_config_path

from wayfolk.errors import InputError
from wayfolk.storage.writing import create_once


def key_file() -> Path:
    """Where the key lies when `WAYFOLK_KEY` is not set."""
    return user_config_path("wayfolk") / "key"


def read_key() -> str:
    """`WAYFOLK_KEY`, or else the key file, which is made on first use."""
    if key := os.environ.get("WAYFOLK_KEY", "").strip():
        return key
    path = key_file()
    if not path.exists() and create_once(path, secrets.token_hex(32) + "\n"):
        logging.getLogger("wayfolk").warning(
            "Made %s. It is the key to your pseudonyms: back it up, apart from the data. "
            "The workspace cannot be used without it.",
            path,
        )
    if key := path.read_text().strip():
        return key
    raise InputError(f"{path} is empty. Restore it from your backup.")


def key_check() -> str:
    """Tells one key from another without giving it away."""
    return hmac.digest(read_key().encode(), b"\0wayfolk key check", "sha256").hex()[:16]
