"""Arrow's columns, flat and in types that cast to sensible text."""

from dataclasses import dataclass

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UUID = r"^(.{8})(.{4})(.{4})(.{4})"
_PLAIN = {one.id for one in (pa.string(), pa.large_string(), pa.bool_(), pa.int64(), pa.float64())}


@dataclass(frozen=True)
class Leaf:
    """A column, or a field of a struct."""

    names: tuple[str, ...]  # from the column down
    type: pa.DataType

    @property
    def header(self) -> str:
        return ".".join(self.names)

    @property
    def is_readable(self) -> bool:
        """Whether a cell is one value or a list of values, and not a map or a list of records."""
        return not types.is_nested(self.type.value_type if _is_list(self.type) else self.type)


def is_plain(kind: pa.DataType) -> bool:
    """Whether it is one of the commonest types, which are read as they are."""
    return kind.id in _PLAIN


def list_leaves(fields: pa.Schema | pa.StructType, above: tuple[str, ...] = ()) -> list[Leaf]:
    leaves = []
    for one in fields:
        names, kind = (*above, one.name), one.type
        if types.is_struct(kind):
            leaves += list_leaves(kind, names)
        else:
            leaves.append(Leaf(names, getattr(kind, "storage_type", kind)))
    return leaves


def read_leaf(batch: pa.RecordBatch, leaf: Leaf, is_utc: bool) -> pa.Array:
    cells = batch.column(leaf.names[0])
    for name in leaf.names[1:]:
        cells = pc.struct_field(cells, [name])
    if not leaf.is_readable:
        import polars_hash

        texts = pl.DataFrame({"cell": _spell_out(cells)})
        return texts.select(polars_hash.col("cell").chash.sha2_256()).to_series().to_arrow()
    return cells.cast(pa.timestamp("us", "UTC")) if is_utc else _make_plain(cells)


def _make_plain(cells: pa.Array) -> pa.Array:
    kind = cells.type
    if isinstance(kind, pa.UuidType):
        return pc.replace_substring_regex(_as_hex(cells.storage), _UUID, r"\1-\2-\3-\4-")
    if isinstance(kind, pa.BaseExtensionType):
        return _make_plain(cells.storage)
    if types.is_dictionary(kind):
        return _make_plain(cells.dictionary_decode())
    if _is_list(kind):
        lists = cells.cast(pa.large_list(kind.value_type))
        return _refill(lists, _make_plain(lists.values))
    if types.is_duration(kind):
        counts = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(counts, _PER_SECOND[kind.unit])
    if types.is_time(kind) or types.is_decimal256(kind):
        return pc.replace_substring_regex(cells.cast(pa.string()), r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    if types.is_float16(kind):
        return cells.cast(pa.float32())
    if types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return cells.cast(pa.timestamp(kind.unit, "UTC"))  # polars knows zones only by name
    if "binary" in str(kind):
        texts = cells.cast(pa.large_binary()).view(pa.large_string())
        return pc.if_else(pc.match_substring_regex(texts, r"^[\PC\s]*$"), texts, _as_hex(cells))
    return cells


def _spell_out(cells: pa.Array) -> pa.Array:
    """Cells of any depth as text that differs where they do."""
    cells = getattr(cells, "storage", cells)
    kind, text = cells.type, pa.large_string()
    if types.is_struct(kind):
        return pc.binary_join_element_wise(
            *map(_spell_out, cells.flatten()), pa.scalar("\x1f", text)
        )
    if types.is_map(kind):
        return _spell_out(cells.view(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if _is_list(kind):
        lists = cells.cast(pa.large_list(kind.value_type))
        joined = pc.binary_join(_refill(lists, _spell_out(lists.values)), pa.scalar("\x1e", text))
        return pc.binary_join_element_wise(joined.fill_null(""), *[pa.scalar("\x1d", text)] * 2)
    return _make_plain(cells).cast(text).fill_null("\0")


def _refill(lists: pa.LargeListArray, values: pa.Array) -> pa.Array:
    offsets = pa.array(lists.offsets.to_numpy())  # Arrow takes no mask with those of a slice
    return pa.LargeListArray.from_arrays(offsets, values, mask=lists.is_null())


def _as_hex(cells: pa.Array) -> pa.Array:
    return pl.Series(cells.cast(pa.large_binary())).bin.encode("hex").to_arrow()


def _is_list(kind: pa.DataType) -> bool:
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
