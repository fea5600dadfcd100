"""Searching a folder for text, whatever packs it."""

import re
import zipfile
from base64 import b64decode

import numpy as np
import polars as pl


def decode(path):
    """A file's content as text."""
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        return pl.read_parquet(path, glob=False).write_ndjson()
    if path.suffix == ".npy":
        return str(np.load(path).tolist())
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b" ".join(map(archive.read, archive.namelist())).decode("latin-1")
    text = content.decode("latin-1")
    pictures = re.findall(r"base64,([A-Za-z0-9+/]+=*)", text) if path.suffix == ".html" else []
    return " ".join([text, *(b64decode(picture).decode("latin-1") for picture in pictures)])


def find_texts(folder, texts):
    """The files that hold any of them, in any letter case, relative to the folder."""

    def holds(file):
        content = decode(file).lower()
        return any(text.lower() in content for text in texts)

    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    return [str(file.relative_to(folder)) for file in files if holds(file)]
