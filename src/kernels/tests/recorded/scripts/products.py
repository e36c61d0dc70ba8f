"""Matrix products and Einsum in each type."""

from typing import Any

from recorder import check, np, save, tf

BFLOAT16 = tf.bfloat16.as_numpy_dtype


def ramp(dtype: Any, *shape: int) -> Any:
    values = np.arange(np.prod(shape)).reshape(shape) % 7 - 3
    return (values + 1j * values[::-1] if np.issubdtype(dtype, np.complexfloating) else values).astype(dtype)


for dtype in (np.float16, BFLOAT16, np.float32, np.float64, np.int32, np.int64, np.complex64, np.complex128):
    check("MatMul", a=ramp(dtype, 3, 2), b=ramp(dtype, 3, 4), transpose_a=True)
    check("BatchMatMul", x=ramp(dtype, 2, 2, 3), y=ramp(dtype, 2, 4, 3), adj_y=True)
    check("BatchMatMulV2", x=ramp(dtype, 2, 1, 3, 2), y=ramp(dtype, 3, 3, 2), adj_x=True)
    check("Einsum", inputs=[ramp(dtype, 2, 3, 3), ramp(dtype, 3, 4)], equation="...ii,ij->j...")
check("BatchMatMulV2", x=100 * ramp(np.int16, 2, 3), y=100 * ramp(np.int16, 3, 2))
check("BatchMatMulV3", x=40 * ramp(np.int8, 2, 2, 3), y=ramp(np.uint8, 3, 2), Tout=tf.int32)
for left, right in ((np.float32, np.float32), (np.float32, BFLOAT16), (BFLOAT16, np.float32), (BFLOAT16, BFLOAT16)):
    check("SparseMatMul", a=ramp(left, 2, 3), b=ramp(right, 4, 3), transpose_b=True, a_is_sparse=True)
check("SparseMatMul", fails=True, a=ramp(np.float32, 2, 3), b=ramp(BFLOAT16, 2, 3))

save()
