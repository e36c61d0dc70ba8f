"""The tf.data pipeline, as Python spells it and in the older forms of its ops."""

import gzip
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recorder import Scenario, np, ops, save, scenario, tf

D = tf.data.Dataset
AUTO = tf.data.AUTOTUNE
v1 = tf.compat.v1.data
INTEGER = {"output_types": [tf.int64], "output_shapes": [[]]}


def drain(s: Scenario, element: Any, most: int = 40) -> None:
    """Reads to the end and once more, through any errors."""
    ends = 0
    for _ in range(most):
        ends += s.attempt(element) == tf.errors.OUT_OF_RANGE
        if ends == 2:
            return


def read(s: Scenario, dataset: Any, passes: int = 1, most: int = 40) -> None:
    """Records the cardinality and the elements. Every pass is over the same dataset object."""
    if s.attempt(dataset.cardinality()):
        return
    if passes > 1:
        dataset = D.from_tensors(dataset).repeat(passes).flat_map(lambda same: same)
    iterator = v1.make_initializable_iterator(dataset)
    s.run(iterator.initializer)
    drain(s, iterator.get_next(), most)


def wrapped(variant: Any, like: Any) -> Any:
    """A dataset that TensorFlow runs as written. It cannot rewrite the oldest ops."""
    as_written = tf.data.Options()
    as_written.experimental_optimization.apply_default_optimizations = False
    as_written.experimental_optimization.inject_prefetch = False
    as_written.autotune.enabled = False
    return tf.data.experimental.from_variant(variant, like).with_options(as_written)


def raw(op: str, size: int = 7, like: Any = None, **arguments: Any) -> Any:
    """An op applied to a range. `like` is the spec of its elements."""
    like = like or tf.TensorSpec([], tf.int64)
    source = tf.data.experimental.to_variant(D.range(size))
    variant = getattr(ops, op)(input_dataset=source, output_types=[tf.int64], output_shapes=[like.shape], **arguments)
    return wrapped(variant, like)


def traced(function: Callable[..., Any]) -> Any:
    return tf.function(function).get_concrete_function(tf.TensorSpec([], tf.int64))


def ragged(size: int) -> Any:
    return D.range(size).map(lambda n: tf.range(n % 4))


def paired_with(captured: Any) -> Any:
    return D.range(3).map(lambda n: (n, captured))


def run_of(n: Any) -> Any:
    return D.range(n * 10, n * 10 + n * 3 % 5)


def failing(n: Any) -> Any:
    return 12 // (n - 2)


def generator(op: str, **arguments: Any) -> Any:
    return getattr(ops, op)(**arguments)[0]


VECTOR = tf.TensorSpec([None], tf.int64)
SEEDS = {"seed": 3, "seed2": 4}
options = tf.data.Options()
options.deterministic = True

