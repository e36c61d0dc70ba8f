"""Sparse tensors and sets."""

from typing import Any

from recorder import check, np, ops, save, scenario, tf

Parts = tuple[Any, Any, Any]

A = (np.int64([[0, 1], [0, 3], [2, 0], [2, 1]]), np.float32([1, -2, 3, 4]), np.int64([4, 4]))
B = (np.int64([[0, 3], [1, 1], [2, 1]]), np.float32([2, -5, 1]), np.int64([4, 4]))
UNORDERED = (A[0][::-1], A[1], A[2])
OUTSIDE = (A[0], A[1], np.int64([2, 4]))
WORDS = (A[0], np.array([b"b", b"", b"a" * 40, b"b"], object), A[2])
DENSE = np.arange(1, 17, dtype=np.float32).reshape(4, 4)


def named(prefix: str, parts: Parts, shape: str | None = None) -> dict[str, Any]:
    names = (f"{prefix}indices", f"{prefix}values", shape or f"{prefix}shape")
    return dict(zip(names, parts, strict=True))


for threshold in (0.0, 0.5):
    check("SparseAdd", thresh=threshold, **named("a_", A), **named("b_", B))
check("SparseAdd", fails=True, thresh=0.0, **named("a_", OUTSIDE), **named("b_", B))
check("SparseAddGrad", backprop_val_grad=A[1][:3], a_indices=A[0], b_indices=B[0], sum_indices=A[0][[0, 2, 3]])
for op in ("SparseSparseMaximum", "SparseSparseMinimum"):
    check(op, **named("a_", A), **named("b_", B))
    check(op, fails=True, **named("a_", OUTSIDE), **named("b_", OUTSIDE))
for how in ("Add", "Mul", "Div"):
    check(f"SparseDenseCwise{how}", dense=DENSE[1], **named("sp_", A))
check("SparseDenseCwiseMul", fails=True, dense=DENSE[:3], **named("sp_", A))
check("SparseTensorDenseAdd", b=DENSE, **named("a_", A))
check("SparseSoftmax", **named("sp_", A))
for op in ("SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse"):
    check(op, reduction_axes=[0], **named("input_", UNORDERED))
    check(op, reduction_axes=[-1], keep_dims=True, **named("input_", A))
    check(op, fails=True, reduction_axes=np.int32([2]), **named("input_", A))

for adjoint_a in (False, True):
    for adjoint_b in (False, True):
        factor = (A[0], (A[1] * (1 + 2j)).astype(np.complex64), A[2])
        dense = (DENSE * (2 - 1j)).astype(np.complex64)
        check("SparseTensorDenseMatMul", b=dense, adjoint_a=adjoint_a, adjoint_b=adjoint_b, **named("a_", factor))
check("SparseTensorDenseMatMul", b=np.tile(DENSE, 10), **named("a_", UNORDERED))
check("SparseTensorDenseMatMul", fails=True, b=DENSE, **named("a_", OUTSIDE))

for parts, default in ((A, 9.0), (WORDS, b"none")):
    check("SparseToDense", default_value=default, **named("sparse_", parts, "output_shape"))
    check("SparseFillEmptyRows", default_value=default, **named("", parts, "dense_shape"))
    check("SparseSlice", start=[0, 1], size=[3, 9], **named("", parts))
    check("SparseSplit", split_dim=1, num_split=3, **named("", parts))
    check("SparseConcat", indices=[parts[0]] * 2, values=[parts[1]] * 2, shapes=[parts[2]] * 2, concat_dim=1)
    check("SerializeSparse", **named("sparse_", parts))
    check("SerializeManySparse", **named("sparse_", parts))
    for out_type in (tf.string, tf.variant):
        with scenario("serialized sparse tensors come back") as s:
            dtype = tf.as_dtype(parts[1].dtype)
            whole = ops.SerializeSparse(out_type=out_type, **named("sparse_", parts))
            rows = ops.SerializeManySparse(out_type=out_type, **named("sparse_", parts))
            for serialized in (whole, rows, tf.reshape(rows, [2, 2, 3])):
                s.run(ops.DeserializeSparse(serialized_sparse=serialized, dtype=dtype))
            s.run(ops.DeserializeSparse(serialized_sparse=whole, dtype=tf.int32), fails=True)
            if out_type == tf.string:
                s.run(ops.DeserializeManySparse(serialized_sparse=rows, dtype=dtype))
check("DeserializeSparse", fails=True, serialized_sparse=np.array([b"\xff"] * 3, object), dtype=tf.float32)
check(
    "SparseToDense",
    sparse_indices=np.int32([3, 1]),
    output_shape=[4],
    sparse_values=1,
    default_value=0,
    validate_indices=False,
)
for parts in (UNORDERED, OUTSIDE):
    check("SparseToDense", fails=True, default_value=0.0, **named("sparse_", parts, "output_shape"))
check("SparseFillEmptyRows", default_value=0.0, **named("", UNORDERED, "dense_shape"))
check("SparseFillEmptyRows", fails=True, default_value=0.0, **named("", OUTSIDE, "dense_shape"))
check("SparseFillEmptyRowsGrad", reverse_index_map=np.int64([0, 3]), grad_values=A[1])
check("SparseSplit", fails=True, split_dim=1, num_split=2, **named("", OUTSIDE))
check(
    "SparseSliceGrad",
    backprop_val_grad=A[1][:2],
    input_indices=A[0],
    input_start=[2, 0],
    output_indices=A[0][2:] - [2, 0],
)
check("SparseReorder", **named("input_", UNORDERED))
check("SparseReshape", input_indices=A[0], input_shape=A[2], new_shape=np.int64([2, -1, 2]))
check("SparseReshape", fails=True, input_indices=A[0], input_shape=A[2], new_shape=np.int64([3, -1]))

with scenario("sparse tensors are kept under handles until taken") as s:
    rows = ops.AddManySparseToTensorsMap(shared_name="kept", **named("sparse_", A))
    single = ops.AddSparseToTensorsMap(shared_name="kept", **named("sparse_", (B[0][:1, 1:], B[1][:1], [7])))
    for handles, fails in (([rows[2], single, rows[1]], False), ([rows[0], rows[0]], True)):
        s.run(
            ops.TakeManySparseFromTensorsMap(sparse_handles=handles, dtype=tf.float32, shared_name="kept"), fails=fails
        )

SETS = (A[0], np.int32([5, 1, 2, 2]), A[2])
OTHERS = (B[0], np.int32([1, 8, 3]), B[2])
members = np.int32([[1, 1, 7], [8, 0, 9], [3, 2, 4], [0, 0, 0]])
for operation in ("a-b", "b-a", "intersection", "union"):
    check("DenseToDenseSetOperation", set1=members, set2=members[::-1, :2], set_operation=operation)
    check("DenseToSparseSetOperation", set1=members, set_operation=operation, **named("set2_", SETS))
    check("SparseToSparseSetOperation", set_operation=operation, **named("set1_", SETS), **named("set2_", OTHERS))
check("DenseToSparseSetOperation", set1=WORDS[1].reshape(4, 1), set_operation="union", **named("set2_", WORDS))
check("DenseToDenseSetOperation", fails=True, set1=members, set2=members[:2], set_operation="union")
check("SetSize", **named("set_", SETS))
check("SetSize", fails=True, **named("set_", (UNORDERED[0], SETS[1], SETS[2])))
for normalize in (False, True):
    check("EditDistance", normalize=normalize, **named("hypothesis_", SETS), **named("truth_", OTHERS))
    check("EditDistance", normalize=normalize, **named("hypothesis_", OTHERS), **named("truth_", SETS))

save()
