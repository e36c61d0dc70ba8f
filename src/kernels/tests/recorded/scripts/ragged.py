"""Ragged tensors."""

from typing import Any

from recorder import check, np, ops, save, scenario, tf

OUTER, INNER = np.int64([0, 2, 2, 3]), np.int64([0, 1, 4, 5])
PAIRS = np.arange(10, dtype=np.float32).reshape(5, 2)
WORDS = np.array(b"a bb c dd e".split(), object)


def encoded(splits: list[Any], values: Any, batched: bool) -> Any:
    return ops.RaggedTensorToVariant(rt_nested_splits=splits, rt_dense_values=values, batched_input=batched)


def decoded(variants: Any, inner: int, outer: int, dtype: Any = tf.float32) -> Any:
    return ops.RaggedTensorFromVariant(
        encoded_ragged=variants, input_ragged_rank=inner, output_ragged_rank=outer, Tvalues=dtype
    )


for values, default in ((PAIRS, np.float32([-1, -2])), (WORDS, b"")):
    source = {"params_nested_splits": [OUTER, INNER], "params_dense_values": values}
    check("RaggedGather", indices=np.int32([2, 0, 1, 0]), OUTPUT_RAGGED_RANK=2, **source)
    check("RaggedGather", indices=[[0], [2]], OUTPUT_RAGGED_RANK=3, **source)
    check("RaggedGather", fails=True, indices=np.int32([3]), OUTPUT_RAGGED_RANK=2, **source)
    check("RaggedTensorToSparse", rt_nested_splits=[OUTER, INNER], rt_dense_values=values)
    for shape in (np.int64(-1), np.int64([4, -1, 2, *values.shape[1:]])):
        for partitions, types in (
            ([OUTER, INNER], ["ROW_SPLITS"] * 2),
            ([np.array(3), np.int64([0, 0, 2]), np.int64([0, 1, 1, 1, 2])], ["FIRST_DIM_SIZE"] + ["VALUE_ROWIDS"] * 2),
        ):
            check(
                "RaggedTensorToTensor",
                shape=shape,
                values=values,
                default_value=default,
                row_partition_tensors=partitions,
                row_partition_types=types,
            )
    with scenario("ragged tensors come back from variants") as s:
        dtype = tf.as_dtype(values.dtype)
        whole, rows = (encoded([OUTER, INNER], values, batched) for batched in (False, True))
        s.run(decoded(whole, 2, 2, dtype))
        s.run(decoded(rows, 1, 2, dtype))
        s.run(decoded(rows[0], -1, 1, dtype))
        s.run(decoded(tf.stack([whole, whole]), 2, 3, dtype))
        s.run(decoded(tf.gather(rows, [[2, 0], [1, 0]]), 1, 3, dtype))
        s.run(decoded(encoded([INNER], values, True), 0, 1, dtype))
        s.run(decoded(rows, 1, 2, tf.int32), fails=True)
        s.run(decoded(rows, 2, 3, dtype), fails=True)

with scenario("dense rows in variants") as s:
    s.run(decoded(encoded([], PAIRS, False), 0, 0))
    s.run(decoded(encoded([INNER], PAIRS, True)[:0], 0, 1))

with scenario("RaggedTensorToVariantGradient") as s:
    for splits, batched in ((INNER, True), (np.int64([0, 5]), False)):
        s.run(
            ops.RaggedTensorToVariantGradient(
                encoded_ragged_grad=encoded([INNER], PAIRS, batched),
                row_splits=splits,
                dense_values_shape=[5, 2],
                Tvalues=tf.float32,
            )
        )

with scenario("ragged variants have zeros and sums") as s:
    whole = encoded([INNER], PAIRS, False)
    s.run(decoded(ops.ZerosLike(x=whole), 1, 1))
    s.run(decoded(ops.AddN(inputs=[whole, encoded([INNER], PAIRS + 1, False)]), 1, 1))
    s.run(decoded(ops.AddN(inputs=[whole, encoded([np.int64([0, 2, 5])], PAIRS, False)]), 1, 1), fails=True)

with scenario("the gradient of a map over ragged rows") as s:
    flat = tf.constant(PAIRS[:, 1])
    mapped = tf.map_fn(lambda row: row * row + row, tf.RaggedTensor.from_row_splits(flat, INNER, validate=False))
    s.run([mapped.flat_values, tf.gradients(mapped.flat_values, flat)])

check("RaggedTensorToSparse", fails=True, rt_nested_splits=[np.int64([0, 3, 2, 5])], rt_dense_values=WORDS)
check("RaggedRange", starts=np.int32([2, 5, 8]), limits=np.int32([5, 5, 1]), deltas=np.int32([2, 1, -3]))
check("RaggedRange", starts=0.5, limits=np.float32([2, 0]), deltas=0.3, Tsplits=tf.int32)
check("RaggedRange", fails=True, starts=np.int32([0]), limits=3, deltas=0)
check("RaggedFillEmptyRows", value_rowids=np.int64([0, 0, 2, 2, 4]), values=WORDS, nrows=6, default_value=b"-")
check(
    "RaggedFillEmptyRows", fails=True, value_rowids=np.int64([0, 0, 2, 2, 4]), values=WORDS, nrows=4, default_value=b""
)
check("RaggedFillEmptyRowsGrad", reverse_index_map=np.int64([0, 3]), grad_values=PAIRS[:, 1])

save()
