"""Lookup tables."""

from base64 import b64encode
from typing import Any

from recorder import np, ops, save, scenario, tf


def ints(*values: Any) -> Any:
    return tf.constant(values, tf.int64)


def call(op: str, table: Any, **arguments: Any) -> Any:
    """The form of `op` that fits the table's handle."""
    return getattr(ops, op + "V2" * (table.dtype == tf.resource))(table_handle=table, **arguments)


def find(table: Any, keys: Any, default: Any) -> Any:
    return call("LookupTableFind", table, keys=keys, default_value=default)


NONE = tf.int64.as_numpy_dtype(-1)
WORDS = ["mill", "", "a key that is too long to be held inline"]

for op in ("HashTable", "HashTableV2"):
    with scenario(f"{op} is filled once") as s:
        table = getattr(ops, op)(key_dtype=tf.string, value_dtype=tf.int64)
        asked = tf.compat.v1.placeholder(tf.string)
        found, feed = find(table, asked, NONE), {asked: [WORDS, ["race", "mill", "Mill"]]}
        s.run(call("LookupTableSize", table))
        s.run(found, feed, fails=True)
        s.run(call("InitializeTable", table, keys=asked, values=ints(1, 2)), {asked: WORDS}, fails=True)
        for _ in range(2):
            s.run(call("InitializeTable", table, keys=WORDS, values=ints(1, 2, 3)))
        s.run([found, call("LookupTableSize", table)], feed)
        s.run(call("LookupTableImport", table, keys=["one"], values=ints(1)), fails=True)
        s.run(call("LookupTableInsert", table, keys=["one"], values=ints(1)), fails=True)
        s.run(find(table, asked, ints(1, 2, 3, 4)), feed, fails=True)

with scenario("tables share by name") as s:
    first, second, third = (
        ops.HashTableV2(key_dtype=tf.int32, value_dtype=tf.string, shared_name=name) for name in ("a", "a", "b")
    )
    s.run(call("LookupTableImport", first, keys=[4, 4], values=["four", "four"]))
    s.run([find(second, [4, 5], "?"), call("LookupTableExport", second, Tkeys=tf.int32, Tvalues=tf.string)])
    s.run(call("LookupTableExport", third, Tkeys=tf.int32, Tvalues=tf.string), fails=True)
    s.run(call("LookupTableImport", third, keys=[4, 4], values=["four", "vier"]), fails=True)
    s.run(
        call("LookupTableSize", ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64, shared_name="a")), fails=True
    )

for op in ("MutableHashTable", "MutableHashTableV2", "MutableHashTableOfTensors", "MutableHashTableOfTensorsV2"):
    with scenario(f"{op} changes") as s:
        shape = [2] if "OfTensors" in op else []
        table = getattr(ops, op)(
            key_dtype=tf.string, value_dtype=tf.float32, **({"value_shape": shape} if shape else {})
        )
        rows = np.arange(np.prod([5, *shape]), dtype=np.float32).reshape([5, *shape])
        every = [*WORDS, "race", "weir"]
        state = [find(table, every, rows[1] - 9), call("LookupTableSize", table)]
        if op.endswith("V2"):
            state.append(find(table, every, -rows))
        s.run(state)
        s.run(call("LookupTableInsert", table, keys=WORDS, values=rows[:3]))
        s.run(call("LookupTableInsert", table, keys=["race", "mill", "race"], values=rows[2:]))
        s.run(state)
        if op.endswith("V2"):
            s.run(call("LookupTableRemove", table, keys=["mill", "weir", "mill", WORDS[2]]))
            s.run(state)
        s.run(call("LookupTableImport", table, keys=["weir"], values=rows[4:]))
        s.run([state, call("LookupTableExport", table, Tkeys=tf.string, Tvalues=tf.float32)])
        s.run(call("LookupTableInsert", table, keys=WORDS, values=rows), fails=True)
        s.run(call("InitializeTable", table, keys=["a"], values=[1.0]), fails=True)

for name, keys in {
    "integer": np.int64([0, -1, 1, 5, 9, -7, 2**40, 13]),
    "string": np.array(["empty", "deleted", *WORDS, "a", "b", "c"], object),
    "vector": np.arange(16, dtype=np.int64).reshape(8, 2),
}.items():
    with scenario(f"a dense table of {name} keys has TensorFlow's buckets") as s:
        table, restored = (
            ops.MutableDenseHashTableV2(
                empty_key=keys[0], deleted_key=keys[1], value_dtype=tf.int64, initial_num_buckets=4
            )
            for _ in range(2)
        )
        buckets = call("LookupTableExport", table, Tkeys=tf.as_dtype(keys.dtype), Tvalues=tf.int64)
        state = [buckets, find(table, keys[2:], NONE), call("LookupTableSize", table)]
        for start in (2, 5):
            s.run(call("LookupTableInsert", table, keys=keys[start : start + 3], values=ints(start, 20, 30)))
            s.run(state)
        s.run(call("LookupTableRemove", table, keys=keys[2:4]))
        s.run(call("LookupTableInsert", table, keys=keys[2:3], values=ints(40)))
        s.run(state)
        s.run(call("LookupTableImport", restored, keys=buckets[0], values=buckets[1]))
        s.run([find(restored, keys[2:], NONE), call("LookupTableSize", restored)])
        s.run(find(table, keys[:1], NONE), fails=True)
        s.run(call("LookupTableInsert", table, keys=keys[1:2], values=ints(1)), fails=True)

