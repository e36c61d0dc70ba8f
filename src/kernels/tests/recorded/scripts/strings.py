"""Strings, patterns, Unicode, hashes and crosses."""

from typing import Any

from recorder import check, np, ops, save, scenario, tf


def text(*items: Any) -> Any:
    return np.array(items, object)


WORDS = text(["Hello, World!", "  a  b\tc "], ["", "ÀΣ straße ΟΔΟΣ and a tail that is not held inline"])
LINES = WORDS.ravel()
BROKEN = text(b"a\xffb\x01", b"\xe2\x82", "€😀".encode(), b"")

FLOATS = np.float64([0, -1.5, 1e-5, 123456789.125, np.inf, np.nan])
for style in ({}, {"scientific": True}, {"shortest": True}, {"precision": 2, "width": 9, "fill": "0"}):
    check("AsString", input=FLOATS, **style)
for dtype in ("int8", "uint64", "bool", "float16", "complex64"):
    check("AsString", input=np.array([0, 1, 100], dtype))
check("AsString", input=np.int32([-4, 5]), width=4, fill="0")
check("AsString", fails=True, input=np.int32([1]), precision=2)
for shown in (1, 3, -1):
    check("StringFormat", inputs=[np.arange(24.0).reshape(2, 3, 4), WORDS], template="%s and %s", summarize=shown)
check("ShardedFilename", basename="model", shard=3, num_shards=12)
check("ShardedFilespec", basename="model", num_shards=12)

for op in ("StringLower", "StringUpper"):
    for encoding in ("", "utf-8"):
        check(op, input=WORDS, encoding=encoding)
check("StringStrip", input=WORDS)
for unit in ("BYTE", "UTF8_CHAR"):
    check("StringLength", input=WORDS, unit=unit)
    check("Substr", input=text("héllo", "wörld"), pos=np.int32([[1], [-3]]), len=np.int32([[3], [9]]), unit=unit)
    check("Substr", fails=True, input=WORDS, pos=1, len=1, unit=unit)
check("StringJoin", inputs=[WORDS, "-", WORDS], separator="/")
check("StringJoin", fails=True, inputs=[WORDS, LINES])
for axes in ([0], [1, 0], [0, -1]):
    check("ReduceJoin", inputs=WORDS, reduction_indices=axes, separator="|", keep_dims=len(axes) == 1)
check("ReduceJoin", fails=True, inputs=WORDS, reduction_indices=np.int32([2]))
check("UnsortedSegmentJoin", inputs=LINES, segment_ids=np.int32([2, 0, 2, 0]), num_segments=3, separator="+")
check("UnsortedSegmentJoin", fails=True, inputs=LINES, segment_ids=np.int32([3, 0, 2, 0]), num_segments=3)
for separator in ("", " ", ", "):
    for is_on in (False, True):
        check("StringSplit", input=LINES, delimiter=separator, skip_empty=is_on)
        check("StringSplitV2", input=LINES, sep=separator, maxsplit=1 if is_on else -1)
check("StringSplitV2", fails=True, input=WORDS, sep=" ")
for padding in (0, 1, -1):
    check(
        "StringNGrams",
        data=text(*"abcde"),
        data_splits=np.int64([0, 4, 4, 5]),
        separator=" ",
        ngram_widths=[2, 3],
        left_pad="<",
        right_pad=">",
        pad_width=padding,
        preserve_short_sequences=padding == 0,
    )
for pad in (False, True):
    check("EncodeBase64", input=BROKEN, pad=pad)
check("DecodeBase64", input=text("", "YQ", "YQ==", "_-8"))
check("DecodeBase64", fails=True, input=text("a+b/"))

PATTERNS = [r"[[:punct:]]", r"\s+", r"\w*", r"(?i)(h)(.*?)o", r"\pL+", r"^|$", r"\bb", r"[^\d ]{2,3}", r"a{,", r".*"]
with scenario("patterns mean what they do in RE2") as s:
    given = tf.compat.v1.placeholder(tf.string)
    for pattern in PATTERNS:
        dynamic = [
            ops.RegexFullMatch(input=LINES, pattern=given),
            ops.RegexReplace(input=LINES, pattern=given, rewrite=r"<\0>", replace_global=False),
        ]
        static = [ops.StaticRegexReplace(input=LINES, pattern=pattern, rewrite=to) for to in ("", "_", r"\2\1")]
        s.run([dynamic, static, ops.StaticRegexFullMatch(input=LINES, pattern=pattern)], {given: pattern})
