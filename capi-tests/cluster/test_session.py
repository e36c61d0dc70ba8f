"""TensorFlow's Python sessions, on a cluster in which tasks 0 and 1 are Millrace's and task 2 is TensorFlow's."""

import contextlib
import sys
import tempfile
import unittest
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from servers import MILLRACE, TENSORFLOW, free_addresses, server
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.python.eager import context
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

v1 = tf.compat.v1
v1.disable_eager_execution()
JOBS = {"worker": free_addresses(3)}
OURS, OUR_OTHER, THEIRS = range(3)


def task(index: int) -> Any:
    return tf.device(f"/job:worker/task:{index}")


def target(index: int) -> str:
    return "grpc://" + JOBS["worker"][index]


def isolated(master: int) -> Any:
    return v1.Session(target(master), config=v1.ConfigProto(isolate_session_state=True))


def setUpModule() -> None:
    two_cpus = v1.ConfigProto(device_count={"CPU": 2})
    for index, kind in enumerate([MILLRACE, MILLRACE, TENSORFLOW]):
        unittest.enterModuleContext(server(kind, JOBS, "worker", index, two_cpus))


class Sessions(unittest.TestCase):
    @contextlib.contextmanager
    def case(self, **labels: Any) -> Iterator[None]:
        with self.subTest(**labels), tf.Graph().as_default():
            yield

    def test_every_kind_of_tensor_passes_between_tasks(self) -> None:
        numbers = np.arange(6).reshape(2, 3)
        kinds = [bool, np.int8, np.uint16, np.int32, np.uint64, np.float16, np.float64, np.complex64]
        values = [numbers.astype(kind) for kind in kinds]
        values += [np.zeros((0, 3), np.float32), np.array(2.5), np.array([b"", b"a\0b", b"c" * 70000], object)]
        for master in (OURS, THEIRS):
            with self.case(master=master):
                results = inputs = [v1.placeholder(tf.as_dtype(value.dtype)) for value in values]
                for index in (OURS, THEIRS, OUR_OTHER, OURS):
                    with task(index):
                        results = tf.identity_n(results)
                feeds = dict(zip(inputs, values, strict=True))
                with isolated(master) as session:
                    for result, value in zip(session.run(results, feeds), values, strict=True):
                        np.testing.assert_array_equal(result, value, strict=True)

    def test_training_with_a_parameter_server(self) -> None:
        x = np.linspace(-1, 1, 32, dtype=np.float32)[:, None]
        for master, holder, use_resource in [(OURS, OUR_OTHER, False), (OURS, THEIRS, True), (THEIRS, OURS, True)]:
            with self.case(master=master, holder=holder), tempfile.TemporaryDirectory() as folder:
                with task(holder):
                    weight = v1.Variable([[0.0]], use_resource=use_resource)
                    bias = v1.Variable([0.0], use_resource=use_resource)
                inputs = v1.placeholder(tf.float32, [None, 1])
                loss = tf.reduce_mean(tf.square(tf.matmul(inputs, weight) + bias - (3 * inputs + 1)))
                train = v1.train.MomentumOptimizer(0.3, 0.5).minimize(loss)
                saver = v1.train.Saver(sharded=True)
                with isolated(master) as session:
                    session.run(v1.global_variables_initializer())
                    for _ in range(40):
                        session.run(train, {inputs: x})
                    path = saver.save(session, folder + "/model")
                with isolated(master) as session:
                    self.assertEqual(len(session.run(v1.report_uninitialized_variables())), 4)
                    saver.restore(session, path)
                    np.testing.assert_allclose(session.run([weight[0], bias]), [[3], [1]], atol=1e-3)

    def test_branches_and_loops_span_tasks(self) -> None:
        self.addCleanup(v1.enable_control_flow_v2)
        layouts = [(OURS, OURS, OUR_OTHER), (OURS, OURS, THEIRS), (OURS, THEIRS, OURS), (THEIRS, OURS, THEIRS)]
        for choose_control_flow in (v1.disable_control_flow_v2, v1.enable_control_flow_v2):
            choose_control_flow()
            for master, near, far in [*layouts, (THEIRS, THEIRS, OURS)]:
                with self.case(flow=choose_control_flow.__name__, master=master, near=near, far=far):
                    limit, total = nested_loops(near, far)
                    with isolated(master) as session:
                        session.run(v1.global_variables_initializer())
                        for n in (0, 1, 5):
                            expected = sum(7 * j if j % 2 else -1 for i in range(n) for j in range(i))
                            self.assertEqual(session.run(total, {limit: n}), expected)

    def test_callables_and_partial_runs(self) -> None:
        for master in (OURS, THEIRS):
            with self.case(master=master):
                a, b = v1.placeholder(tf.int32, name="a"), v1.placeholder(tf.int32, name="b")
                with task(OUR_OTHER):
                    square = a * a
                with task(THEIRS):
                    difference = square - b
                with isolated(master) as session:
                    handle = session.partial_run_setup([square, difference], [a, b])
                    self.assertEqual(session.partial_run(handle, square, {a: 4}), 16)
                    self.assertEqual(session.partial_run(handle, difference, {b: 1}), 15)
                    function = session._make_callable_from_options(
                        CallableOptions(feed=[b.name, a.name], fetch=[difference.name, square.name])
                    )
                    self.assertEqual(function(np.array(2, np.int32), np.array(3, np.int32)), [7, 9])
                    del function

    def test_devices_state_and_reset(self) -> None:
        with self.case():
            with task(OUR_OTHER):
                counter = v1.Variable(5, name="kept")
                noise = tf.random.uniform([4], seed=1)
                dataset = tf.data.Dataset.range(3).map(lambda value: value * 2)
            element = v1.data.make_one_shot_iterator(dataset).get_next()
            draws = []
            for is_first in (True, False):
                with v1.Session(target(OURS)) as session:
                    self.assertEqual(len({device.name for device in session.list_devices()}), 6)
                    self.assertEqual(session.run(v1.is_variable_initialized(counter)), not is_first)
                    session.run(counter.initializer)
                    # Unlike variables, these start afresh in each session.
                    draws.append([session.run(noise).tolist() for _ in range(2)])
                    self.assertEqual([session.run(element) for _ in range(2)], [0, 2])
            self.assertEqual(draws[0], draws[1])
            self.assertNotEqual(*draws[0])
            v1.Session.reset(target(OURS))
            with v1.Session(target(THEIRS)) as session, self.assertRaises(tf.errors.FailedPreconditionError):
                session.run(counter)

    def test_what_cannot_be_done_is_refused(self) -> None:
        with self.case():
            with task(OURS):
                here = v1.Variable(1.0, use_resource=True)
            with task(OUR_OTHER):
                there = v1.Variable(2.0, use_resource=True)
            both = tf.function(lambda: here + there)()
            with isolated(OURS) as session:
                session.run(v1.global_variables_initializer())
                with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "must be both on"):
                    session.run(both)
                with self.assertRaisesRegex(tf.errors.UnimplementedError, "cannot leave its process"):
                    session.run(here.handle)
                self.assertEqual(session.run(here + there), 3)

    def test_a_convolutional_model_is_split(self) -> None:
        definition, logits = frozen_mobilenet()
        feed = {"images:0": np.random.default_rng(0).uniform(-1, 1, (2, 96, 96, 3)).astype(np.float32)}
        with tf.Graph().as_default(), v1.Session() as session:
            tf.import_graph_def(definition, name="")
            expected = session.run(logits, feed)
        self.assertGreater(np.abs(expected[0] - expected[1]).max(), 0.01)
        steps = [node for node in definition.node if node.op not in ("Const", "Identity")]
        for master, halves in [(THEIRS, (OURS, THEIRS)), (THEIRS, (THEIRS, OURS)), (OURS, (OURS, THEIRS))]:
            with self.case(master=master, halves=halves):
                for position, node in enumerate(steps):
                    node.device = f"/job:worker/task:{halves[2 * position // len(steps)]}"
                tf.import_graph_def(definition, name="")
                options, metadata = v1.RunOptions(output_partition_graphs=True), v1.RunMetadata()
                with isolated(master) as session:
                    result = session.run(logits, feed, options, metadata)
                np.testing.assert_allclose(result, expected, atol=1e-3 * np.abs(expected).max())
                nodes = [node for part in metadata.partition_graphs for node in part.node]
                ours = [node for node in nodes if f"task:{OURS}" in node.device]
                for index in halves:
                    convolutions = [n for n in nodes if "Conv" in n.op and f"task:{index}" in n.device]
                    self.assertGreater(len(convolutions), 15)
                # TensorFlow's master hands out its own internal ops.
                self.assertEqual(any("Fused" in node.op and node.op[0] == "_" for node in ours), master == THEIRS)


