"""Scattering, diagonals, searching and selecting."""

from typing import Any

from recorder import check, np, ops, save, scenario, tf


def counting(*shape: int) -> Any:
    return np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)


def strings(text: str) -> Any:
    return np.array(text.encode().split(), object)


matrix = counting(3, 4)
rows, updates = np.int32([[2], [0], [2]]), 9 - counting(3, 4)
for kind in (np.float16, np.float32, np.int8, np.uint64, np.complex64):
    check("ScatterNd", indices=rows, updates=matrix.astype(kind), shape=[4, 4])
check("ScatterNd", indices=np.int64([[1], [1]]), updates=np.array([True, False]), shape=np.int64([2]))
check("ScatterNd", indices=rows, updates=updates, shape=[2, 4], bad_indices_policy="IGNORE")
check("ScatterNd", fails=True, indices=rows, updates=updates, shape=[2, 4])
check("ScatterNd", fails=True, indices=rows, updates=updates, shape=[3, 5])
check("ScatterNdNonAliasingAdd", input=matrix, indices=rows, updates=updates)
check("TensorScatterUpdate", tensor=strings("a b c"), indices=[[1]], updates=strings("long" * 9))

for how in ("Update", "Add", "Sub", "Min", "Max"):
    check(f"TensorScatter{how}", tensor=matrix, indices=rows, updates=updates)
    check(f"TensorScatter{how}", fails=True, tensor=matrix, indices=np.int32([[0, 4]]), updates=np.float32([1]))
    with scenario(f"ScatterNd{how}") as s:
        ref = ops.VariableV2(shape=matrix.shape, dtype=tf.float32)
        scattered = getattr(ops, f"ScatterNd{how}")(ref=ref, indices=rows, updates=updates)
        s.run(scattered, fails=True)
        s.run(ops.Assign(ref=ref, value=matrix))
        s.run(scattered)
        s.run(scattered)
    with scenario(f"ResourceScatterNd{how}") as s:
        handle = ops.VarHandleOp(dtype=tf.float32, shape=matrix.shape, shared_name="v")
        before = ops.ReadVariableOp(resource=handle, dtype=tf.float32)
        scatter = getattr(ops, f"ResourceScatterNd{how}")
        s.run(ops.AssignVariableOp(resource=handle, value=matrix))
        s.run(scatter(ref=handle, indices=rows, updates=updates))
        s.run(before)
        s.run(scatter(ref=handle, indices=[[3, 0]], updates=[1.0]), fails=True)

for op in ("InplaceUpdate", "InplaceAdd", "InplaceSub"):
    with scenario(op) as s:
        source = tf.compat.v1.placeholder(tf.float32)
        s.run(getattr(ops, op)(x=ops.DeepCopy(x=source), i=[-1, 0], v=updates[:2]), {source: matrix})
    check(op, fails=True, x=matrix, i=np.int32([0]), v=updates)
check("Empty", shape=np.int32([2, 3]), dtype=tf.int64, init=True)
check("Empty", fails=True, shape=np.int32([-2]), dtype=tf.int64)
check("ParallelConcat", values=[matrix[:1].tolist(), matrix[2:].tolist()], shape=[2, 4])

check("Diag", diagonal=counting(2, 2))
check("DiagPart", input=counting(2, 3, 2, 3))
check("DiagPart", fails=True, input=matrix)
batch = counting(2, 3, 4)
check("MatrixDiag", diagonal=matrix)
check("MatrixDiagPart", input=batch)
check("MatrixSetDiag", input=batch, diagonal=-counting(2, 3))
VERSIONS: list[tuple[str, dict[str, Any]]] = [("V2", {})]
VERSIONS += [("V3", {"align": align}) for align in ("RIGHT_LEFT", "LEFT_RIGHT", "RIGHT_RIGHT")]
for k, packed in ((1, counting(2, 3)), (-2, counting(2, 1)), ([-1, 2], counting(2, 4, 3))):
    for version, align in VERSIONS:
        check(f"MatrixDiag{version}", diagonal=packed, k=k, num_rows=3, num_cols=4, padding_value=-1.0, **align)
        check(f"MatrixDiagPart{version}", input=batch, k=k, padding_value=-1.0, **align)
        check(f"MatrixSetDiag{version}", input=batch, diagonal=-packed, k=k, **align)
