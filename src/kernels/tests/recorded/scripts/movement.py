"""Ops that move elements without looking at them."""

from typing import Any

from recorder import check, np, ops, save, scenario, tf


def counting(*shape: int, dtype: Any = np.float32) -> Any:
    values = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
    if dtype is bytes:
        return values.astype(bytes).astype(object)
    return (values * (1 - 2j) if dtype is np.complex64 else values).astype(dtype)


# One type for each way in which elements are stored.
for kind in (np.uint8, np.float16, np.float32, np.complex64, bytes):
    cube = counting(2, 3, 4, dtype=kind)
    check("Reverse", tensor=cube, dims=[True, False, True])
    check("ReverseV2", tensor=cube, axis=[-2])
    check("Roll", input=cube, shift=[1, -5, 2], axis=[0, 2, 2])
    check("ConjugateTranspose", x=cube, perm=[2, 0, 1])
    check("GatherNd", params=cube, indices=np.int32([[[1, 2]], [[0, 0]]]))
    check("ReverseSequence", input=cube, seq_lengths=np.int64([0, 2, 1, 2]), seq_dim=0, batch_dim=2)
    check("SpaceToDepth", input=counting(1, 4, 2, 3, dtype=kind), block_size=2)
    check("DepthToSpace", input=counting(2, 1, 2, 8, dtype=kind), block_size=2)
    for mode in ("REFLECT", "SYMMETRIC"):
        check("MirrorPad", input=cube, paddings=[[1, 0], [2, 1], [0, 3]], mode=mode)

cube = counting(2, 3, 4)
image = counting(1, 4, 4, 2)
for mode in ("REFLECT", "SYMMETRIC"):
    check("MirrorPadGrad", input=counting(5, 7), paddings=[[1, 1], [2, 1]], mode=mode)
check("MirrorPad", fails=True, input=cube, paddings=np.int32([[2, 0], [0, 0], [0, 0]]), mode="REFLECT")
check("Roll", fails=True, input=cube, shift=1, axis=np.array(3, np.int32))
check("ReverseSequence", fails=True, input=cube, seq_lengths=np.int64([1, 4]), seq_dim=1)
check("SpaceToDepth", fails=True, input=image, block_size=3)
check("SpaceToBatch", input=image, paddings=[[1, 1], [0, 2]], block_size=2)
check("BatchToSpace", input=counting(4, 2, 2, 1), crops=[[1, 0], [0, 2]], block_size=2)
check("BatchToSpace", fails=True, input=image, crops=[[0, 0], [0, 0]], block_size=2)

for target in (tf.uint8, tf.int32, tf.float64, tf.complex128):
    check("Bitcast", input=cube[..., : max(target.size // 4, 1)], type=target)
check("Bitcast", fails=True, input=cube, type=tf.float64)

check("GatherNd", params=cube, indices=np.zeros((2, 0), np.int64))
check("GatherNd", params=cube, indices=np.int16([1, 2, 3]))
check("GatherNd", params=cube, indices=np.int32([[1, 3], [1, 1]]), bad_indices_policy="IGNORE")
check("GatherNd", fails=True, params=cube, indices=np.int32([[1, 3]]))
check("Concat", concat_dim=1, values=[cube, cube[:, :1]])
check("ConcatOffset", concat_dim=1, shape=[np.int32([2, 3]), np.int32([2, 5]), np.int32([2, 1])])
check("ConcatOffset", fails=True, concat_dim=1, shape=[np.int32([2, 3]), np.int32([-1, 5])])
check("BroadcastArgs", s0=np.int32([2, 1, 3]), s1=np.int32([4, 1]))
check("BroadcastGradientArgs", s0=np.int32([2, 1, 3]), s1=np.int32([4, 1]))
check("BroadcastArgs", fails=True, s0=np.int32([2]), s1=np.int32([3]))

# [::-1, 1, tf.newaxis, 1::2]
SLICE: dict[str, Any] = {
    "begin": [0, 1, 0, 1],
    "end": [0, 2, 0, 0],
    "strides": [-1, 1, 1, 2],
    "begin_mask": 1,
    "end_mask": 9,
    "shrink_axis_mask": 2,
    "new_axis_mask": 4,
}
check("StridedSliceGrad", shape=[2, 3, 4], dy=counting(2, 1, 2), **SLICE)
check("StridedSliceGrad", fails=True, shape=[2, 3, 4], dy=counting(2, 2), **SLICE)
check("TensorStridedSliceUpdate", input=cube, value=-counting(2, 1, 2), **SLICE)
check("TensorStridedSliceUpdate", input=cube, value=-counting(2), **SLICE)
check("TensorStridedSliceUpdate", fails=True, input=cube, value=counting(3), **SLICE)

with scenario("a slice of a resource variable is assigned") as s:
    handle = ops.VarHandleOp(dtype=tf.float32, shape=cube.shape, shared_name="v")
    s.run(ops.AssignVariableOp(resource=handle, value=cube))
    picked = ops.ResourceGatherNd(resource=handle, indices=[[1, 1], [0, 2]], dtype=tf.float32)
    s.run(picked)
    s.run(ops.ResourceStridedSliceAssign(ref=handle, value=-counting(2, 1, 2), **SLICE))
    s.run([picked, ops.ReadVariableOp(resource=handle, dtype=tf.float32)])
    s.run(ops.ResourceStridedSliceAssign(ref=handle, value=np.int32(1), **SLICE), fails=True)
    s.run(ops.ResourceGatherNd(resource=handle, indices=[[2]], dtype=tf.float32), fails=True)

with scenario("a slice of a reference variable is assigned") as s:
    ref = ops.VariableV2(shape=cube.shape, dtype=tf.float32)
    assigned = ops.StridedSliceAssign(ref=ref, value=-counting(2, 1, 2), **SLICE)
    s.run(assigned, fails=True)
    s.run(ops.Assign(ref=ref, value=cube))
    s.run(assigned)
    s.run(ref)

with scenario("shapes that are partly known") as s:
    size = tf.compat.v1.placeholder(tf.int32, [])
    shaped = [
        ops.Reshape(tensor=cube, shape=[size, 4]),
        ops.Fill(dims=[2, size], value=7),
        ops.BroadcastTo(input=counting(6, 1), shape=[2, size, 2]),
        ops.Tile(input=counting(2, 1), multiples=[2, size]),
        ops.Slice(input=counting(3, 8), begin=[1, 1], size=[2, size]),
    ]
    s.run([shaped, [ops.Shape(input=tensor) for tensor in shaped]], {size: 6})
    s.run(shaped[0], {size: -1})
    s.run(shaped[0], {size: 5}, fails=True)
    s.run(ops.Reshape(tensor=counting(3), shape=[size]), {size: 5}, fails=True)

with scenario("variants move like other elements") as s:
    parts = [
        ops.SerializeSparse(sparse_indices=[[n]], sparse_values=[n], sparse_shape=[4], out_type=tf.variant)
        for n in range(3)
    ]
    rolled = ops.Roll(input=ops.Pack(values=parts), shift=1, axis=0)
    chosen = ops.GatherNd(params=rolled, indices=[[2], [0], [2]])
    s.run(ops.DeserializeSparse(serialized_sparse=chosen, dtype=tf.int32))

quantized = np.array([[(1,), (-2,)], [(3,), (4,)]], tf.qint8.as_numpy_dtype)
check("GatherNd", params=quantized, indices=[[1, 0]])
check("MirrorPad", input=quantized, paddings=[[1, 0], [0, 1]], mode="REFLECT")

save()
