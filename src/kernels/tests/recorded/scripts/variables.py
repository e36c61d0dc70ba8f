"""Updates of variables: assignments, scatters and optimiser steps."""

from typing import Any

from recorder import Scenario, np, ops, save, scenario, tf
from tensorflow.python.framework import op_def_registry

rng = np.random.default_rng(0)


class Variable:
    """A variable of either kind, which gets its first value in a run of its own."""

    def __init__(self, s: Scenario, value: Any, is_resource: bool) -> None:
        dtype = tf.as_dtype(value.dtype)
        if is_resource:
            name = tf.compat.v1.get_default_graph().unique_name("variable")
            self.handle = ops.VarHandleOp(dtype=dtype, shape=None, shared_name=name)
            s.run(ops.AssignVariableOp(resource=self.handle, value=value))
            self.value = ops.ReadVariableOp(resource=self.handle, dtype=dtype)
        else:
            self.handle = ops.VariableV2(dtype=dtype, shape=None)
            s.run(ops.Assign(ref=self.handle, value=value, validate_shape=False))
            self.value = ops.Identity(input=self.handle)


def numbers(shape: list[int], dtype: tf.DType, low: float = 0.5, high: float = 2.0) -> Any:
    values = rng.uniform(low, high, shape)
    if dtype.is_complex:
        values = values + 0.25j * rng.uniform(low, high, shape)
    return np.asarray(values).astype(dtype.as_numpy_dtype)


def hidden(value: Any) -> Any:
    """The value, with its shape unknown until the run."""
    return ops.PlaceholderWithDefault(input=value, shape=None)


SETTINGS = {"lr": 0.25, "alpha": 0.25, "momentum": 0.75, "rho": 0.875, "epsilon": 0.125, "beta": 0.5, "beta1": 0.75}
SETTINGS |= {"beta2": 0.875, "beta1_power": 0.5, "beta2_power": 0.75, "l1": 0.75, "l2": 0.25, "lr_power": -0.5}
SETTINGS |= {"l2_shrinkage": 0.125, "sign_decay": 0.5, "logbase": 1.5}
OPTIONS = {"use_nesterov": True, "update_slots": False, "multiply_linear_by_lr": True}


def optimize(op: str, dtype: tf.DType, shape: tuple[int, ...] = (4, 3), fails: bool = False, **changes: Any) -> None:
    """Two steps, and the variables after each."""
    signature = op_def_registry.get(op)
    with scenario(f"{op} {dtype.name} {' '.join(changes)}") as s:
        arguments: dict[str, Any] = {}
        variables = []
        for argument in signature.input_arg:
            name = argument.name
            if argument.is_ref or argument.type == tf.resource:
                low, high = {"var": (-2.0, 2.0), "mg": (0.0, 0.25)}.get(name, (0.5, 2.0))
                variables.append(Variable(s, numbers(list(shape), dtype, low, high), not argument.is_ref))
                arguments[name] = variables[-1].handle
            elif name in ("grad", "delta"):
                arguments[name] = numbers([3, *shape[1:]] if "Sparse" in op else list(shape), dtype, -1.0, 1.0)
            elif name == "indices":
                arguments[name] = np.array([3, 0, 3], np.int64 if dtype == tf.float64 else np.int32)
            else:
                arguments[name] = np.int64(2) if name == "global_step" else tf.constant(SETTINGS[name], dtype)
        step = getattr(ops, op)(**arguments | {k: v() if callable(v) else v for k, v in changes.items()})
        for _ in range(1 if fails else 2):
            s.run(step, fails=fails)
            if not fails:
                s.run([variable.value for variable in variables])


DENSE = ["GradientDescent", "Adam", "AdamWithAmsgrad", "AdaMax", "AddSign", "PowerSign"]
SPARSE = ["Momentum", "KerasMomentum", "Adadelta", "Adagrad", "AdagradV2", "AdagradDA", "RMSProp", "CenteredRMSProp"]
SPARSE += ["Ftrl", "FtrlV2", "ProximalGradientDescent", "ProximalAdagrad"]
steps = [f"Apply{name}" for name in DENSE + SPARSE] + [f"SparseApply{name}" for name in SPARSE]
for op in [kind + name for name in steps for kind in ("", "Resource") if hasattr(ops, kind + name)]:
    optimize(op, tf.float32)
    if op.startswith("Resource"):
        optimize(op, tf.float64, (5,))
        for attr in op_def_registry.get(op).attr:
            if attr.name in OPTIONS:
                options: dict[str, Any] = {attr.name: OPTIONS[attr.name]}
                optimize(op, tf.float32, **options)
for dtype in [tf.float16, tf.bfloat16, tf.complex64, tf.complex128]:
    optimize("ResourceApplyAdam", dtype, (70,))
    optimize("SparseApplyMomentum", dtype)
optimize("ApplyFtrl", tf.float32, lr_power=-0.25)
optimize("ApplyProximalAdagrad", tf.float32, l1=0.0)
optimize("ApplyAdagradDA", tf.float32, l1=0.0)
optimize("ApplyFtrl", tf.float32, lr=-0.5, l1=-0.25, l2=-0.125)
optimize("SparseApplyFtrl", tf.float32, fails=True, lr=0.0)
optimize("SparseApplyFtrlV2", tf.float32, fails=True, lr_power=0.5)
optimize("ResourceApplyProximalAdagrad", tf.float32, fails=True, l2=-1.0)
optimize("ApplyAdam", tf.float32, fails=True, lr=lambda: hidden([0.5, 0.5]))
optimize("ResourceApplyMomentum", tf.float32, fails=True, grad=lambda: hidden(np.ones((4, 2), np.float32)))
optimize("ResourceSparseApplyAdagrad", tf.float32, fails=True, indices=[0, 4, 1])
optimize("SparseApplyRMSProp", tf.float32, fails=True, indices=lambda: hidden([0, 1]))