with scenario("a dense table checks its attributes") as s:
    for deleted, count, load in [(0, 4, 0.8), (1, 6, 0.8), (1, 4, 1.0)]:
        table = ops.MutableDenseHashTableV2(
            empty_key=0, deleted_key=deleted, value_dtype=tf.int32, initial_num_buckets=count, max_load_factor=load
        )
        s.run(call("LookupTableSize", table), fails=True)

with scenario("the first dense table cannot be made, for want of a deleted key") as s:
    s.run(call("LookupTableSize", ops.MutableDenseHashTable(empty_key=NONE, value_dtype=tf.int64)), fails=True)

with scenario("an anonymous table is new in each run") as s:
    types: dict[str, Any] = {"key_dtype": tf.int64, "value_dtype": tf.int64}
    marks: dict[str, Any] = {"empty_key": NONE, "deleted_key": NONE - 1, "initial_num_buckets": 4}
    key = tf.compat.v1.placeholder(tf.int64, [1])
    for table, op, value in [
        (ops.AnonymousHashTable(**types), "InitializeTable", ints(5)),
        (ops.AnonymousMutableHashTable(**types), "LookupTableInsert", ints(5)),
        (ops.AnonymousMutableHashTableOfTensors(**types, value_shape=[2]), "LookupTableInsert", ints([5, 6])),
        (ops.AnonymousMutableDenseHashTable(**marks, value_dtype=tf.int64), "LookupTableInsert", ints(5)),
    ]:
        with tf.control_dependencies([call(op, table, keys=key, values=value)]):
            found = find(table, ints(1, 2), -value[0])
        for fed in (1, 2):
            s.run(found, {key: [fed]})

VOCABULARY = b"mill\t3\t0.5\nrace\t 4\t1e3\ncaf\xc3\xa9\t5\t-2\n"
ASKED = ["mill", "race", "café", "mill\t3\t0.5", "weir"]
options: Any
for name, contents, value_type, options, fails in [
    ("whole lines", VOCABULARY, tf.int64, {"key_index": -2, "offset": 10}, False),
    ("the first lines", VOCABULARY, tf.int64, {"vocab_size": 2}, False),
    ("integers", VOCABULARY, tf.int32, {"value_index": 1, "offset": 1}, False),
    ("floats", VOCABULARY.replace(b"\t", b","), tf.float32, {"value_index": 2, "delimiter": ","}, False),
    ("CRLF", VOCABULARY.replace(b"\n", b"\r\n"), tf.string, {"value_index": 2}, False),
    ("no last newline", VOCABULARY[:-1], tf.float64, {"value_index": 2}, False),
    ("too few lines", VOCABULARY, tf.int64, {"vocab_size": 4}, True),
    ("too few columns", VOCABULARY, tf.int64, {"value_index": 3}, True),
    ("a wrong number", VOCABULARY, tf.int64, {"value_index": 2}, True),
    ("an empty line", b"a\n\nb\n", tf.int64, {}, True),
    ("a repeated word", b"a\nb\na\n", tf.int64, {}, True),
    ("no lines", b"", tf.int64, {}, True),
    ("no file", None, tf.int64, {}, True),
]:
    with scenario(f"a vocabulary with {name}") as s:
        path = s.path("vocabulary.txt", contents)
        for create in (ops.HashTable, ops.HashTableV2):
            table = create(key_dtype=tf.string, value_dtype=value_type)
            settings = {"key_index": 0, "value_index": -1, **options}
            fill = call("InitializeTableFromTextFile", table, filename=path, **settings)
            s.run(fill, fails=fails)
            if not fails:
                s.run(fill)
                s.run(find(table, ASKED, tf.zeros([], value_type)))

# TensorFlow misreads or refuses these forms. Its answer for the clean file is kept, and the file is replaced.
for name, contents in {
    "a byte-order mark": VOCABULARY.decode().encode("utf-8-sig"),
    "UTF-16 and CRLF": VOCABULARY.decode().replace("\n", "\r\n").encode("utf-16"),
    "blank lines at the end": VOCABULARY + b"\n\r\n",
    "carriage returns alone": VOCABULARY.replace(b"\n", b"\r"),
}.items():
    with scenario(f"a vocabulary with {name} reads as a clean one") as s:
        table, path = ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64), s.path("vocabulary.txt", VOCABULARY)
        s.run(call("InitializeTableFromTextFile", table, filename=path, key_index=0, value_index=-1))
        s.run(find(table, ASKED, NONE))
        s.files["vocabulary.txt"] = b64encode(contents).decode()

save()
