"""Collectives between the logical CPUs of one session."""

from collections.abc import Callable
from typing import Any

from recorder import np, ops, save, scenario, tf

rng = np.random.default_rng(0)
KEYS = {"group_key": 1, "instance_key": 1}
V2 = {**KEYS, "ordering_token": []}


def check(name: str, values: list[Any], op: Callable[[int, Any], Any], fails: bool = False) -> None:
    """Has each value's CPU run `op` on its rank and that value, twice unless it fails."""
    with scenario(name) as s:
        config = tf.compat.v1.ConfigProto(device_count={"CPU": len(values)}, operation_timeout_in_ms=10_000)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        s.session = tf.compat.v1.Session(config=config)
        feed, outputs = {}, []
        for rank, value in enumerate(values):
            with tf.device(f"/device:CPU:{rank}"):
                source = tf.compat.v1.placeholder(tf.as_dtype(value.dtype))
                feed[source] = value
                outputs.append(op(rank, source))
        for _ in range(1 if fails else 2):
            s.run(outputs, feed, fails=fails)


def inputs(count: int, *shape: int, dtype: Any = np.float32) -> list[Any]:
    return [np.asarray(rng.normal(0, 4, shape)).astype(dtype) for _ in range(count)]


def reduce(size: int, merge_op: str = "Add", final_op: str = "Id") -> Callable[[int, Any], Any]:
    return lambda _, x: ops.CollectiveReduceV2(input=x, group_size=size, merge_op=merge_op, final_op=final_op, **V2)


def gather(size: int) -> Callable[[int, Any], Any]:
    return lambda _, x: ops.CollectiveGatherV2(input=x, group_size=size, **V2)


def broadcast(size: int, *sources: int) -> Callable[[int, Any], Any]:
    def op(rank: int, x: Any) -> Any:
        if rank in sources:
            return ops.CollectiveBcastSendV2(input=x, group_size=size, **KEYS)
        return ops.CollectiveBcastRecvV2(shape=tf.shape(x), T=x.dtype, group_size=size, **KEYS)

    return op


def all_to_all(size: int) -> Callable[[int, Any], Any]:
    def op(_: int, x: Any) -> Any:
        # TensorFlow's sessions run an all-to-all only beside another kind of collective.
        other = ops.CollectiveGatherV2(input=x, group_size=size, **{**V2, "instance_key": 2})
        return ops.CollectiveAllToAllV2(input=x, group_size=size, **V2), other

    return op


for merge_op in ["Add", "Mul", "Min", "Max"]:
    for dtype in [np.float16, tf.bfloat16.as_numpy_dtype, np.float32, np.float64, np.int32, np.int64]:
        check(f"reduce {merge_op}", inputs(3, 70, dtype=dtype), reduce(3, merge_op, "Div"))
for size, shape in [(1, (3,)), (2, ()), (2, (32,)), (5, (7, 31)), (12, (200,))]:
    check("reduce", inputs(size, *shape), reduce(size))
check("reduce NaN", [np.float32([np.nan, 1]), np.float32([1, np.nan])], reduce(2, "Max"))
check("reduce other shapes", inputs(1, 2) + inputs(1, 3), reduce(2), fails=True)
check("reduce without members", inputs(1, 2), reduce(0), fails=True)
check("reduce in groups of two sizes", inputs(2, 2), lambda rank, x: reduce(2 + rank)(rank, x), fails=True)


def first_reduce(offsets: list[int]) -> Any:
    settings = {"group_size": 3, "merge_op": "Add", "final_op": "Div", "subdiv_offsets": offsets, **KEYS}
    return lambda _, x: ops.CollectiveReduce(input=x, **settings)


for offsets in [[], [0, -1, 2]]:
    check("reduce V1", inputs(3, 300), first_reduce(offsets))

for size, shape in [(1, (2,)), (3, (2, 5)), (11, (1,))]:
    check("gather", inputs(size, *shape, dtype=np.int64), gather(size))
check("gather V1", inputs(2, 3), lambda _, x: ops.CollectiveGather(input=x, group_size=2, shape=[3], **KEYS))
check("gather other shapes", inputs(1, 2) + inputs(1, 3), gather(2), fails=True)

for size, source in [(1, 0), (2, 1), (7, 0), (7, 1), (7, 5)]:
    check("broadcast", inputs(size, 2, 3), broadcast(size, source))
check("broadcast", [x > 0 for x in inputs(3, 9)], broadcast(3, 2))
check("broadcast without a source", inputs(2, 3), broadcast(2), fails=True)
check("broadcast with two sources", inputs(2, 3), broadcast(2, 0, 1), fails=True)
check(
    "broadcast V1",
    inputs(3, 4),
    lambda rank, x: (
        ops.CollectiveBcastSend(input=x, group_size=3, shape=[4], **KEYS)
        if rank == 1
        else ops.CollectiveBcastRecv(T=x.dtype, group_size=3, shape=[4], **KEYS)
    ),
)

for size in [1, 2, 4]:
    check("all-to-all", inputs(size, size, 3), all_to_all(size))
check("all-to-all with too many rows", inputs(2, 4), all_to_all(2), fails=True)

with scenario("CollectiveAssignGroupV2") as s:
    for index, base, fails in [(3, 10, False), (2, 10, False), (4, 10, True), (3, -1, True)]:
        assigned = ops.CollectiveAssignGroupV2(group_assignment=[[0, 2], [1, 3]], device_index=index, base_key=base)
        s.run(list(assigned), fails=fails)

save()
