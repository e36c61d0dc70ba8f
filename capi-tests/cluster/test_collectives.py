"""TensorFlow takes one part in the collectives of collectives.c, as their leader and as another member."""

import os
import subprocess
import sys
from typing import Any

import numpy as np
import tensorflow as tf
from servers import free_addresses
from tensorflow.python.eager import context

ops = tf.raw_ops
TASKS = 3
LEADER = "/job:worker/replica:0/task:0"
expect = np.testing.assert_array_equal


def ramp(length: int, scale: float) -> Any:
    return (scale * (np.arange(length) % 7 + 1)).astype(np.float32)


def with_one_cpu_each(rank: int, most_rings: int) -> None:
    keys = ({"group_size": TASKS, "group_key": 1, "instance_key": key} for key in range(1, 100))
    summing = {"merge_op": "Add", "final_op": "Id", "ordering_token": []}
    for length in [1, 48, 1000, 4_000_000]:
        x, most = ramp(length, rank + 1), most_rings if length > 1000 else -1
        expect(ops.CollectiveReduceV2(input=x, max_subdivs_per_device=most, **summing, **next(keys)), ramp(length, 6))
    same = next(keys)
    for step in range(1, 21):
        expect(ops.CollectiveReduceV2(input=float(step * rank), **summing, **same), 3 * step)
    expect(ops.CollectiveGatherV2(input=[rank, 7.0], ordering_token=[], **next(keys)), [0, 7, 1, 7, 2, 7])
    rows = np.float32([0, 10, 20]) + rank
    expect(ops.CollectiveAllToAllV2(input=rows, ordering_token=[], **next(keys)), 10 * rank + np.arange(TASKS))
    for source in range(TASKS):
        if rank == source:
            ops.CollectiveBcastSendV2(input=ramp(5000, source + 1), **next(keys))
        else:
            expect(ops.CollectiveBcastRecvV2(shape=[5000], T=tf.float32, **next(keys)), ramp(5000, source + 1))


def on_both_cpus(task: int, op: Any) -> Any:
    def both() -> list[Any]:
        results = []
        for cpu in range(2):
            with tf.device(f"/device:CPU:{cpu}"):
                results.append(op(2 * task + cpu, group_size=2 * TASKS, group_key=2))
        return results

    return tf.function(both, autograph=False)()


def mean(rank: int, **group: int) -> Any:
    settings = {"merge_op": "Add", "final_op": "Div", "subdiv_offsets": [0, 1, -2]}
    return ops.CollectiveReduce(input=ramp(999, rank), instance_key=1, **settings, **group)


def gather(rank: int, **group: int) -> Any:
    # Without a token each, the function would make one CPU's op wait for the other's.
    token = ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name=f"token{rank}")
    return ops.CollectiveGatherV2(input=[float(rank)], instance_key=2, ordering_token=[token], **group)


def broadcast(rank: int, **group: int) -> Any:
    if rank == 5:
        return ops.CollectiveBcastSendV2(input=ramp(9, 4), instance_key=3, **group)
    return ops.CollectiveBcastRecvV2(shape=[9], T=tf.float32, instance_key=3, **group)


def play(out: str, index: int) -> None:
    addresses = free_addresses(TASKS)
    command = [f"{out}/capi-tests/cluster/collectives", "worker=" + ",".join(addresses)]
    most_rings, environment = 2 if index > 0 else -1, {**os.environ, "PEER": "tensorflow"}
    others = [
        subprocess.Popen([*command, str(other), str(most_rings)], stdout=subprocess.DEVNULL, env=environment)
        for other in range(TASKS)
        if other != index
    ]
    try:
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        context.context().configure_collective_ops(collective_leader=LEADER)
        definition = tf.train.ServerDef(
            cluster=tf.train.ClusterSpec({"worker": addresses}).as_cluster_def(),
            default_session_config=context.context().config,
            job_name="worker",
            task_index=index,
            protocol="grpc",
        )
        context.context().enable_collective_ops(definition)
        with_one_cpu_each(index, most_rings)
        context.context().check_collective_ops_peer_health("/job:worker/replica:0/task:1", 10_000)
        expect(on_both_cpus(index, mean), [ramp(999, 2.5)] * 2)
        expect(on_both_cpus(index, gather), [np.arange(2 * TASKS)] * 2)
        expect(on_both_cpus(index, broadcast), [ramp(9, 4)] * 2)
        assert [other.wait(60) for other in others] == [0, 0]
    finally:
        for other in others:
            other.kill()


if len(sys.argv) == 3:
    play(sys.argv[1], int(sys.argv[2]))
else:
    # A process can enable collectives only once.
    for part in "02":
        subprocess.run([sys.executable, *sys.argv, part], check=True, timeout=240)