PIPELINES: dict[str, Callable[[], Any]] = {
    "tensors": lambda: D.from_tensors(([1.5, 2], "a")),
    "slices": lambda: D.from_tensor_slices({"x": np.arange(6).reshape(3, 2), "y": ["a", "b", "c"]}),
    "no slices": lambda: D.from_tensor_slices(np.zeros([0, 2])),
    "list": lambda: tf.data.experimental.from_list([(1, "a"), (2, "b")]),
    "range": lambda: D.range(9, -3, -4, output_type=tf.float32),
    "empty range": lambda: D.range(3, 3, -1),
    "range near the limit": lambda: D.range(2**62, 2**62 + 5, 2),
    "range without a step": lambda: D.range(0, 3, 0),
    "map with a capture": lambda: paired_with(tf.random.stateless_uniform([], [1, 2])),
    "map with an error": lambda: D.range(5).map(failing),
    "parallel map": lambda: D.range(150).map(lambda n: n * n, AUTO).batch(70),
    "parallel map with an error": lambda: D.range(9).map(failing, 2).ignore_errors().batch(3),
    "map and batch": lambda: D.range(7).apply(tf.data.experimental.map_and_batch(lambda n: [n, -n], 3)),
    "filter": lambda: D.range(9).filter(lambda n: n % 3 > 0),
    "flat map": lambda: D.range(6).flat_map(run_of).batch(50),
    "interleave": lambda: D.range(9).interleave(run_of, 3, 2).batch(50),
    "interleave of few": lambda: D.range(4).interleave(run_of, 9).batch(50),
    "parallel interleave": lambda: D.range(13).interleave(run_of, 4, 2, AUTO).batch(50),
    # With longer blocks, the order of the two legacy forms depends on the timing of TensorFlow's threads.
    "legacy interleave": lambda: D.range(9).apply(tf.data.experimental.parallel_interleave(run_of, 3)).batch(50),
    "interleave without a cycle": lambda: D.range(9).interleave(run_of, 0),
    "batch": lambda: D.from_tensor_slices((np.arange(10).reshape(5, 2), list("abcde"))).batch(2),
    "batch without the rest": lambda: D.range(5).batch(2, drop_remainder=True),
    "parallel batch": lambda: D.range(5).batch(2, num_parallel_calls=AUTO),
    "batch of different shapes": lambda: ragged(4).batch(2),
    "batch of nothing": lambda: D.range(5).batch(0),
    "padded batch": lambda: ragged(7).padded_batch(3, padding_values=np.int64(-1)),
    "padded matrices": lambda: D.range(4).map(lambda n: tf.fill([n, 3 - n], "a")).padded_batch(3, [4, None], "-"),
    "padded too little": lambda: ragged(4).padded_batch(2, [2]),
    "unbatch": lambda: ragged(5).unbatch(),
    "unbatch of known size": lambda: D.range(5).batch(2, drop_remainder=True).unbatch(),
    "repeat": lambda: D.range(2).repeat(3),
    "repeat for ever": lambda: D.range(2).repeat(),
    "repeat nothing for ever": lambda: D.range(2).filter(lambda n: n > 5).repeat(),
    "repeat never": lambda: D.range(2).repeat(0),
    "take": lambda: D.range(2).repeat().take(3),
    "take all": lambda: D.range(2).take(-1),
    "take none": lambda: D.range(2).take(0),
    "take while": lambda: D.range(9).take_while(lambda n: n < 2),
    "skip": lambda: D.range(5).skip(3),
    "skip all": lambda: D.range(5).skip(-1),
    "skip past the end": lambda: D.range(5).skip(9),
    "shard": lambda: D.range(8).shard(3, 2),
    "shard out of range": lambda: D.range(8).shard(3, 3),
    "zip": lambda: D.zip(D.range(3), D.from_tensors("a").repeat(), D.range(5, 9)),
    "zip with an error": lambda: D.zip(D.range(4).map(failing), D.range(4)),
    "concatenate": lambda: D.range(2).concatenate(D.range(0)).concatenate(D.range(5, 7)),
    "prefetch and options": lambda: D.range(3).prefetch(AUTO).with_options(options),
    "scan": lambda: D.range(5).scan(np.int64(1), lambda total, n: (total + n, total * n)),
    "unique": lambda: D.from_tensor_slices(list("abacb")).unique(),
    "window": lambda: D.range(9).window(3, 2, 2).flat_map(lambda w: w.batch(9)),
    "windows with gaps": lambda: D.range(9).window(2, 4, drop_remainder=True).flat_map(lambda w: w),
    "count of windows": lambda: D.from_tensors([D.range(9).window(3, 2, 2, d).cardinality() for d in (False, True)]),
    "buckets": lambda: ragged(11).bucket_by_sequence_length(tf.size, [2], [2, 3]),
    "choose": lambda: D.choose_from_datasets([D.range(2), D.range(5, 9)], D.range(2).repeat(), False),
    "choose until one ends": lambda: D.choose_from_datasets([D.range(2), D.range(5, 9)], D.range(2).repeat()),
    "right cardinality": lambda: D.range(3).apply(tf.data.experimental.assert_cardinality(3)),
    "too long": lambda: D.range(3).apply(tf.data.experimental.assert_cardinality(2)).take(3),
    "enumerate": lambda: D.from_tensor_slices(["a", "b"]).enumerate(5),
    "shuffle without room": lambda: D.range(3).shuffle(0),
    "BatchDataset": lambda: raw("BatchDataset", like=VECTOR, batch_size=3),
    "ShardDataset": lambda: raw("ShardDataset", num_shards=3, index=1, require_non_empty=True),
    "ParallelMapDataset": lambda: raw(
        "ParallelMapDataset", other_arguments=[], f=traced(lambda n: -n), num_parallel_calls=2
    ),
    "ParallelFilterDataset": lambda: raw(
        "ParallelFilterDataset", other_arguments=[], predicate=traced(lambda n: n > 4), num_parallel_calls=2
    ),
    "FinalizeDataset": lambda: raw("FinalizeDataset", 2),
    "ModelDataset": lambda: raw("ModelDataset", 2),
    "NonSerializableDataset": lambda: raw("NonSerializableDataset", 2),
    "OptimizeDataset": lambda: raw("OptimizeDataset", 2, optimizations=["noop_elimination"]),
    "OptimizeDatasetV2": lambda: raw(
        "OptimizeDatasetV2", 2, optimizations_enabled=[], optimizations_disabled=[], optimizations_default=[]
    ),
    "MaxIntraOpParallelismDataset": lambda: raw("MaxIntraOpParallelismDataset", 2, max_intra_op_parallelism=1),
    "PrivateThreadPoolDataset": lambda: raw("PrivateThreadPoolDataset", 2, num_threads=1),
}
for name, make in PIPELINES.items():
    with scenario(name) as s:
        read(s, make(), most=12)

