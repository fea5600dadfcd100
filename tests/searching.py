"""Searching a folder for pseudonyms, with Parquet decoded."""

import polars as pl


def find_pseudonyms(folder, pseudonyms):
    """The files that hold any of them, relative to the folder."""

    def holds(file):
        content = file.read_bytes()
        if content.startswith(b"PAR1"):
            content += pl.read_parquet(file, glob=False).write_ndjson().encode()
        return any(one.encode() in content for one in pseudonyms)

    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    return [str(file.relative_to(folder)) for file in files if holds(file)]
