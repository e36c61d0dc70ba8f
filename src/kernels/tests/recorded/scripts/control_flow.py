"""Branches, loops and their gradients, in both of TensorFlow's forms."""

from typing import Any

from recorder import np, ops, save, scenario, tf

v1 = tf.compat.v1
rng = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return rng.normal(0, 0.5, shape).astype(np.float32)


def recurrent(x: Any, lengths: Any, weights: Any) -> tuple[Any, Any]:
    """A recurrent layer with a branch in its loop, and a loop in that branch."""
    source = tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)

    def smooth(state: Any, times: Any) -> Any:
        return tf.while_loop(lambda i, _: i < times, lambda i, h: (i + 1, 0.5 * h + tf.tanh(h)), (0, state))[1]

    def step(t: Any, state: Any, sink: Any) -> tuple[Any, Any, Any]:
        fresh = tf.tanh(tf.concat([source.read(t), state], 1) @ weights)
        mixed = tf.cond(t % 2 > 0, lambda: smooth(fresh, t % 3), lambda: -fresh)
        state = v1.where(t < lengths, mixed, state)
        state.set_shape([None, 3])
        return t + 1, state, sink.write(t, state)

    start = (0, tf.zeros([tf.shape(x)[1], 3]), tf.TensorArray(tf.float32, tf.shape(x)[0]))
    _, last, sink = tf.while_loop(lambda t, *_: t < tf.shape(x)[0], step, start)
    return last, sink.stack()


def loops_and_branches(form: str) -> None:
    # The gradient of a loop in a branch is too irregular to be planned as anything but dataflow.
    for name in [f"{form} recurrent layer", f"gradient of a {form} recurrent layer"]:
        with scenario(name) as s:
            x, lengths = v1.placeholder(tf.float32, [None, None, 2]), v1.placeholder(tf.int32, [None])
            weights = tf.constant(normal(5, 3))
            results = list(recurrent(x, lengths, weights))
            if name.startswith("gradient"):
                results = tf.gradients([result * result for result in results], [x, weights])
            for steps, sizes in [(6, [6, 4]), (1, [1])]:
                s.run(results, {x: normal(steps, len(sizes), 2), lengths: sizes})

    with scenario(f"{form} branches that share a predicate, and their gradient") as s:
        x, training, other = v1.placeholder(tf.float32, [3]), v1.placeholder(tf.bool, []), v1.placeholder(tf.bool, [])
        y = tf.cond(training, lambda: tf.cond(other, lambda: tf.exp(x) * x, lambda: x), lambda: tf.tanh(x))
        z = tf.cond(training, lambda: y * y, lambda: tf.cond(training, lambda: x, lambda: tf.sigmoid(y + x)))
        results = [z, *tf.gradients(z, x)]
        for choices in [(True, True), (True, False), (False, True)]:
            s.run(results, {x: normal(3), training: choices[0], other: choices[1]})

    with scenario(f"{form} effects in loops and branches") as s:
        limit, counter = v1.placeholder(tf.int32, []), v1.Variable(0, use_resource=form == "functional")

        def count(i: Any) -> Any:
            added = tf.cond(i % 2 > 0, lambda: tf.identity(counter.assign_add(i)), lambda: 0)
            with tf.control_dependencies([added, tf.Assert(i < 7, [i])]):
                return i + 1

        loop = tf.while_loop(lambda i: i < limit, count, [0])
        s.run(counter.initializer)
        for times in (0, 6):
            s.run([tensor.op for tensor in tf.nest.flatten(loop)], {limit: times})
            s.run(tf.identity(counter))
        s.run(loop, {limit: 9}, fails=True)

    with scenario(f"{form} scan and map") as s:
        x = v1.placeholder(tf.float32, [None, 2])
        y = tf.map_fn(lambda row: tf.scan(lambda a, b: a * b + 1, row), x)
        s.run([y, *tf.gradients(y, x)], {x: normal(3, 2)})

    with scenario(f"{form} loop variable that grows") as s:
        grown = tf.while_loop(
            lambda x: tf.size(x) < 5, lambda x: tf.concat([x, x + 1], 0), [tf.ones([1])], [tf.TensorShape([None])]
        )
        s.run(grown)


v1.disable_control_flow_v2()
loops_and_branches("dataflow")
v1.enable_control_flow_v2()
loops_and_branches("functional")

with scenario("a long chain of stacks is freed without recursion") as s:

    def link(i: Any, inner: Any) -> tuple[Any, Any]:
        outer = ops.StackV2(max_size=-1, elem_type=tf.resource)
        with tf.control_dependencies([ops.StackPushV2(handle=outer, elem=inner)]):
            return i + 1, tf.identity(outer)

    s.run(tf.while_loop(lambda i, _: i < 20_000, link, (0, ops.StackV2(max_size=-1, elem_type=tf.resource)))[0])

with scenario("Switch and Merge by hand") as s:
    x, predicate = tf.constant(2.0), v1.placeholder(tf.bool)
    sides = ops.Switch(data=x, pred=predicate)
    merged = list(ops.Merge(inputs=[sides[1] * 3, sides[0] + 5]))
    with tf.control_dependencies([tf.identity(sides[1])]):
        skipped, trigger = tf.identity(x), ops.ControlTrigger()
    with tf.control_dependencies([trigger]):
        triggered = tf.identity(x)
    for value in (False, True):
        s.run([*merged, triggered], {predicate: value})
        s.run(skipped, {predicate: value}, fails=not value)
        s.run(ops.Merge(inputs=[sides[0], sides[1], skipped])[0], {predicate: False})
    s.run(merged, {predicate: [True, False]}, fails=True)

with scenario("Case") as s:
    index, x = v1.placeholder(tf.int32), tf.constant([1.0, 2.0])
    functions = [tf.function(function).get_concrete_function(x) for function in (tf.square, tf.negative, tf.exp)]
    chosen = [
        op(branch_index=index, input=[x], Tout=[tf.float32], branches=functions) for op in (ops.Case, ops.StatelessCase)
    ]
    for number in (0, 1, 2, 3, -1):
        s.run(chosen, {index: number})

with scenario("For") as s:
    bounds = v1.placeholder(tf.int32, [3])
    body = tf.function(lambda i, total: total * 10 + i).get_concrete_function(tf.constant(0), tf.constant(0))
    total = ops.For(start=bounds[0], limit=bounds[1], delta=bounds[2], input=[0], body=body)
    for values in ([1, 6, 2], [5, 2, -1], [3, 3, 0]):
        s.run(total, {bounds: values})
    for values in ([1, 6, -1], [6, 1, 1], [1, 2, 0]):
        s.run(total, {bounds: values}, fails=True)

with scenario("FakeParam") as s:
    s.run(ops.Shape(input=ops.FakeParam(dtype=tf.float32, shape=[None, 2])))

with scenario("a mutex is free again after each critical section") as s:
    mutex = ops.MutexV2(shared_name="mutex")
    first = ops.ConsumeMutexLock(mutex_lock=ops.MutexLock(mutex=mutex))
    with tf.control_dependencies([first]):
        second = ops.ConsumeMutexLock(mutex_lock=ops.MutexLock(mutex=mutex))
    with tf.control_dependencies([second]):
        after = tf.constant(1)
    s.run(after)
    s.run(after)
    s.run(ops.ConsumeMutexLock(mutex_lock=ops.OptionalNone()), fails=True)

save()
