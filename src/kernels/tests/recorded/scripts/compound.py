"""The ops that TensorFlow's optimiser makes, and that a master sends to its workers."""

import os
from typing import Any

# Several of them have no kernel but oneDNN's.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

from recorder import np, ops, save, scenario, tf
from tensorflow.python.framework import op_def_library, op_def_registry

v1 = tf.compat.v1
rng = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return rng.normal(0, 1, shape).astype(np.float32)


def internal(op: str, **arguments: Any) -> Any:
    defaults = {attr.name: None for attr in op_def_registry.get(op).attr if attr.HasField("default_value")}
    for inferred in ("T", "num_host_args", "num_side_inputs"):
        defaults.pop(inferred, None)
    # TensorFlow allows no node's name to start with an underscore.
    return op_def_library.apply_op(op, name="node", **{**defaults, **arguments})


def check(op: str, fed: str, fails: bool = False, outputs: int = 1, **arguments: Any) -> None:
    """One op with the argument `fed` fed and the others constant: in a flat plan, and in dataflow."""
    label = " ".join([op, *arguments.get("fused_ops", [])])
    with scenario(label) as s:
        value = arguments[fed]
        x = v1.placeholder(tf.as_dtype(value.dtype))
        switched = internal("_SwitchN", data=x, output_index=0, num_outs=1)[0]
        for source in (x, switched):
            results = tf.nest.flatten(internal(op, **{**arguments, fed: source}))
            s.run(results[:outputs], {x: value}, tolerance=1e-4, fails=fails)


def product(fused_ops: list[str], *args: Any, **more: Any) -> None:
    check("_FusedMatMul", "a", a=normal(5, 5), b=normal(5, 5), args=list(args), fused_ops=fused_ops, **more)


def convolution(fused_ops: list[str], *args: Any, **more: Any) -> None:
    settings = {"input": normal(2, 6, 6, 3), "strides": [1, 1, 1, 1], "padding": "SAME", **more}
    operands = {"filter": normal(3, 3, 3, 4), "args": list(args), "host_args": [], "num_args": len(args)}
    check("_FusedConv2D", "input", fused_ops=fused_ops, **operands, **settings)


def statistics(channels: int) -> list[Any]:
    return [normal(channels), normal(channels), normal(channels), np.abs(normal(channels)) + 0.5]


for activation in ["Relu", "Relu6", "Elu", "Tanh", "Sigmoid", "GeluExact", "GeluApproximate"]:
    product(["BiasAdd", activation], normal(5))
product(["BiasAdd", "LeakyRelu"], normal(5), leakyrelu_alpha=0.3)
product(["BiasAdd"], normal(5), transpose_b=True)
product(["BiasAdd", "Add"], normal(5), normal(5, 5))
product(["BiasAdd"], normal(4), fails=True)

for activation in ["Relu", "Relu6", "Elu", "LeakyRelu", "_FusedHardSwish", "_MklSwish"]:
    convolution(["BiasAdd", activation], normal(4))
convolution(["BiasAdd"], normal(4), strides=[1, 2, 2, 1], padding="VALID")
convolution(["BiasAdd"], normal(4), dilations=[1, 2, 2, 1])
convolution(["BiasAdd"], normal(4), padding="EXPLICIT", explicit_paddings=[0, 0, 1, 2, 0, 1, 0, 0])
convolution(["BiasAdd", "Relu"], normal(4), input=normal(2, 3, 6, 6), data_format="NCHW")
convolution(["BiasAdd", "Add", "Relu"], normal(4), normal(2, 6, 6, 4))
convolution(["FusedBatchNorm"], *statistics(4), epsilon=0.01)
convolution(["FusedBatchNorm", "Relu6"], *statistics(4))
convolution(["BiasAdd", "Softmax"], normal(4), fails=True)
convolution(["BiasAdd"], normal(4), normal(4), fails=True)

for tail in [[], ["Relu6"], ["_FusedHardSwish"]]:
    operands = {"input": normal(2, 7, 7, 3), "filter": normal(3, 3, 3, 2), "args": [normal(6)]}
    window: dict[str, Any] = {"strides": [1, 2, 2, 1], "padding": "SAME"}
    check("_FusedDepthwiseConv2dNative", "input", fused_ops=["BiasAdd", *tail], **operands, **window)

for training in (False, True):
    vectors = dict(zip(["scale", "offset", "mean", "variance"], statistics(4), strict=True))
    settings: dict[str, Any] = {"side_input": [], "activation_mode": "Relu", "is_training": training, "epsilon": 0.01}
    check("_FusedBatchNormEx", "x", outputs=3 if training else 1, x=normal(2, 3, 3, 4), **vectors, **settings)

check("_MklSwish", "features", features=normal(3, 4))
check("_MklFusedMish", "features", features=normal(3, 4))
check("_UnaryOpsComposition", "x", x=normal(3, 4), op_names=["Abs", "Sqrt", "Neg", "Exp", "Log1p"])

for shape in [(3, 8), (2, 3, 8)]:
    check("_MklLayerNorm", "x", x=normal(*shape), scale=normal(8), offset=normal(8), epsilon=0.01)

heads = {"x": normal(2, 3, 4, 5), "y": normal(2, 3, 4, 5), "adj_y": True}
check("_MklFusedBatchMatMulV2", "x", fused_ops=["Mul", "Add"], args=[normal(1, 1, 1, 1), normal(2, 1, 4, 4)], **heads)

with scenario("_SwitchN") as s:
    x, index = v1.placeholder(tf.float32, [2]), v1.placeholder(tf.int32)
    branches = internal("_SwitchN", data=x, output_index=index, num_outs=3)
    merged = ops.Merge(inputs=[branch * float(number + 2) for number, branch in enumerate(branches)])
    for chosen in (0, 1, 2, 3, -1):
        s.run(list(merged), {x: normal(2), index: chosen})
    s.run(list(merged), {x: normal(2), index: [0, 1]}, fails=True)

save()
