"""Scans, segments, counting and intervals."""

from functools import partial
from itertools import product
from typing import Any

from recorder import check, np, ops, save, scenario, tf

rng = np.random.default_rng(2)


def numbers(dtype: Any, *shape: int) -> Any:
    return (rng.uniform(-3, 3, shape) * (1 + 1j if dtype == np.complex64 else 1)).astype(dtype)


for op in ["Cumsum", "Cumprod", "CumulativeLogsumexp"]:
    for axis, exclusive, reverse in product([1, -1], [False, True], [False, True]):
        check(op, x=numbers(np.float32, 2, 3, 4), axis=axis, exclusive=exclusive, reverse=reverse)
    check(op, x=np.zeros((2, 0)), axis=0)
    check(op, fails=True, x=np.zeros(2), axis=1)
check("Cumsum", x=np.array([200, 100, 7], np.uint8), axis=0)
check("CumulativeLogsumexp", x=np.array([-np.inf, -np.inf, 1000, 1000]), axis=0)

IDS = np.array([1, 1, 1, 3, 4, 4])
for kind in ["Sum", "Mean", "Prod", "Max", "Min"]:
    for dtype in [np.float16, np.float32, np.int16, np.float64 if kind in ["Max", "Min"] else np.complex64]:
        check(f"Segment{kind}", data=numbers(dtype, 6, 2), segment_ids=IDS)
        if kind != "Mean":
            ids = np.array([[2, -1], [0, 2]], np.int32)
            check(f"UnsortedSegment{kind}", data=numbers(dtype, 2, 2, 3), segment_ids=ids, num_segments=4)
    if kind != "Mean":
        with scenario(f"Segment{kind}V2") as s:
            # TensorFlow runs these on the CPU only through its compiler.
            call = partial(getattr(ops, f"Segment{kind}V2"), segment_ids=IDS, num_segments=6)
            compiled = tf.function(lambda data, call=call: call(data=data), jit_compile=True, autograph=False)
            s.run(compiled(tf.constant(numbers(np.int32, 6, 2))))
check("SegmentSum", data=np.zeros((0, 2)), segment_ids=IDS[:0])
for bad in [[1, 0], [-1, 0], [0]]:
    check("SegmentSum", fails=True, data=np.zeros(2), segment_ids=np.array(bad))
for bad, count in [([0, 2], 2), ([0], 2), ([0, 0], -1)]:
    check("UnsortedSegmentSum", fails=True, data=np.zeros(2), segment_ids=np.array(bad), num_segments=np.array(count))
