"""TensorFlow's eager client on Millrace's servers, with one of TensorFlow's among them."""

import contextlib
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from servers import MILLRACE, TENSORFLOW, free_addresses, server
from tensorflow.python.eager import context

FIRST, SECOND, THEIRS = (f"/job:worker/replica:0/task:{index}/device:CPU:0" for index in range(3))
CLIENT = "/job:localhost/replica:0/task:0/device:CPU:0"


def fails(error: Any, work: Any) -> bool:
    try:
        work()
    except error:
        return True
    return False


def check_ops_and_copies() -> None:
    x = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    expected = x.numpy()
    for device in [FIRST, SECOND, THEIRS, FIRST, THEIRS, SECOND]:
        with tf.device(device):
            x = tf.matmul(x, x) / 8
        expected = expected @ expected / 8
        assert x.device == device and x.shape == (2, 2)
    np.testing.assert_allclose(x + 1, expected + 1, rtol=1e-4)
    with tf.device(FIRST):
        assert tf.strings.join([tf.constant(["a", "bc"]), "!"]).numpy().tolist() == [b"a!", b"bc!"]
        assert tf.reduce_sum(tf.ones([1000, 1000], tf.int32)) == 1_000_000
        assert [part.numpy().tolist() for part in tf.split(tf.range(4), 2)] == [[0, 1], [2, 3]]
        assert fails(tf.errors.InvalidArgumentError, lambda: tf.matmul(x, tf.ones([3, 3])).numpy())
        assert tf.add(1, 2) == 3


def check_functions() -> None:
    @tf.function
    def collatz(n: Any) -> Any:
        steps = 0
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    @tf.function
    def relay(x: Any) -> Any:
        for device in [FIRST, THEIRS, SECOND, CLIENT, FIRST]:
            with tf.device(device):
                x = x * 2 + 1
        return x

    with tf.device(FIRST):
        assert collatz(tf.constant(27)) == 111
    for device in [CLIENT, FIRST, THEIRS]:
        with tf.device(device):
            assert relay(tf.constant(0.0)) == 31


def check_variables_and_loops() -> None:
    variables = []
    for device in [CLIENT, FIRST, SECOND, THEIRS]:
        with tf.device(device):
            variables.append(tf.Variable(0.0))

    @tf.function
    def count(times: Any) -> Any:
        for _ in tf.range(times):
            for variable in variables:
                variable.assign_add(1.0)
        return tf.add_n(variables)

    # TensorFlow splits the loop if it is called here or on its own worker, and Millrace otherwise.
    for calls, device in enumerate([CLIENT, FIRST, THEIRS], 1):
        with tf.device(device):
            assert count(tf.constant(5)) == 20 * calls
    assert [variable.numpy() for variable in variables] == [15] * 4


def train(weights_device: str, device: str) -> Any:
    rng = np.random.default_rng(0)
    images, targets = rng.random([8, 6, 6, 1], np.float32), rng.random([8, 2], np.float32)
    with tf.device(weights_device):
        weights = [tf.Variable(rng.random(shape, np.float32) - 0.5) for shape in [(3, 3, 1, 4), (4,), (64, 2)]]

    def loss(x: Any, y: Any) -> Any:
        hidden = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, weights[0], 1, "VALID"), weights[1]))
        return tf.reduce_mean(tf.square(tf.reshape(hidden, [-1, 64]) @ weights[2] - y))

    def step(x: Any, y: Any) -> None:
        with tf.GradientTape() as tape:
            value = loss(x, y)
        for weight, gradient in zip(weights, tape.gradient(value, weights), strict=True):
            weight.assign_sub(0.05 * gradient)

    with tf.device(device):
        for run in [step, tf.function(step)] * 3:
            run(tf.constant(images), tf.constant(targets))
            # The client streams ops, so a function elsewhere could read a variable before its update has arrived.
            context.async_wait()
    return np.concatenate([weight.numpy().ravel() for weight in weights])


def check_training() -> None:
    expected = train(CLIENT, CLIENT)
    for devices in [(FIRST, FIRST), (SECOND, FIRST), (THEIRS, FIRST), (FIRST, THEIRS), (FIRST, CLIENT)]:
        np.testing.assert_allclose(train(*devices), expected, atol=1e-5, err_msg=str(devices))