for op, more in [
    ("ParallelInterleaveDataset", {"sloppy": False, "buffer_output_elements": 1, "prefetch_input_elements": 1}),
    ("ParallelInterleaveDatasetV2", {"num_parallel_calls": 2}),
    ("ParallelInterleaveDatasetV3", {"num_parallel_calls": 2}),
]:
    with scenario(op) as s:
        f = traced(lambda n: tf.data.experimental.to_variant(run_of(n)))
        read(s, raw(op, other_arguments=[], f=f, cycle_length=2, block_length=1, **more).batch(50))

with scenario("PaddedBatchDataset") as s:
    source = tf.data.experimental.to_variant(ragged(4))
    padded = ops.PaddedBatchDataset(
        input_dataset=source,
        batch_size=3,
        padded_shapes=[[-1]],
        padding_values=[np.int64(9)],
        output_shapes=[[None, None]],
    )
    read(s, wrapped(padded, tf.TensorSpec([None, None], tf.int64)))

SHUFFLES: dict[str, Callable[[], Any]] = {
    "shuffle": lambda: D.range(12).shuffle(5, seed=1),
    "shuffle of all": lambda: D.range(12).shuffle(tf.data.UNKNOWN_CARDINALITY, seed=1),
    "the same shuffle": lambda: D.range(12).shuffle(50, seed=2, reshuffle_each_iteration=False),
    "shuffle, batch and repeat": lambda: D.range(6).shuffle(4, seed=3).batch(2).repeat(2).unbatch(),
    "cached shuffle": lambda: D.range(8).shuffle(8, seed=4).cache(),
    "partly cached shuffle": lambda: D.range(8).shuffle(8, seed=4).cache().take(5),
    "random": lambda: D.random(5).take(5),
    "ever new random": lambda: D.random(5, rerandomize_each_iteration=True).take(5),
    "sample": lambda: D.sample_from_datasets([D.range(4), D.range(10, 16)], [0.3, 0.7], seed=6),
    "RandomDataset": lambda: wrapped(ops.RandomDataset(**SEEDS, **INTEGER), tf.TensorSpec([], tf.int64)).take(3),
    "ShuffleDataset": lambda: raw("ShuffleDataset", buffer_size=4, **SEEDS),
    "ShuffleDatasetV2": lambda: raw(
        "ShuffleDatasetV2", buffer_size=4, seed_generator=generator("AnonymousSeedGenerator", reshuffle=True, **SEEDS)
    ),
    "ShuffleDatasetV3": lambda: raw(
        "ShuffleDatasetV3", buffer_size=4, seed_generator=ops.DummySeedGenerator(), **SEEDS
    ),
    "ShuffleAndRepeatDataset": lambda: raw("ShuffleAndRepeatDataset", buffer_size=4, count=2, **SEEDS),
    "ShuffleAndRepeatDatasetV2": lambda: raw(
        "ShuffleAndRepeatDatasetV2", buffer_size=9, count=2, seed_generator=ops.DummySeedGenerator(), **SEEDS
    ),
    "CacheDataset": lambda: raw("CacheDataset", filename=""),
    "CacheDatasetV2": lambda: raw("CacheDatasetV2", filename="", cache=generator("AnonymousMemoryCache")),
}
for name, make in SHUFFLES.items():
    with scenario(name) as s:
        read(s, make().batch(50), passes=3)

with scenario("shuffle and repeat") as s:
    read(s, D.range(7).shuffle(4, seed=8).repeat(3).batch(50))

with scenario("DeleteIterator") as s:
    handle, deleter = ops.AnonymousIteratorV2(**INTEGER)
    s.run(ops.DeleteIterator(handle=handle, deleter=deleter))

with scenario("consumers") as s:
    s.run(D.range(100).map(lambda n: n * 2, AUTO).reduce((np.int64(0), 0.0), lambda t, n: (t[0] + n, t[1] + 1)))
    s.run(D.range(3).batch(5).get_single_element())
    s.run(D.range(0).get_single_element(), fails=True)
    s.run(D.range(2).get_single_element(), fails=True)
    hidden = ops.WrapDatasetVariant(input_handle=tf.data.experimental.to_variant(D.range(4)))
    s.run(ops.DatasetCardinality(input_dataset=ops.UnwrapDatasetVariant(input_handle=hidden)))
    s.run(ops.DatasetCardinality(input_dataset=ops.OptionalNone()), fails=True)