def nested_loops(near: int, far: int) -> tuple[Any, Any]:
    """Returns the bound and the result of two loops around a branch, whose one side reads a far variable."""
    with task(far):
        factor = v1.Variable(7, use_resource=True)

    def odd(j: Any) -> Any:
        with task(far):
            return j * factor

    def inner(j: Any, total: Any) -> Any:
        with tf.device("/device:CPU:1"):
            term = tf.cond(tf.equal(j % 2, 1), lambda: odd(j), lambda: tf.constant(-1))
        with task(far), tf.control_dependencies([term]):
            following = j + 1
        return following, total + term

    def outer(i: Any, total: Any) -> Any:
        return i + 1, tf.while_loop(lambda j, _: j < i, inner, [0, total])[1]

    with task(near):
        limit = v1.placeholder(tf.int32, [])
        return limit, tf.while_loop(lambda i, _: i < limit, outer, [0, 0])[1]


def frozen_mobilenet() -> tuple[Any, str]:
    """Returns Keras's MobileNetV2, with random weights as constants, and the name of its result."""
    with context.eager_mode():
        tf.keras.utils.set_random_seed(0)
        model = tf.keras.applications.MobileNetV2((96, 96, 3), 0.35, weights=None, classifier_activation=None)
        # Untrained statistics would let the signal die out long before the logits.
        for layer in model.layers:
            layer.momentum = 0.0
        model(tf.random.uniform((8, 96, 96, 3), -1, 1), training=True)
        function = tf.function(lambda images: model(images)).get_concrete_function(tf.TensorSpec((None, 96, 96, 3)))
        frozen = convert_variables_to_constants_v2(function)
    return frozen.graph.as_graph_def(), frozen.outputs[0].name


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
