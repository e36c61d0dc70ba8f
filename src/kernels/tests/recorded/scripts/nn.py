"""Volume convolution and pooling, morphology, patches, normalisation and recurrent cells."""

from typing import Any

from recorder import check, np, ops, save, scenario, tf

rng = np.random.default_rng(3)


def noise(*shape: int, dtype: Any = np.float32) -> Any:
    values = rng.uniform(-1, 1, shape)
    return (abs(values) * 99 if np.issubdtype(dtype, np.integer) else values).astype(dtype)


def use_retired_ops() -> None:
    tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 8}))


for padding, strides, dtype in (("SAME", [1, 2, 1, 2, 1], np.float32), ("VALID", [1, 1, 2, 1, 1], np.float64)):
    with scenario(f"Conv3D {padding}") as s:
        use_retired_ops()
        x, w = noise(2, 4, 5, 3, 2, dtype=dtype), noise(3, 2, 2, 2, 3, dtype=dtype)
        window: dict[str, Any] = {"strides": strides, "padding": padding}
        window["out_backprop"] = noise(*s.run(ops.Conv3D(input=x, filter=w, **window))[0].shape, dtype=dtype)
        s.run(ops.Conv3DBackpropInputV2(input_sizes=x.shape, filter=w, **window))
        s.run(ops.Conv3DBackpropFilterV2(input=x, filter_sizes=w.shape, **window))
        s.run([op(input=x, filter=w, **window) for op in (ops.Conv3DBackpropInput, ops.Conv3DBackpropFilter)])
with scenario("Conv3D in several chunks") as s:
    x, w = tf.tile(noise(1, 7, 2, 2, 4), [1, 1, 128, 128, 1]), noise(3, 1, 1, 4, 1)
    window = {"strides": [1, 1, 85, 85, 1], "padding": "SAME"}
    y = ops.Conv3D(input=x, filter=w, **window)
    dx = ops.Conv3DBackpropInputV2(input_sizes=x.shape, filter=w, out_backprop=y, **window)
    s.run([y, dx[:, :, 85, 170], ops.Conv3DBackpropFilterV2(input=x, filter_sizes=w.shape, out_backprop=y, **window)])
check("Conv3D", fails=True, input=noise(1, 2, 2, 2, 3), filter=noise(1, 1, 1, 2, 1), strides=[1] * 5, padding="SAME")
check("Conv", input=noise(2, 3, 4, 5, 2), filter=noise(2, 3, 2, 3), strides=[1, 2, 1, 1], padding="SAME", batch_dims=2)
x, w = noise(1, 3, 4, 3, 2, dtype=np.int32), noise(2, 2, 2, 2, 2, dtype=np.int32)
check("Conv", input=x, filter=w, strides=[1] * 5, padding="VALID")

for padding in ("SAME", "VALID"):
    with scenario(f"MaxPool3D and AvgPool3D {padding}") as s:
        # Rounding makes ties.
        x = noise(2, 4, 5, 3, 2).round(1)
        window = {"ksize": [1, 3, 2, 2, 1], "strides": [1, 2, 1, 2, 1], "padding": padding}
        y = s.run([ops.MaxPool3D(input=x, **window), ops.AvgPool3D(input=x, **window)])[0]
        s.run(ops.MaxPool3DGrad(orig_input=x, orig_output=y, grad=noise(*y.shape), **window))
        s.run(ops.MaxPool3DGradGrad(orig_input=x, orig_output=y, grad=noise(*x.shape), **window))
        s.run(ops.AvgPool3DGrad(orig_input_shape=x.shape, grad=noise(*y.shape), **window))
    check("MaxPool3DGrad", fails=True, orig_input=x, orig_output=y, grad=x, **window)
    check("ExtractVolumePatches", input=x, ksizes=window["ksize"], strides=window["strides"], padding=padding)

    for dtype in (np.float32, np.float64, np.uint8, np.int64):
        x = noise(2, 5, 4, 2, dtype=dtype)
        with scenario(f"MaxPoolV2 and MaxPoolWithArgmax {padding} {x.dtype}") as s:
            window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": padding}
            y = s.run(ops.MaxPoolV2(input=x, **window))[0]
            dy = noise(*y.shape, dtype=dtype)
            for op in (ops.MaxPoolGrad, ops.MaxPoolGradV2):
                s.run(op(orig_input=x, orig_output=y, grad=dy, **window))
            for op in (ops.MaxPoolGradGrad, ops.MaxPoolGradGradV2):
                s.run(op(orig_input=x, orig_output=y, grad=noise(*x.shape, dtype=dtype), **window))
            for counts_batch in (False, True):
                window["include_batch_in_index"] = counts_batch
                argmax = s.run(ops.MaxPoolWithArgmax(input=x, **window))[1]
                s.run(ops.MaxPoolGradWithArgmax(input=x, grad=dy, argmax=argmax, **window))
        with scenario(f"Dilation2D and ExtractImagePatches {padding} {x.dtype}") as s:
            w, window = (
                noise(2, 3, 2, dtype=dtype),
                {"strides": [1, 2, 1, 1], "rates": [1, 2, 1, 1], "padding": padding},
            )
            dy = noise(*s.run(ops.Dilation2D(input=x, filter=w, **window))[0].shape, dtype=dtype)
            for op in (ops.Dilation2DBackpropInput, ops.Dilation2DBackpropFilter):
                s.run(op(input=x, filter=w, out_backprop=dy, **window))
            s.run(ops.ExtractImagePatches(images=x, ksizes=[1, 2, 3, 1], **window))