with scenario("a loop over a dataset in a function") as s:

    @tf.function
    def total(size: Any) -> Any:
        result = np.int64(0)
        for batch in iter(D.range(size).shuffle(4, seed=1).batch(3).cache()):
            result = result * 100 + batch[0]
        return result

    size = tf.compat.v1.placeholder(tf.int64, [])
    for n in [10, 0]:
        s.run(total(size), {size: n})

with scenario("a pipeline sees and changes variables") as s:
    count = tf.Variable(np.int64(0))
    iterator = v1.make_initializable_iterator(D.range(1, 4).map(count.assign_add))
    s.run([count.initializer, iterator.initializer])
    s.run(count.read_value())
    drain(s, iterator.get_next())
    s.run(count.read_value())

with scenario("one-shot iterators and their string handles") as s:
    first, second = (v1.make_one_shot_iterator(D.range(start, start + 2)) for start in (0, 10))
    choice = tf.compat.v1.placeholder(tf.bool, [])
    text = tf.where(choice, first.string_handle(), second.string_handle())
    for op in ["IteratorFromStringHandle", "IteratorFromStringHandleV2"]:
        element = ops.IteratorGetNext(iterator=getattr(ops, op)(string_handle=text, **INTEGER), **INTEGER)
        s.run(element, {choice: True})
        s.run(element, {choice: False})
    s.run(element, {choice: True}, fails=True)
    s.run(element, {text: "nonsense"}, fails=True)
    s.run(ops.IteratorFromStringHandleV2(string_handle=text, output_types=[tf.int32]).op, {choice: True}, fails=True)

for op in ["Iterator", "IteratorV2"]:
    with scenario(op) as s:
        handle, shared = (getattr(ops, op)(shared_name="it", container="", **INTEGER) for _ in range(2))
        values = tf.compat.v1.placeholder(tf.int64, [None])
        start = ops.MakeIterator(dataset=tf.data.experimental.to_variant(D.from_tensor_slices(values)), iterator=handle)
        element = ops.IteratorGetNextSync(iterator=shared, **INTEGER)
        s.run(element, fails=True)
        for fed in [[1, 2, 3], [4]]:
            s.run(start, {values: fed})
            s.run(element)
        s.run(ops.OptionalHasValue(optional=ops.IteratorGetNextAsOptional(iterator=handle, **INTEGER)))
        s.run(start, {values: [5, 6]})
        s.run(ops.IteratorGetNext(iterator=handle, output_types=[tf.int64], output_shapes=[[2]]), fails=True)
        strings = tf.data.experimental.to_variant(D.from_tensors("a"))
        s.run(ops.MakeIterator(dataset=strings, iterator=handle), fails=True)

for op in ["AnonymousIterator", "AnonymousIteratorV3"]:
    with scenario(op) as s:
        handle = getattr(ops, op)(**INTEGER)
        start = ops.MakeIterator(dataset=tf.data.experimental.to_variant(D.range(4, 9)), iterator=handle)
        with tf.control_dependencies([start]):
            element = ops.IteratorGetNext(iterator=handle, **INTEGER)
        s.run(element)
        s.run(element)


