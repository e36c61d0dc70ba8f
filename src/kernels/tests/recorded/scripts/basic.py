"""Arithmetic and variables."""

from recorder import check, np, ops, save, scenario, tf

check("AddV2", x=np.float32([[1, 2], [3, np.nan]]), y=np.float32([10, 20]))
check("AddV2", fails=True, x=np.float32([1, 2]), y=np.float32([1, 2, 3]))
check("Identity", input=np.array([b"", b"a\0b"], object))
check("Identity", input=np.array([[(1,), (-2,)]], tf.qint8.as_numpy_dtype))

with scenario("a variable keeps its value between runs") as s:
    variable = ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name="counter")
    value = ops.ReadVariableOp(resource=variable, dtype=tf.int32)
    s.run(value, fails=True)
    s.run(ops.AssignVariableOp(resource=variable, value=3))
    s.run(ops.AssignAddVariableOp(resource=variable, value=4))
    s.run(value)

save()