for pattern in ("(", "a**", r"(?=a)", r"(a)\1", "[z-a]", "a{1001}"):
    check("StaticRegexFullMatch", fails=True, input=LINES, pattern=pattern)

for errors in ("replace", "ignore", "strict"):
    policy: dict[str, Any] = {"errors": errors, "fails": errors == "strict", "replacement_char": 63}
    check("UnicodeDecode", input=BROKEN, input_encoding="UTF-8", Tsplits=tf.int32, **policy)
    check("UnicodeDecodeWithOffsets", input=BROKEN, input_encoding="utf8", replace_control_characters=True, **policy)
    for target in ("UTF-8", "UTF-16-BE", "UTF-32-BE"):
        check("UnicodeTranscode", input=BROKEN, input_encoding="UTF-8", output_encoding=target, **policy)
        codes = np.int32([97, 0x1F600, 0xD800, -1, 0xE9])
        check("UnicodeEncode", input_values=codes, input_splits=np.int64([0, 2, 5]), output_encoding=target, **policy)
for encoding, encoded in {
    "UTF-16": ["a😀".encode("utf-16"), b"\xd8\0\0a\0"],
    "UTF-16-LE": ["a😀".encode("utf-16-le")],
    "UTF-32": ["a😀".encode("utf-32"), b"\0\0\xd8\0\0\0\0a\0"],
    "US-ASCII": [b"a\x80"],
    "ISO-8859-1": [b"\x80\xe9"],
    "windows-1252": [b"\x80\xe9"],
    "KOI8-R": ["мир".encode("koi8-r")],
    "Shift_JIS": ["aあ漢b".encode("shift_jis"), b"a\x82"],
    "GB18030": ["a汉😀".encode("gb18030")],
}.items():
    # One at a time, because TensorFlow carries a string's byte order over to the next.
    for one in encoded:
        check("UnicodeDecodeWithOffsets", input=text(one), input_encoding=encoding)
check("UnicodeDecode", fails=True, input=LINES, input_encoding="unheard of")
check("UnicodeScript", input=np.int32([-1, 0x110000, 0xD800, 0xE000, 0x300, *map(ord, "a1Яα漢あ한ا𐌰")]))

# The hashes change their method with the length.
NOISE = np.random.default_rng(0).bytes(300)
LENGTHS = text(*(NOISE[:length] for length in [*range(70), 127, 128, 129, 192, 300]))
check("StringToHashBucket", string_tensor=LENGTHS, num_buckets=2**63 - 1)
check("StringToHashBucketFast", input=LENGTHS, num_buckets=2**63 - 1)
check("StringToHashBucketStrong", input=LENGTHS, num_buckets=1000003, key=[-1, 2])
check("StringToHashBucketStrong", fails=True, input=LINES, num_buckets=3, key=[1])
for data in (LINES, WORDS, FLOATS.reshape(2, 3)):
    check("Fingerprint", data=data, method="farmhash64")
check("Fingerprint", fails=True, data=LINES, method=np.array("md5", object))

INDICES, SHAPE = np.int64([[0, 0], [0, 1], [2, 0]]), np.int64([3, 2])
DENSE = np.int64([[1, 2], [3, 4], [5, -6]])
COLUMNS: dict[str, Any] = {
    "indices": [INDICES, INDICES],
    "values": [text("a", "b", "c"), np.int64([7, 2**40, -9])],
    "shapes": [SHAPE, SHAPE],
    "dense_inputs": [DENSE],
}
for result in (tf.string, tf.int64):
    hashing: dict[str, Any] = {"hashed_output": result == tf.int64, "num_buckets": 0, "hash_key": 956888297470}
    check("SparseCross", **COLUMNS, **hashing, out_type=result, internal_type=tf.int64)
    check(
        "RaggedCross",
        ragged_values=[text("x", "y", "z")],
        ragged_row_splits=[np.int32([0, 1, 1, 3])],
        sparse_indices=[INDICES],
        sparse_values=[np.int64([7, 8, 9])],
        sparse_shape=[SHAPE],
        dense_inputs=[DENSE],
        input_order="DRS",
        out_values_type=result,
        out_row_splits_type=tf.int32,
        **hashing,
    )
check("SparseCrossV2", **COLUMNS, sep="|")
check("SparseCrossV2", fails=True, **{**COLUMNS, "dense_inputs": [DENSE[:2]]}, sep="|")
check("SparseCrossHashed", **COLUMNS, num_buckets=1000, strong_hash=False, salt=[1, 2])
check("SparseCrossHashed", **{**COLUMNS, "dense_inputs": []}, num_buckets=0, strong_hash=True, salt=[1, 2])

save()
