"""Numbers, CSV, raw bytes, serialized tensors and examples."""

import gzip
import zlib
from typing import Any

from recorder import check, np, ops, save, scenario, tf


def text(*items: Any) -> Any:
    return np.array(items, object)


for dtype in (tf.float32, tf.float64):
    spellings = text(" +1.5 ", ".5", "1e400", "-Infinity", "nan(1)", "0x1F", "-0x1.8p-2")
    check("StringToNumber", tolerance=0, string_tensor=spellings, out_type=dtype)
    check("StringToNumber", fails=True, string_tensor=text("1,5"), out_type=dtype)
for dtype in (tf.int32, tf.int64, tf.uint32, tf.uint64):
    check("StringToNumber", string_tensor=text(" 7 ", "+0", str(dtype.max), str(dtype.min)), out_type=dtype)
    check("StringToNumber", fails=True, string_tensor=text(str(dtype.max + 1)), out_type=dtype)

DEFAULTS = [np.int32([]), np.float32([0.5]), text("none")]
check("DecodeCSV", records=text('1,2.5,"a,""b"""', " 2 ,,", '"3",NA,NA'), record_defaults=DEFAULTS, na_value="NA")
check("DecodeCSV", records=text('1;2;"a'), record_defaults=DEFAULTS, field_delim=";", use_quote_delim=False)
check("DecodeCSV", records=text('1,x,2,c,"open', "1,x,2,"), record_defaults=DEFAULTS, select_cols=[0, 2, 3])
for line in ("", "1,2", "1,2,3,4", ",2,c", "x,2,c", '1,2,"c', '1,2,"c"d', '1,2,c"', "1,2,c\r\n"):
    check("DecodeCSV", fails=True, records=text(line), record_defaults=DEFAULTS)

for little_endian in (False, True):
    for dtype in (tf.uint8, tf.int16, tf.float64, tf.complex64):
        check("DecodeRaw", bytes=text(b"01234567", b"abcdefgh"), out_type=dtype, little_endian=little_endian)
    uneven = text(b"abc", b"", b"0123456")
    check("DecodePaddedRaw", input_bytes=uneven, fixed_length=4, out_type=tf.int16, little_endian=little_endian)
check("DecodeRaw", bytes=text(b""), out_type=tf.int32)
check("DecodeRaw", fails=True, bytes=text(b"ab", b"abcd"), out_type=tf.int16)
check("DecodeRaw", fails=True, bytes=text(b"abc"), out_type=tf.int16)
check("DecodePaddedRaw", fails=True, input_bytes=text(b"a"), fixed_length=np.array(0, np.int32), out_type=tf.int8)

# A frame with one block that is stored as it is.
ZSTD = b"\x28\xb5\x2f\xfd\x20\x03\x19\0\0abc"
for method, packed in {
    "": b"plain",
    "ZLIB": zlib.compress(b"race" * 20),
    "GZIP": gzip.compress(b"mill", mtime=0) * 2,
    "ZSTD": ZSTD,
}.items():
    check("DecodeCompressed", bytes=text(packed), compression_type=method)
    check("DecodeCompressed", fails=method != "", bytes=text(b"this is not compressed"), compression_type=method)

for value in (np.float32([[1, 2]]), np.zeros([0, 2], np.int64), text("a", ""), np.array(True)):
    with scenario("a tensor survives serialization") as s:
        serialized = ops.SerializeTensor(tensor=value)
        s.run([serialized, ops.ParseTensor(serialized=serialized, out_type=tf.as_dtype(value.dtype))])
        s.run(ops.ParseTensor(serialized=serialized, out_type=tf.int8), fails=True)
check("ParseTensor", fails=True, serialized=b"\xff", out_type=tf.int8)


def feature(values: list[Any]) -> Any:
    if not values:
        return {}
    kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
    return {kind: {"value": values}}


def record(lists: dict[str, list[list[Any]]] | None = None, **features: list[Any]) -> bytes:
    """A `SequenceExample`, which without lists is also an `Example`."""
    message = tf.train.SequenceExample(context={"feature": {key: feature(value) for key, value in features.items()}})
    for key, steps in (lists or {}).items():
        message.feature_lists.feature_list[key].MergeFrom(tf.train.FeatureList(feature=map(feature, steps)))
    return bytes(message.SerializeToString(deterministic=True))


