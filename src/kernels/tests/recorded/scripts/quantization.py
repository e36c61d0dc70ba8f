"""Quantisation, real and imitated."""

from itertools import product
from typing import Any

from recorder import check, np, ops, save, scenario, tf

rng = np.random.default_rng(3)


def floats(*shape: int) -> Any:
    return rng.uniform(-4, 4, shape).astype(np.float32)


def levels(dtype: tf.DType, *shape: int) -> Any:
    plain = f"{'u' if 'uint' in dtype.name else 'i'}{dtype.size}"
    limits = np.iinfo(plain)
    return rng.integers(limits.min, limits.max, shape).astype(plain).view(dtype.as_numpy_dtype)


X, DY = floats(2, 3, 3), floats(2, 3, 3)
LOWS, HIGHS = np.array([-3, 0.5, -1.2], np.float32), np.array([2.1, 3, -0.1], np.float32)

for options in [{}, {"num_bits": 3, "narrow_range": True}]:
    for kind, ends in [
        ("Args", (-1.1, 3.0)),
        ("Vars", (0.4, 2.0)),
        ("Vars", (0.0, 0.0)),
        ("VarsPerChannel", (LOWS, HIGHS)),
    ]:
        arguments: dict[str, Any] = {"inputs": X, "min": ends[0], "max": ends[1], **options}
        check(f"FakeQuantWithMinMax{kind}", **arguments)
        check(f"FakeQuantWithMinMax{kind}Gradient", gradients=DY, **arguments)
check("FakeQuantWithMinMaxArgs", fails=True, inputs=X, num_bits=17)
check("FakeQuantWithMinMaxArgs", fails=True, inputs=X, min=1, max=1)
check("FakeQuantWithMinMaxVarsPerChannel", fails=True, inputs=X, min=LOWS[:2], max=HIGHS[:2])

WHOLE: dict[str, Any] = {"input_min": -3.0, "input_max": 2.0}
SLICES: dict[str, Any] = {"input_min": LOWS, "input_max": HIGHS, "axis": 1}
for ranges in [WHOLE, SLICES]:
    for signed, given in product([False, True], repeat=2):
        arguments = {"input": X, "signed_input": signed, "range_given": given, "num_bits": 4, **ranges}
        refused = given and ranges is SLICES
        check("QuantizeAndDequantizeV2", fails=refused, round_mode="HALF_UP", **arguments)
        check("QuantizeAndDequantizeV3", narrow_range=True, **arguments)
        check("QuantizeAndDequantizeV4", fails=refused, **arguments)
    check("QuantizeAndDequantizeV4Grad", gradients=DY, input=X, **ranges)
for mode in ["HALF_UP", "HALF_TO_EVEN"]:
    halves = np.array([-1.5, -0.5, 0.5, 1.5, 2.5])
    check("QuantizeAndDequantizeV2", input=halves, input_min=-128, input_max=127, range_given=True, round_mode=mode)
check("QuantizeAndDequantizeV2", fails=True, input=X, input_min=1.0, input_max=0.0, range_given=True)
check("QuantizeAndDequantizeV3", fails=True, input=X, num_bits=62, **WHOLE)

for dtype, mode in product([tf.qint8, tf.quint8, tf.qint16, tf.quint16], ["MIN_COMBINED", "MIN_FIRST", "SCALED"]):
    check("QuantizeV2", input=X, min_range=-3.1, max_range=2.0, T=dtype, mode=mode)
    check("Dequantize", input=levels(dtype, 8), min_range=-3.1, max_range=2.0, mode=mode)
for mode in ["MIN_COMBINED", "SCALED"]:
    arguments = {"min_range": LOWS, "max_range": HIGHS, "mode": mode, "axis": 2, "narrow_range": True}
    check("QuantizeV2", input=X, T=tf.qint8, **arguments)
    with scenario("Dequantize along an axis") as s:
        # TensorFlow's shape rule needs the rank.
        s.run(ops.Dequantize(input=tf.constant(levels(tf.qint8, 2, 2, 3), tf.qint8), **arguments))
check("QuantizeV2", input=X, min_range=0.0, max_range=0.0, T=tf.quint8)
check("QuantizeV2", fails=True, input=X, min_range=1.0, max_range=0.0, T=tf.quint8)
check("QuantizeV2", fails=True, input=X, min_range=0.0, max_range=1.0, T=tf.quint8, round_mode="HALF_TO_EVEN")
check("Dequantize", input=levels(tf.qint32, 8), min_range=-3.1, max_range=2.0, dtype=tf.bfloat16)

WIDE = levels(tf.qint32, 40)
check("RequantizationRange", input=WIDE, input_min=-9.0, input_max=7.0)
for low, high in [(-5.0, 4.0), (0.0, 0.0), (1.0, 2.0)]:
    arguments = {"requested_output_min": low, "requested_output_max": high, "out_type": tf.quint8}
    check("Requantize", fails=low > 0, input=WIDE, input_min=-9.0, input_max=7.0, **arguments)
    arguments["out_type"] = tf.qint8
    check("Requantize", fails=low > 0, input=WIDE, input_min=-9.0, input_max=7.0, **arguments)

for dtype in [tf.qint8, tf.qint32]:
    for scales, zeros, axis in [(0.03, 5, -1), ([0.02, 0.5, 1], [0, -3, 9], 1)]:
        arguments = {"scales": scales, "zero_points": zeros, "quantization_axis": axis}
        arguments |= {"quantization_min_val": -127, "quantization_max_val": 127}
        check("UniformQuantize", input=X, Tout=dtype, **arguments)
        check("UniformDequantize", input=levels(dtype, 2, 3), Tout=tf.float32, **arguments)

A, B = levels(tf.quint8, 3, 3), levels(tf.quint8, 3, 3)
check("QuantizedMul", x=A, y=B[0], min_x=-1.0, max_x=2.0, min_y=0.5, max_y=3.0)
check("QuantizedMul", fails=True, x=A, y=B, min_x=1.0, max_x=1.0, min_y=0.5, max_y=3.0)
for turn_a, turn_b in product([False, True], repeat=2):
    arguments = {"a": levels(tf.quint8, *((4, 2) if turn_a else (2, 4))), "transpose_a": turn_a}
    arguments |= {"b": levels(tf.quint8, *((3, 4) if turn_b else (4, 3))), "transpose_b": turn_b}
    check("QuantizedMatMul", min_a=-1.0, max_a=2.0, min_b=-4.0, max_b=3.0, **arguments)
IMAGES = levels(tf.quint8, 2, 5, 4, 2)
for padding, stride in product(["SAME", "VALID"], [1, 2]):
    arguments = {"min_input": -1.0, "max_input": 2.0, "strides": [1, stride, stride, 1], "padding": padding}
    weights = levels(tf.quint8, 3, 2, 2, 3)
    check("QuantizedConv2D", input=IMAGES, filter=weights, min_filter=-2.0, max_filter=1.0, **arguments)
    check("QuantizedMaxPool", input=IMAGES, ksize=[1, 3, 2, 1], **arguments)
for op, dtype in product(["QuantizedRelu", "QuantizedRelu6"], [tf.quint8, tf.qint32]):
    check(op, features=levels(dtype, 12), min_features=-5.0, max_features=9.0, out_type=dtype)
check("QuantizedReshape", tensor=A, shape=[-1, 1], input_min=-1.0, input_max=2.0)
check("QuantizedReshape", fails=True, tensor=A, shape=[2], input_min=-1.0, input_max=2.0)

save()