check("MaxPoolV2", input=noise(1, 2, 2, 4), ksize=np.int32([1, 1, 1, 2]), strides=[1, 1, 1, 2], padding="VALID")
check("MaxPoolV2", fails=True, input=noise(1, 2, 2, 4), ksize=np.int32([1, 0, 1, 1]), strides=[1] * 4, padding="VALID")
check("Dilation2D", fails=True, input=noise(1, 4, 4, 2), filter=noise(1, 1, 3), **window)

for mode in ("REFLECT", "SYMMETRIC"):
    window = {"filter": noise(3, 2, 2, 3), "mode": mode, "strides": [1, 2, 1, 1], "padding": "SAME"}
    paddings, x = [[0, 0], [1, 3], [2, 0], [0, 0]], noise(1, 4, 5, 2).tolist()
    check("FusedPadConv2D", input=x, paddings=paddings, **window)
    window["resize_align_corners"] = mode == "REFLECT"
    check("FusedResizeAndPadConv2D", input=x, size=[6, 5], paddings=paddings, **window)

for radius, beta in ((0, 0.5), (2, 0.75), (9, 1.0), (1, 0.3)):
    with scenario(f"LRN {beta}") as s:
        x, response = noise(1, 2, 2, 7), {"depth_radius": radius, "bias": 1.5, "alpha": 0.7, "beta": beta}
        y = ops.LRN(input=x, **response)
        s.run([y, ops.LRNGrad(input_grads=noise(*x.shape), input_image=x, output_image=y, **response)])
check("LRN", fails=True, input=noise(2, 3))
for scales in (False, True):
    with scenario("BatchNormWithGlobalNormalization") as s:
        use_retired_ops()
        t, x = tf.compat.v1.placeholder(tf.float32, [None, 2, 2, 3]), noise(2, 2, 2, 3)
        norm = {"t": t, "m": noise(3), "v": noise(3) + 1, "gamma": noise(3)}
        norm |= {"variance_epsilon": 0.01, "scale_after_normalization": scales}
        s.run(ops.BatchNormWithGlobalNormalization(beta=noise(3), **norm), {t: x})
        s.run(ops.BatchNormWithGlobalNormalizationGrad(backprop=noise(*x.shape), **norm), {t: x})

for peepholes in (False, True):
    layer = {"cs_prev": noise(2, 3), "h_prev": noise(2, 3), "w": noise(7, 12), "b": noise(12)}
    layer |= {"wci": noise(3), "wcf": noise(3), "wco": noise(3), "use_peephole": peepholes}
    with scenario("LSTMBlockCell") as s:
        x = noise(2, 4)
        saved = ops.LSTMBlockCell(x=x, cell_clip=0.5, **layer)._asdict()
        s.run(saved)
        del saved["h"]
        s.run(ops.LSTMBlockCellGrad(x=x, cs_grad=noise(2, 3), h_grad=noise(2, 3), **saved, **layer))
    for version in ("", "V2"):
        for steps in (1, 3, 4):
            with scenario(f"BlockLSTM{version} {steps}") as s:
                sequence = {"seq_len_max": steps, "x": noise(4, 2, 4), **layer}
                saved = getattr(ops, "BlockLSTM" + version)(**sequence)._asdict()
                # Past the last step TensorFlow defines only the states.
                s.run([saved["cs"], saved["h"], [output[:steps] for output in saved.values()]])
                gradients = {"cs_grad": noise(4, 2, 3), "h_grad": noise(4, 2, 3)}
                s.run(getattr(ops, "BlockLSTMGrad" + version)(**gradients, **saved, **sequence))
check("LSTMBlockCell", fails=True, x=noise(2, 5), **layer)
layer = {"h_prev": noise(2, 3), "w_ru": noise(7, 6), "w_c": noise(7, 3), "b_ru": noise(6), "b_c": noise(3)}
with scenario("GRUBlockCell") as s:
    x = noise(2, 4)
    r, u, c, _ = s.run(ops.GRUBlockCell(x=x, **layer))
    s.run(ops.GRUBlockCellGrad(x=x, r=r, u=u, c=c, d_h=noise(2, 3), **layer))
check("GRUBlockCell", fails=True, x=noise(3, 4), **layer)
save()
