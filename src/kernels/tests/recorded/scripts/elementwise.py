"""Element-wise ops, reductions and softmax."""

from typing import Any

from recorder import check, np, ops, save, scenario, tf

bfloat16 = tf.bfloat16.as_numpy_dtype
FLOATS = [np.float16, np.float32, np.float64]
COMPLEX = [np.complex64, np.complex128]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
EDGES = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]
rng = np.random.default_rng(1)


def numbers(dtype: Any, *shape: int) -> Any:
    values = rng.uniform(-3, 3, shape)
    if dtype in COMPLEX:
        return (values + 1j * rng.uniform(-3, 3, shape)).astype(dtype)
    return rng.integers(-100, 100, shape).astype(dtype) if dtype in INTEGERS else np.asarray(values, dtype)


for op in ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Expm1", "Log1p"]:
    for dtype in FLOATS + COMPLEX:
        check(op, x=numbers(dtype, 7))
    check(op, x=np.array(EDGES, np.float32))
    check(op, x=np.array([1e-6, -3e-7, 1e-20], np.float32))
for op in ["Sin", "Cos"]:
    check(op, tolerance=2e-7, x=np.linspace(-40, 40, 101, dtype=np.float32))
    check(op, tolerance=1e-6, x=np.array([1e4, -999_999, 1.5e6, 1e12, -3e38], np.float32))
for op in ["Expm1", "Log1p"]:
    check(op, tolerance=3e-7, x=np.linspace(-0.7, 0.7, 41, dtype=np.float32))
for op in ["Asin", "Acos", "Acosh", "Atanh"]:
    check(op, x=np.array([complex(re, im) for re in (2, -2) for im in (0.0, -0.0)]))
for op in ["Floor", "Ceil", "Round", "Rint", "Sign", "IsNan", "IsInf", "IsFinite", "Inv"]:
    for dtype in [np.float32, np.float64]:
        check(op, x=np.array([0.5, 1.5, -2.5, 2.7, -0.2, *EDGES], dtype))
for op in ["Sign", "Inv", "Rsqrt", "Sigmoid", "ComplexAbs"]:
    check(op, x=numbers(np.complex64, 5))
check("Sign", x=np.array([-128, 0, 5], np.int8))
check("Softsign", features=numbers(bfloat16, 5))
for op in ["Real", "Imag", "Angle"]:
    check(op, input=numbers(np.complex64, 4))
    check(op, input=numbers(np.complex128, 4), Tout=tf.float64)
check("Conj", input=numbers(np.complex64, 4))
check("Complex", real=numbers(np.float32, 2, 1), imag=numbers(np.float32, 3))

for dtype in INTEGERS:
    for op in ["Invert", "PopulationCount"]:
        check(op, x=numbers(dtype, 5))
    for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift", "TruncateDiv"]:
        check(op, x=numbers(dtype, 2, 1), y=np.array([-1, 1, 7, 8, 33, 100]).astype(dtype))
for op in ["Mod", "TruncateMod", "TruncateDiv"]:
    for dtype in [np.int32, np.float32]:
        check(op, x=np.array([7, -7, 7, -7], dtype), y=np.array([2, 2, -2, -2], dtype))
check("Mod", fails=True, x=np.array([1]), y=np.array([0]))
for op in ["DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py"]:
    check(op, x=np.array([[0], [2], [np.inf], [np.nan]], np.float32), y=np.array([0, 3, -1], np.float32))
    check(op, x=np.array([[0], [2 - 1j]]), y=numbers(np.complex128, 3))
check("Atan2", y=np.array(EDGES, np.float32)[:, None], x=np.array(EDGES, np.float32))
check("NextAfter", tolerance=0, x1=np.array([1, 1, 1], np.float32), x2=np.array([2, 0, 1], np.float32))
check("RealDiv", x=np.array([3 + 1j]), y=np.array([1e200 + 2e200j]))
for op in ["Equal", "NotEqual"]:
    check(op, x=np.array([(1,), (-2,)], tf.qint8.as_numpy_dtype), y=np.array([(1,)], tf.qint8.as_numpy_dtype))
check("ApproximateEqual", x=np.array([1, 1, np.nan]), y=np.array([1 + 1e-6, 1.1, np.nan]))
check("ApproximateEqual", fails=True, x=np.zeros(2), y=np.zeros(1))

for op in ["TanhGrad", "SigmoidGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad"]:
    for dtype in [np.float32, np.complex128]:
        check(op, y=numbers(dtype, 2, 2), dy=numbers(dtype, 4))
    check(op, fails=True, y=np.zeros(2), dy=np.zeros(1))
for op in ["EluGrad", "SeluGrad", "SoftplusGrad", "SoftsignGrad", "LeakyReluGrad"]:
    name = "outputs" if op in ["EluGrad", "SeluGrad"] else "features"
    for dtype in FLOATS:
        check(op, **{"gradients": numbers(dtype, 6), name: numbers(dtype, 6)})
    check(op, fails=True, **{"gradients": np.zeros(2), name: np.zeros(1)})

for dtype in [np.float32, np.int8, np.complex64]:
    check("ClipByValue", t=numbers(dtype, 6), clip_value_min=np.array(-1, dtype), clip_value_max=numbers(dtype, 6))
check("ClipByValue", fails=True, t=np.zeros((2, 2)), clip_value_min=np.zeros(2), clip_value_max=np.zeros(()))
check("BiasAddV1", value=numbers(np.float32, 2, 3), bias=numbers(np.float32, 3))
for value in [np.array(0.0), np.array(2), np.array(b"", object), np.array(b"0", object), np.zeros(1), np.zeros(0)]:
    check("ToBool", input=value)
check("ToBool", fails=True, input=np.array(2j))

for dtype in [np.float16, np.float32, np.int32, np.complex64]:
    for axes in [[], [0], [0, -1]]:
        check("EuclideanNorm", input=numbers(dtype, 2, 3, 4), axis=axes, keep_dims=len(axes) == 1)
for dtype in FLOATS:
    check("L2Loss", t=numbers(dtype, 3, 5))
check("L2Loss", t=np.zeros((0, 2), np.float32))
with scenario("ArgMax and ArgMin of long lines with ties") as s:
    source = tf.compat.v1.placeholder(tf.int8)
    found = [op(input=source, dimension=axis) for op in [ops.ArgMax, ops.ArgMin] for axis in range(3)]
    s.run(found, {source: numbers(np.int8, 2, 3, 150)})
check("ArgMax", input=np.array([[np.nan, 1, 2, np.nan], [np.nan] * 4], np.float32), dimension=1)

for dtype in FLOATS:
    check("SparseSoftmaxCrossEntropyWithLogits", features=numbers(dtype, 3, 4), labels=np.array([3, 0, 1]))
for labels in [[0, 2], [-1, 0], [0]]:
    check("SparseSoftmaxCrossEntropyWithLogits", fails=True, features=np.zeros((2, 2)), labels=np.array(labels))

save()
