"""Arithmetic, variables, and corners that bindings' own tests rely on."""

from recorder import check, np, ops, save, scenario, tf

check("AddV2", x=np.float32([[1, 2], [3, np.nan]]), y=np.float32([10, 20]))
check("AddV2", fails=True, x=np.float32([1, 2]), y=np.float32([1, 2, 3]))
check("Identity", input=np.array([b"", b"a\0b"], object))
check("Identity", input=np.array([[(1,), (-2,)]], tf.qint8.as_numpy_dtype))
check("GuaranteeConst", input=np.int32([1, 2]))
check("DeviceIndex", device_names=["GPU", "CPU", "TPU"])
check("DeviceIndex", device_names=["GPU", "TPU"])

with scenario("a variable keeps its value between runs") as s:
    variable = ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name="counter")
    value = ops.ReadVariableOp(resource=variable, dtype=tf.int32)
    s.run(value, fails=True)
    s.run(ops.AssignVariableOp(resource=variable, value=3))
    s.run(ops.AssignAddVariableOp(resource=variable, value=4))
    s.run(value)

for dtype in (np.float32, np.float64):
    for channels in (1, 19):
        image = np.arange(9 * channels, dtype=dtype).reshape(1, 3, 3, channels)
        image[0, 2, 1] = np.nan
        check("MaxPool", input=image, ksize=[1, 2, 2, 1], strides=[1, 1, 1, 1], padding="VALID")

with scenario("nodes that can be built but not run") as s:
    s.run(ops.ArgMax(input=1.0, dimension=0), fails=True)
    images = np.zeros([5, 5, 5, 5], np.float32)
    s.run(ops.MaxPool(input=images, ksize=[1, 2, 3, 4], strides=[1, 1, 1, 1], padding="VALID"), fails=True)

save()