def records(*items: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        with tf.io.TFRecordWriter(f"{folder}/file") as writer:
            for item in items:
                writer.write(item)
        return Path(folder, "file").read_bytes()


PACKERS: dict[str, Callable[[bytes], bytes]] = {
    "": bytes,
    "GZIP": lambda data: gzip.compress(data, mtime=0),
    "ZLIB": zlib.compress,
}
for kind, pack in PACKERS.items():
    with scenario(f"files {kind}") as s:
        texts = [s.path("a", pack(b"one\r\n\nt\rwo\nlast")), s.path("b", b""), s.path("c", pack(b"x\n"))]
        read(s, tf.data.TextLineDataset(texts, kind))
        files = [s.path("d", pack(records(b"a", b"", b"b" * 70_000))), texts[1], s.path("e", pack(records(b"c")))]
        read(s, tf.data.TFRecordDataset(files, kind).map(lambda r: (tf.strings.length(r), tf.strings.substr(r, 0, 2))))
        fixed = [s.path("f", pack(b"HHaabbccddFFF")), s.path("g", pack(b"HHFFF"))]
        read(s, tf.data.FixedLengthRecordDataset(fixed, 2, 2, 3, compression_type=kind))

        written, name = D.from_tensor_slices([b"a", b"", b"b\0c"]), s.path("written")
        s.run(tf.data.experimental.TFRecordWriter(name, kind).write(written))
        read(s, tf.data.TFRecordDataset(name, kind))
        if not kind:
            s.run(ops.ReadFile(filename=name))

with scenario("bad files") as s:
    good = records(b"first", b"second")
    bad = [good[:-2], good[:25], good[:-6] + b"?" + good[-5:], b"?" + good[1:], good]
    read(s, tf.data.TFRecordDataset([s.path(str(index), contents) for index, contents in enumerate(bad)]))
    read(s, tf.data.TFRecordDataset(s.path("4"), "GZIP"), most=1)
    read(s, tf.data.TFRecordDataset(s.path("absent")), most=1)
    read(s, tf.data.TextLineDataset(s.path("4"), "RAR"), most=1)
    read(s, tf.data.FixedLengthRecordDataset(s.path("4"), 2), most=1)

with scenario("other forms of file datasets") as s:
    name = s.path("records", records(b"first", b"second"))
    sizes = {"header_bytes": 1, "record_bytes": 21, "footer_bytes": 0, "buffer_size": 0}
    for variant in [
        ops.TFRecordDataset(filenames=name, compression_type="", buffer_size=0),
        ops.TFRecordDatasetV2(filenames=[name], compression_type="", buffer_size=0, byte_offsets=[21]),
        ops.FixedLengthRecordDataset(filenames=name, **sizes),
    ]:
        read(s, wrapped(variant, tf.TensorSpec([], tf.string)))

READERS: list[tuple[str, dict[str, Any], bytes]] = [
    ("Identity", {}, b""),
    ("WholeFile", {}, b"all of it"),
    ("TextLine", {"skip_header_lines": 1}, b"header\na\nb\nc\n"),
    ("TFRecord", {}, records(b"a", b"bb", b"ccc")),
    ("TFRecord", {"compression_type": "ZLIB"}, zlib.compress(records(b"a", b"bb", b"ccc"))),
    ("FixedLengthRecord", {"header_bytes": 1, "record_bytes": 2, "footer_bytes": 2}, b"HaabbcccFF"),
    ("FixedLengthRecord", {"record_bytes": 3, "hop_bytes": 1}, b"abcde"),
    ("FixedLengthRecord", {"record_bytes": 1, "hop_bytes": 3}, b"abcdefgh"),
]
for kind, attrs, contents in READERS:
    with scenario(f"{kind}ReaderV2") as s:
        reader = {"reader_handle": getattr(ops, f"{kind}ReaderV2")(**attrs)}
        queue = tf.queue.FIFOQueue(9, [tf.string])
        s.run(queue.enqueue_many([tf.stack([s.path(name, contents) for name in "xyz"])]))
        s.run(queue.close())
        pairs = [
            ops.ReaderReadV2(queue_handle=queue.queue_ref, **reader),
            ops.ReaderReadUpToV2(queue_handle=queue.queue_ref, num_records=5, **reader),
        ]
        one, many = ([tf.strings.regex_replace(part, ".*/", "") for part in pair] for pair in pairs)
        counts = [ops.ReaderNumRecordsProducedV2(**reader), ops.ReaderNumWorkUnitsCompletedV2(**reader)]
        for fetches in [one, counts, many, counts, one, ops.ReaderResetV2(**reader), counts]:
            s.run(fetches)
        drain(s, one)

with scenario("a cache in a file") as s:
    size = tf.compat.v1.placeholder(tf.int64, [])
    cached = D.range(size).map(lambda n: (n, tf.fill([n], "a"))).cache(s.path("cache")).padded_batch(99)
    for n in [12, 3]:
        s.run(cached.get_single_element(), {size: n})
    s.run(ops.RestoreV2(prefix=s.path("cache"), tensor_names=["     11_0"], shape_and_slices=[""], dtypes=[tf.int64]))

with scenario("InitializeTableFromDataset") as s:
    entries = D.zip(D.range(5, 8), D.from_tensor_slices(list("abc")))
    table = tf.data.experimental.table_from_dataset(entries, default_value="?", key_dtype=tf.int64)
    s.run(table.initializer)
    s.run(table.lookup(tf.range(4, 9, dtype=tf.int64)))

with scenario("list_files") as s:
    for letter in "abcde":
        s.path(f"{letter}.txt", letter.encode())
    read(s, D.list_files(s.path("*.txt"), seed=1).map(tf.io.read_file, AUTO).batch(9))

save()