with scenario("SegmentSum and UnsortedSegmentSum of enough rows for several threads") as s:
    rows = tf.reshape(tf.range(4000 * 32) % 101, [4000, 32])
    sums = [
        ops.SegmentSum(data=rows, segment_ids=tf.range(4000) // 7 * 2),
        ops.UnsortedSegmentSum(data=rows, segment_ids=tf.range(4000) * 7 % 50, num_segments=50),
    ]
    s.run([tf.reduce_sum(total, axis=1) for total in sums])

PICKS = np.array([2, 0, 2, 3, 0, 3], np.int32)
for kind in ["Sum", "Mean", "SqrtN"]:
    op = f"SparseSegment{kind}"
    for dtype in [np.float16, np.float32]:
        data = numbers(dtype, 5, 3)
        check(op, data=data, indices=PICKS, segment_ids=IDS)
        check(f"{op}WithNumSegments", data=data, indices=PICKS, segment_ids=IDS, num_segments=7)
        check(f"{op}Grad", grad=data, indices=PICKS, segment_ids=IDS, output_dim0=6)
        check(f"{op}GradV2", grad=data, indices=PICKS, segment_ids=IDS, dense_output_dim0=6)
    check(op, fails=True, data=np.zeros(3), indices=PICKS, segment_ids=IDS)
    check(f"{op}WithNumSegments", fails=True, data=np.zeros(5), indices=PICKS, segment_ids=IDS, num_segments=4)
    check(f"{op}Grad", fails=True, grad=np.zeros(4), indices=PICKS, segment_ids=IDS, output_dim0=6)
    check(f"{op}Grad", fails=True, grad=np.zeros(5), indices=PICKS, segment_ids=IDS, output_dim0=3)

VALUES = np.array([1, 4, 1, 0, 9, 4], np.int32)
SPLITS = np.array([0, 3, 3, 6])
SPARSE = {"indices": np.array([[0, 0], [0, 1], [0, 3], [2, 0], [2, 1], [2, 2]]), "dense_shape": np.array([4, 4])}
LINE = {"indices": np.arange(6)[:, None], "dense_shape": np.array([8])}
for weights, binary in [(numbers(np.float32, 6), False), (np.zeros(0, np.int64), False), (np.zeros(0), True)]:
    matrix = weights.reshape(2, 3) if weights.size else weights
    check("Bincount", arr=VALUES, size=5, weights=weights)
    check("DenseBincount", input=VALUES.reshape(2, 3), size=5, weights=matrix, binary_output=binary)
    check("RaggedBincount", splits=SPLITS, values=VALUES, size=5, weights=weights, binary_output=binary)
    for sparse in [SPARSE, LINE]:
        check("SparseBincount", **sparse, values=VALUES, size=5, weights=weights, binary_output=binary)
    for lengths in [{}, {"minlength": 12}, {"maxlength": 5}]:
        options: dict[str, Any] = {"binary_output": binary, **lengths}
        check("DenseCountSparseOutput", values=VALUES, weights=weights, **options)
        check("DenseCountSparseOutput", values=VALUES.reshape(2, 3), weights=matrix, **options)
        check("RaggedCountSparseOutput", splits=SPLITS, values=VALUES, weights=weights, **options)
        for sparse in [SPARSE, LINE]:
            check("SparseCountSparseOutput", **sparse, values=VALUES, weights=weights, **options)
NONE = np.zeros(0, np.float32)
check("Bincount", fails=True, arr=-VALUES, size=5, weights=NONE)
check("Bincount", fails=True, arr=VALUES, size=np.array(-1, np.int32), weights=NONE)
check("DenseBincount", fails=True, input=VALUES, size=5, weights=np.zeros(2))
check("RaggedBincount", fails=True, splits=SPLITS[:2], values=VALUES, size=5, weights=NONE)
check("SparseBincount", fails=True, **{**SPARSE, "dense_shape": np.array([2, 4])}, values=VALUES, size=5, weights=NONE)
check("DenseCountSparseOutput", fails=True, values=-VALUES, weights=NONE, binary_output=False)

for dtype in [np.float32, np.float64, np.int32, np.int64]:
    values = np.array([-5, 0, 0.1, 1, 2.5, 4, 9]).astype(dtype)
    check("Bucketize", input=values, boundaries=[0, 0.1, 1, 1, 4])
    check("HistogramFixedWidth", values=values, value_range=np.array([0, 5], dtype), nbins=5)
check("Bucketize", input=np.array([np.nan]), boundaries=[0, 1])
check("Bucketize", fails=True, input=np.zeros(1), boundaries=[1, 0])
for values, limits, bins in [([np.nan], [0.0, 1], 2), ([0.0], [1.0, 1], 2), ([0.0], [0.0, 1], 0)]:
    arguments = {"values": np.array(values), "value_range": np.array(limits), "nbins": np.array(bins, np.int32)}
    check("HistogramFixedWidth", fails=True, **arguments)
for count in [0, 1, 2, 7]:
    check("LinSpace", fails=count == 0, start=0.3, stop=-2.0, num=np.array(count))
for dtype in [np.float32, np.int8]:
    check("Cross", a=numbers(dtype, 2, 3), b=numbers(dtype, 2, 3))
check("Cross", fails=True, a=np.zeros(2), b=np.zeros(2))

save()