check("MatrixDiagV3", diagonal=matrix, k=np.int32([2]), num_rows=-1, num_cols=-1, padding_value=0.0)
check("MatrixDiagPartV3", fails=True, input=batch, k=np.int32([1, 4]), padding_value=0.0)
check("MatrixSetDiagV3", fails=True, input=batch, diagonal=counting(2, 2), k=0)
for lower, upper in ((0, -1), (-1, 0), (1, 1)):
    check("MatrixBandPart", input=batch, num_lower=lower, num_upper=upper)
check("MatrixBandPart", fails=True, input=batch, num_lower=4, num_upper=0)

check("DynamicPartition", data=batch, partitions=np.int32([[2, 0, 2], [0, 0, 2]]), num_partitions=3)
check("DynamicPartition", data=strings("a b c"), partitions=np.int32([1, 0, 1]), num_partitions=2)
check("DynamicPartition", fails=True, data=matrix, partitions=np.int32([0, 2, 1]), num_partitions=2)
check("DynamicStitch", indices=[np.int32([2, 0, 1]), np.array(0, np.int32)], data=[matrix, updates[0]])
check("ParallelDynamicStitch", indices=[np.int32([2, 0]), np.int32([1])], data=[strings("a b"), strings("c")])
check("DynamicStitch", fails=True, indices=[np.int32([0, -1, 1])], data=[matrix])

# Wide enough that the candidates are pruned several times.
scores = (np.arange(600) * 37 % 101 - 50).reshape(2, 300)
for kind in (np.float16, np.float32, np.int8, np.int64):
    check("TopKV2", input=scores.astype(kind), k=5)
    check("NthElement", input=scores.astype(kind), n=17, reverse=kind is np.int8)
    for op in ("LowerBound", "UpperBound"):
        check(op, sorted_inputs=np.array([[-3, 0, 0, 7]], kind), values=np.array([[0, -4, 7, 3]], kind))
check("TopKV2", input=updates, k=4, index_type=tf.int64)
check("TopKV2", input=updates, k=0)
check("TopKV2", fails=True, input=updates, k=5)
check("NthElement", fails=True, input=updates, n=4)
check("LowerBound", fails=True, sorted_inputs=matrix, values=matrix[:2])
check("ApproxTopK", input=updates.tolist(), k=2)
predictions = np.float32([[1, 3, 3, 0], [4, 3, 2, 1], [0, np.inf, 1, 2], [1, 2, 3, 4]])
check("InTopK", predictions=predictions, targets=np.int32([2, 2, 1, 4]), k=1)
check("InTopKV2", predictions=predictions, targets=np.int64([0, 2, 3, 0]), k=np.int64(3))
check("InTopKV2", fails=True, predictions=predictions, targets=np.int32([0]), k=1)

for values in (np.float32([2, -0.0, 2, 0, 5]), np.int64([7, -7, 7]), strings("b a b ab a")):
    check("Unique", x=values)
    check("UniqueWithCounts", x=values, out_idx=tf.int64)
    check("ListDiff", x=values, y=values[:1])
check("Unique", x=np.float32([np.nan, 1, np.nan]))
check("Unique", fails=True, x=matrix)
for axis in (0, -1):
    for op in ("UniqueV2", "UniqueWithCountsV2"):
        check(op, x=np.int32([[1, 2, 1], [3, 4, 3], [1, 2, 1]]), axis=[axis])

for condition in (batch % 5 == 0, np.float32([0, -0.0, np.nan, 2]), np.complex64([[0, 1j]]), np.zeros((2, 2), bool)):
    check("Where", condition=condition)
check("InvertPermutation", x=np.int32([2, 0, 3, 1]))
check("InvertPermutation", fails=True, x=np.int32([1, 1]))
check("UnravelIndex", indices=np.int32([0, 7, 23]), dims=[2, 3, 4])
check("UnravelIndex", fails=True, indices=np.int32([24]), dims=[2, 3, 4])
check("DataFormatDimMap", x=np.int32([-4, -1, 0, 1, 2, 3]))
check("DataFormatVecPermute", x=np.int32([1, 2, 3, 4, 5]), src_format="NDHWC", dst_format="NCDHW")
check("DataFormatVecPermute", x=np.int64([[1, 2], [3, 4]]), src_format="NHWC", dst_format="NCWH")
check("DataFormatVecPermute", fails=True, x=np.int32([1, 2, 3]))

save()
