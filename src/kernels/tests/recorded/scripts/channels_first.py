"""The layouts and dilations of models made on a GPU, which TensorFlow runs on a CPU only with oneDNN."""

import os
from typing import Any

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

from recorder import np, ops, save, scenario, tf  # noqa: E402

rng = np.random.default_rng(4)


def noise(*shape: int) -> Any:
    return rng.uniform(-1, 1, shape).astype(np.float32)


CONVOLUTIONS = [
    ("Conv2D", "", "NCHW", (2, 3, 6, 7), (3, 2, 3, 4), [1, 1, 2, 1], [1, 1, 1, 1]),
    ("Conv2D", "", "NCHW", (1, 3, 6, 7), (3, 2, 3, 4), [1, 1, 1, 1], [1, 1, 2, 3]),
    ("DepthwiseConv2dNative", "", "NCHW", (2, 3, 6, 7), (3, 2, 3, 2), [1, 1, 2, 2], [1, 1, 1, 1]),
    ("DepthwiseConv2dNative", "", "NHWC", (1, 6, 7, 3), (3, 2, 3, 1), [1, 1, 1, 1], [1, 2, 3, 1]),
    ("Conv3D", "V2", "NCDHW", (2, 2, 4, 5, 3), (3, 2, 2, 2, 3), [1, 1, 2, 1, 2], [1, 1, 1, 1, 1]),
    ("Conv3D", "V2", "NDHWC", (1, 5, 5, 3, 2), (2, 2, 2, 2, 3), [1, 1, 1, 1, 1], [1, 3, 2, 1, 1]),
]
for padding in ("SAME", "VALID"):
    for op, version, layout, sizes, taps, strides, dilations in CONVOLUTIONS:
        with scenario(f"{op} {layout} {padding} {dilations}") as s:
            x, w = noise(*sizes), noise(*taps)
            window = {"data_format": layout, "strides": strides, "dilations": dilations, "padding": padding}
            window["out_backprop"] = noise(*s.run(getattr(ops, op)(input=x, filter=w, **window))[0].shape)
            if op.startswith("Depthwise") and max(dilations) > 1:
                # Not even oneDNN has these gradients.
                continue
            s.run(getattr(ops, f"{op}BackpropInput{version}")(input_sizes=sizes, filter=w, **window))
            s.run(getattr(ops, f"{op}BackpropFilter{version}")(input=x, filter_sizes=taps, **window))
    for layout, sizes in (("NCHW", (2, 3, 6, 7)), ("NCDHW", (2, 2, 4, 5, 3))):
        with scenario(f"pooling {layout} {padding}") as s:
            x, axes = tf.constant(noise(*sizes)), len(sizes) - 2
            for pool in (tf.nn.max_pool, tf.nn.avg_pool):
                y = pool(x, [3, 2, 2][:axes], [2, 1, 2][:axes], padding, layout)
                s.run([y, tf.gradients(y, x, noise(*y.shape))])

for training in (False, True):
    with scenario(f"FusedBatchNormV3 NCHW {training}") as s:
        x, scale, offset = (tf.constant(noise(*sizes)) for sizes in ((2, 3, 4, 5), (3,), (3,)))
        moments = {"mean": noise(3), "variance": noise(3) + 2, "is_training": training}
        y = ops.FusedBatchNormV3(x=x, scale=scale, offset=offset, data_format="NCHW", **moments).y
        s.run([y, tf.gradients(y, [x, scale, offset], noise(*y.shape))], tolerance=1e-4)

with scenario("a residual network in NCHW") as s:
    image = tf.compat.v1.placeholder(tf.float32, [None, 3, 8, 9])
    x = tf.pad(image, [[0, 0], [0, 0], [1, 1], [2, 0]])
    x = tf.nn.bias_add(tf.nn.conv2d(x, noise(3, 3, 3, 4), 1, "VALID", "NCHW"), noise(4), "NCHW")
    x = tf.nn.max_pool(tf.nn.relu(x), 2, 2, "SAME", "NCHW")
    y = tf.nn.conv2d(x, noise(3, 3, 4, 4), 1, [[0, 0], [0, 0], [2, 0], [1, 1]], "NCHW")
    moments = {"mean": noise(4), "variance": noise(4) + 2, "is_training": False}
    y = ops.FusedBatchNormV3(x=y, scale=noise(4), offset=noise(4), data_format="NCHW", **moments).y
    y = tf.concat([tf.nn.relu6(x + y * noise(4, 1, 1)), 0.5 * x], 1)
    y = tf.nn.avg_pool(y, 2, 1, "VALID", "NCHW")
    for batch in (1, 2):
        s.run([x, y, tf.reduce_mean(y, [2, 3])], {image: noise(batch, 3, 8, 9)})
save()