RECORDS = text(
    record(tags=[b"a", b"b" * 30], size=[1, -2], scores=[0.5, 1.5, 2.5, 3.5], other=[1]),
    record(size=[]),
    record(tags=[b"c"], scores=[1.0, 2.0]) + record(size=[300, 2**40]),
    # The integers of `size`, not packed.
    b"\x0a\x10\x0a\x0e\x0a\x04size\x12\x06\x1a\x04\x08\x01\x08\x02",
)
FEATURES: dict[str, Any] = {
    "sparse_keys": ["tags"],
    "sparse_types": [tf.string],
    "dense_keys": ["size", "scores"],
    "dense_defaults": [np.int64([7, 8]), np.float32([-1])],
    "dense_shapes": [[2], [None, 2]],
}
RAGGED: dict[str, Any] = {"ragged_keys": ["other"], "ragged_value_types": [tf.int64], "ragged_split_types": [tf.int32]}
for batch in (RECORDS, RECORDS[:0]):
    check("ParseExample", serialized=batch, names=[], **FEATURES)
    check("ParseExampleV2", serialized=batch, names=[], num_sparse=1, **FEATURES, **RAGGED)
for single in RECORDS[:2]:
    check("ParseSingleExample", serialized=np.array(single, object), num_sparse=1, **FEATURES)
    check("ParseExampleV2", serialized=np.array(single, object), names=[], num_sparse=1, **FEATURES, **RAGGED)
for wrong in (RECORDS[0][:-3], record(size=[1]), record(size=[1.0, 2.0]), record(tags=[1]), record(scores=[1.0])):
    check("ParseExample", fails=True, serialized=text(wrong), names=["wrong"], **FEATURES)
required = {**FEATURES, "dense_defaults": [np.int64([]), np.float32([0])]}
check("ParseExample", fails=True, serialized=RECORDS, names=[], **required)
check("ParseExample", fails=True, serialized=RECORDS, names=["too few"], **FEATURES)

SEQUENCES = text(
    record({"words": [[b"a", b"b"], [], [b"c"]], "points": [[1.0, 2.0]], "ids": [[1], [2, 3]]}, tags=[b"t"], other=[4]),
    record({"points": [[3.0, 4.0], [5.0, 6.0]]}, size=[1, 2]),
    record(),
)
LISTS: dict[str, Any] = {
    "context_sparse_keys": ["tags"],
    "context_sparse_types": [tf.string],
    "context_dense_keys": ["size"],
    "context_dense_defaults": [np.int64([7, 8])],
    "context_dense_shapes": [[2]],
    "feature_list_sparse_keys": ["words"],
    "feature_list_sparse_types": [tf.string],
    "feature_list_dense_keys": ["points"],
    "feature_list_dense_types": [tf.float32],
    "feature_list_dense_shapes": [[2]],
}
COUNTS: dict[str, Any] = {"Ncontext_sparse": 1, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 1}
RAGGED_LISTS: dict[str, Any] = {
    **{f"context_{key}": value for key, value in RAGGED.items()},
    **{f"feature_list_{key}": value for key, value in {**RAGGED, "ragged_keys": ["ids"]}.items()},
}
NO_RAGGED: dict[str, Any] = {key: [] for key in RAGGED_LISTS}
for may_lack in (True, False):
    optional: dict[str, Any] = {"feature_list_dense_missing_assumed_empty": ["points"] * may_lack}
    flags: dict[str, Any] = {"feature_list_dense_missing_assumed_empty": [may_lack]}
    common: dict[str, Any] = {"fails": not may_lack, "serialized": SEQUENCES, "debug_name": [], **LISTS, **COUNTS}
    check("ParseSequenceExample", Ncontext_dense=1, **common, **optional)
    check("ParseSequenceExampleV2", **common, **flags, **RAGGED_LISTS)
    for single in SEQUENCES[::2]:
        one: dict[str, Any] = {"fails": not may_lack and single == record(), "serialized": single, "debug_name": "one"}
        check("ParseSingleSequenceExample", **one, **LISTS, **optional)
        check("ParseSequenceExampleV2", **one, **LISTS, **COUNTS, **flags, **NO_RAGGED)
short = record({"points": [[1.0, 2.0], [3.0]]})
check("ParseSingleSequenceExample", fails=True, serialized=short, debug_name="", **LISTS, **optional)

save()