def scatter(op: str, table: Any, indices: Any, updates: Any, fails: bool = False) -> None:
    with scenario(f"{op} {table.dtype}") as s:
        variable = Variable(s, table, op.startswith("Resource"))
        target = {"resource" if op.startswith("Resource") else "ref": variable.handle}
        s.run(getattr(ops, op)(**target, indices=hidden(indices), updates=hidden(updates)), fails=fails)
        if not fails:
            s.run(variable.value)


COMBINATIONS = ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"]
for op in [f"{kind}Scatter{how}" for kind in ("", "Resource") for how in COMBINATIONS]:
    scatter(op, numbers([4, 2], tf.float32), [[3, 0], [1, 3]], numbers([2, 2, 2], tf.float32))
    integer = np.int8 if op.startswith("Resource") else np.int64
    scatter(op, integer([[1, 2], [3, 4], [-100, 100]]), np.int64([2, 2]), integer(-3))
    scatter(op, numbers([3], tf.float16), 1, numbers([], tf.float16))
    scatter(op, numbers([3, 2], tf.float64), np.zeros(0, np.int32), np.zeros((0, 2)))
    scatter(op, numbers([3], tf.float32), [0, 3], numbers([2], tf.float32), fails=True)
scatter("ScatterUpdate", np.array([b"a", b"b"], object), [1], [b"long" * 20])
scatter("ResourceScatterMul", numbers([2], tf.complex64), [1], numbers([1], tf.complex64))
scatter("ResourceScatterDiv", np.int32([4, 6]), [1], [0], fails=True)
scatter("ResourceScatterAdd", np.int32([[4, 6]]), [0], [[1, 2], [3, 4]], fails=True)
scatter("ScatterSub", np.int32([4, 6]), [-1], [1], fails=True)

for op in ["AssignAdd", "AssignSub"]:
    with scenario(op) as s:
        variable = Variable(s, np.int16([5, 7]), False)
        s.run(getattr(ops, op)(ref=variable.handle, value=np.int16([1, 20])))
        s.run(getattr(ops, op)(ref=variable.handle, value=np.int16([1])), fails=True)
        s.run(getattr(ops, op)(ref=ops.VariableV2(shape=[], dtype=tf.int32), value=1), fails=True)
    with scenario(f"{op}VariableOp") as s:
        variable = Variable(s, np.float32([5, 7]), True)
        s.run(getattr(ops, f"{op}VariableOp")(resource=variable.handle, value=[1.0, 20.0]))
        s.run(getattr(ops, f"{op}VariableOp")(resource=variable.handle, value=[1.0]), fails=True)
        s.run(variable.value)

with scenario("CountUpTo") as s:
    count = ops.CountUpTo(ref=Variable(s, np.int32(1), False).handle, limit=3)
    other = ops.ResourceCountUpTo(resource=Variable(s, np.int64(-1), True).handle, limit=1, T=tf.int64)
    s.run([count, other])
    s.run([count, other])
    s.run(count, fails=True)
    s.run(other, fails=True)
    s.run(ops.CountUpTo(ref=Variable(s, np.int32([1]), False).handle, limit=3), fails=True)

with scenario("TemporaryVariable") as s:
    temporary = ops.TemporaryVariable(shape=[2], dtype=tf.float32, var_name="sum")
    total = ops.AssignAdd(ref=ops.Assign(ref=temporary, value=[1.0, 2.0]), value=[10.0, 20.0])
    result = ops.DestroyTemporaryVariable(ref=total, var_name="sum")
    s.run(result)
    s.run(result)
    s.run(ops.DestroyTemporaryVariable(ref=total, var_name="other"), fails=True)

with scenario("the first Variable op takes a scalar shape for an unknown one") as s:
    reference = ops.Variable(shape=[], dtype=tf.int32)
    s.run(ops.IsVariableInitialized(ref=reference))
    s.run(ops.Assign(ref=reference, value=[1, 2], validate_shape=False))
    s.run([ops.IsVariableInitialized(ref=reference), ops.AssignAdd(ref=reference, value=[3, 4])])

with scenario("a resource variable from beginning to end") as s:
    variable = Variable(s, numbers([3, 2], tf.float32), True)
    s.run(ops.DisableCopyOnRead(resource=variable.handle))
    s.run(ops.VariableShape(input=variable.handle, out_type=tf.int64))
    s.run(ops.ResourceGather(resource=variable.handle, indices=[2, 0], dtype=tf.float32))
    s.run(ops.VarIsInitializedOp(resource=variable.handle))
    s.run(ops.DestroyResourceOp(resource=variable.handle))
    s.run(ops.VarIsInitializedOp(resource=variable.handle))
    s.run(ops.DestroyResourceOp(resource=variable.handle, ignore_lookup_error=False), fails=True)
    s.run(variable.value, fails=True)

with scenario("references pass through control flow") as s:
    first, second = (Variable(s, np.int32(value), False).handle for value in (1, 2))
    choice = tf.compat.v1.placeholder(tf.int32, [])
    selected = ops.AssignAdd(ref=ops.RefIdentity(input=ops.RefSelect(index=choice, inputs=[first, second])), value=10)
    sides = ops.RefSwitch(data=first, pred=choice > 0)
    merged = ops.RefMerge(inputs=[ops.AssignAdd(ref=sides[0], value=100), ops.AssignSub(ref=sides[1], value=100)])
    for index in (0, 1):
        s.run(selected, {choice: index})
        s.run(list(merged), {choice: index})
    s.run(selected, {choice: 2}, fails=True)

save()