def check_optimised_parts() -> None:
    """The client fuses a function's parts, and renames their ops for oneDNN if it has that."""
    rng = np.random.default_rng(1)
    arguments = [tf.constant(rng.random(shape, np.float32)) for shape in [(2, 6, 6, 3), (3, 3, 3, 3), (3,), (27, 3)]]

    def gradients(device: str, *arguments: Any) -> Any:
        x, filters, bias, weights = arguments
        with tf.device(device), tf.GradientTape() as tape:
            tape.watch(arguments)
            x = tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), filters - 0.5, 1, "VALID")
            x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, filters - 0.5, 1, "SAME"), bias))
            x = tf.transpose(tf.nn.max_pool2d(x, 2, 2, "VALID"), [0, 3, 1, 2])
            y = tf.nn.softmax(tf.nn.bias_add(tf.reshape(x, [2, -1]) @ weights / 27, bias))[:, 0]
        with tf.device(device):
            return tape.gradient(y, arguments)

    for ours, theirs in zip(tf.function(gradients)(FIRST, *arguments), gradients(CLIENT, *arguments), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def check_other_fusions() -> None:
    rng = np.random.default_rng(2)
    shapes = [(2, 4, 4, 4, 3), (2, 2, 2, 3, 8), (8,), (2, 1, 16, 16)]
    arguments = [tf.constant(rng.random(shape, np.float32) - 0.5) for shape in shapes]

    def attend(device: str, x: Any, filters: Any, bias: Any, mask: Any) -> Any:
        with tf.device(device):
            x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv3d(x, filters, [1] * 5, "SAME"), bias))
            x = tf.reshape(x, [2, 4, 16, 8])
            return tf.identity(tf.nn.softmax(tf.matmul(x, x, transpose_b=True) * 0.3 + mask) @ x)

    np.testing.assert_allclose(tf.function(attend)(FIRST, *arguments), attend(CLIENT, *arguments), atol=1e-5)


def check_bad_requests(address: str) -> None:
    def field(number: int, value: bytes) -> bytes:
        assert len(value) < 128
        return bytes([number << 3 | 2, len(value)]) + value

    def code(method: str, request: bytes) -> str:
        try:
            channel.unary_unary(f"/tensorflow.eager.EagerService/{method}")(request)
        except grpc.RpcError as error:
            return error.code().name
        return "OK"

    def enqueue(number: int, item: bytes) -> str:
        return code("Enqueue", own + field(3, field(number, item)))

    own = b"\x09" + bytes([7] * 8)
    with grpc.insecure_channel(address) as channel:
        assert code("KeepAlive", own) == "ABORTED"
        assert code("CreateContext", b"\x39" + own[1:]) == "OK"
        assert code("Enqueue", b"\xff") == "INVALID_ARGUMENT"
        assert enqueue(2, field(2, b"NoSuchOp")) == "NOT_FOUND"
        assert enqueue(2, field(2, b"Neg")) == "INVALID_ARGUMENT"
        assert enqueue(2, field(2, b"Neg") + field(10, field(1, b"\x08\x05"))) == "INVALID_ARGUMENT"
        assert enqueue(2, field(2, b"_Recv")) == "INVALID_ARGUMENT"
        assert enqueue(4, field(1, b"\xff")) == "INVALID_ARGUMENT"
        assert enqueue(8, field(1, b"unknown")) == "INVALID_ARGUMENT"
        assert enqueue(2, field(2, b"NoOp")) == "OK"
        assert code("CloseContext", own) == "OK"
        assert code("KeepAlive", own) == "ABORTED"


def check_datasets() -> None:
    with tf.device("/job:worker/task:0"):
        batches = tf.data.Dataset.range(6).map(lambda n: n * n).batch(3)
        assert [batch.numpy().tolist() for batch in batches] == [[0, 1, 4], [9, 16, 25]]


def check_async() -> None:
    with tf.device(FIRST):
        total = tf.Variable(0)
    with tf.experimental.async_scope():
        for n in range(200):
            with tf.device(SECOND):
                doubled = tf.add(n, n)
            total.assign_add(doubled)
    assert total.numpy() == 199 * 200


def main() -> None:
    *addresses, spare = free_addresses(4)
    jobs = {"worker": addresses}
    with contextlib.ExitStack() as stack:
        kinds = [MILLRACE, MILLRACE, TENSORFLOW]
        processes = [stack.enter_context(server(kind, jobs, "worker", index)) for index, kind in enumerate(kinds)]
        tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(jobs), make_master_device_default=False)
        assert [device.name for device in tf.config.list_logical_devices()][-3:] == [FIRST, SECOND, THEIRS]
        check_ops_and_copies()
        check_functions()
        check_variables_and_loops()
        check_training()
        check_optimised_parts()
        check_other_fusions()
        check_bad_requests(addresses[0])
        check_datasets()
        check_async()

        with tf.device(FIRST):
            kept = tf.Variable(7)
        processes[1].kill()
        processes[1].wait()
        assert context.check_alive("/job:worker/replica:0/task:0")
        assert not context.check_alive("/job:worker/replica:0/task:1")
        addresses[1] = spare
        stack.enter_context(server(MILLRACE, jobs, "worker", 1))
        definition = context.get_server_def()
        next(job for job in definition.cluster.job if job.name == "worker").tasks[1] = spare
        context.update_server_def(definition)
        assert kept.numpy() == 7
        check_ops_and_copies()
        check_functions()


if __name__ == "__main__":
    main()
