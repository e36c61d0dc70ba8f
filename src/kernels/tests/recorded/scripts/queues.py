"""Queues, in both forms, and BatchFunction."""

from typing import Any

from recorder import np, ops, save, scenario, tf


class Queue:
    """The ops on one queue. `version` is "V2" for a resource and empty for a reference."""

    def __init__(self, kind: str, version: str, types: list[Any], **attrs: Any) -> None:
        self.version = version
        self.types = [tf.int64, *types] if kind == "Priority" else types
        self.handle = getattr(ops, f"{kind}Queue{version}")(component_types=types, **attrs)

    def op(self, name: str, **arguments: Any) -> Any:
        return getattr(ops, f"Queue{name}{self.version}")(handle=self.handle, **arguments)

    def put(self, *components: Any, form: str = "") -> Any:
        tensors = [tf.convert_to_tensor(value, dtype) for value, dtype in zip(components, self.types, strict=True)]
        return self.op(f"Enqueue{form}", components=tensors)

    def get(self, form: str = "", **arguments: Any) -> Any:
        return self.op(f"Dequeue{form}", component_types=self.types, **arguments)


for version in ["", "V2"]:
    with scenario(f"FIFOQueue{version}") as s:
        q = Queue("FIFO", version, [tf.float32, tf.string], shapes=[[2], []], capacity=8)
        state = [q.op("Size"), q.op("IsClosed")]
        s.run(q.put([1, 2], "a"))
        s.run(q.put(np.arange(10).reshape(5, 2), list("bcdef"), form="Many"))
        s.run(q.put(np.zeros([0, 2]), [], form="Many"))
        s.run(q.put([1, 2, 3], "a"), fails=True)
        s.run(q.put([[1, 2]], ["a", "b"], form="Many"), fails=True)
        s.run(q.put(np.zeros([0, 3]), [], form="Many"), fails=True)
        s.run(q.op("Enqueue", components=[1]), fails=True)
        s.run(q.op("Dequeue", component_types=[tf.int32]), fails=True)
        s.run(q.get(timeout_ms=5), fails=True)
        s.run(q.get("Many", n=tf.compat.v1.placeholder_with_default(-1, None) * tf.size(s.folder)), fails=True)
        s.run(state)
        s.run(q.get())
        s.run(q.get("Many", n=2))
        s.run(q.get("Many", n=0))
        s.run(q.get("UpTo", n=1))
        s.run(q.op("Close"))
        s.run(q.op("Close"), fails=True)
        s.run(q.op("Close", cancel_pending_enqueues=True))
        s.run(q.put([1, 2], "a"), fails=True)
        s.run(q.get("Many", n=3), fails=True)
        s.run(state)
        s.run(q.get("UpTo", n=3))
        s.run(q.get("UpTo", n=3), fails=True)
        s.run(q.get(), fails=True)

    with scenario(f"PaddingFIFOQueue{version}") as s:
        q = Queue("PaddingFIFO", version, [tf.int32, tf.string], shapes=[[None, None, 2], [None]])
        for rows, columns in [(1, 3), (2, 1), (0, 4), (3, 2)]:
            s.run(q.put(np.arange(rows * columns * 2).reshape(rows, columns, 2) + 1, ["x"] * rows))
        s.run(q.put([[1]], []), fails=True)
        s.run(q.get("Many", n=0))
        s.run(q.get("Many", n=3))
        s.run(q.get())

    with scenario(f"RandomShuffleQueue{version}") as s:
        q = Queue("RandomShuffle", version, [tf.int32], shapes=[[]], min_after_dequeue=4, seed=7, seed2=11)
        s.run(q.put(np.arange(20), form="Many"))
        s.run(q.get())
        s.run(q.get("Many", n=15))
        s.run(q.put(np.arange(20, 25), form="Many"))
        s.run(q.op("Close"))
        s.run(q.get("Many", n=10), fails=True)
        s.run(q.get("UpTo", n=10))

    with scenario(f"PriorityQueue{version}") as s:
        q = Queue("Priority", version, [tf.int32], shapes=[[]])
        s.run(q.put(np.arange(24) * 7 % 5 - 2, np.arange(24), form="Many"))
        s.run(q.get())
        s.run(q.get("Many", n=9))
        s.run(q.put(-9, 99))
        s.run(q.put([1], 99), fails=True)
        s.run(q.op("Close"))
        s.run(q.get("UpTo", n=15))

with scenario("a batch larger than the queue passes through it in one run") as s:
    q = Queue("FIFO", "V2", [tf.int32], shapes=[[]], capacity=2)
    s.run([q.get("Many", n=9), q.put(np.arange(10), form="Many")])
    s.run(q.op("Size"))

with scenario("closing ends a wait") as s:
    q = Queue("FIFO", "V2", [tf.int32], shapes=[[]])
    s.run(q.put([1, 2], form="Many"))
    s.run([q.get("UpTo", n=5), q.op("Close")])

with scenario("elements without shapes") as s:
    q = Queue("FIFO", "V2", [tf.int32])
    s.run(q.put([[1]]))
    s.run(q.put(2))
    s.run(q.get("Many", n=1), fails=True)
    s.run(q.get())

with scenario("sharing") as s:
    first, second = (Queue("FIFO", version, [tf.int32], shared_name="q") for version in ["", "V2"])
    s.run(first.put(5))
    s.run(first.handle)
    s.run(ops.QueueSize(handle=ops.FakeQueue(resource=second.handle)))
    s.run(second.get())
    s.run(Queue("FIFO", "V2", [tf.int32], shared_name="q", capacity=3).op("Size"), fails=True)
    private, other = (Queue("FIFO", "V2", [tf.int32]) for _ in range(2))
    s.run(private.put(1))
    s.run([private.op("Size"), other.op("Size")])

REFUSED: list[tuple[str, dict[str, Any]]] = [
    ("FIFO", {"shapes": [[], []]}),
    ("FIFO", {"shapes": [[None]]}),
    ("PaddingFIFO", {}),
    ("RandomShuffle", {"capacity": 2, "min_after_dequeue": 2}),
    ("RandomShuffle", {"min_after_dequeue": -1}),
]
for kind, attrs in REFUSED:
    with scenario(f"{kind}QueueV2 refuses {attrs}") as s:
        s.run(Queue(kind, "V2", [tf.int32], **attrs).op("Size"), fails=True)


def model(weights: Any) -> Any:
    """A function that also tells how many rows it was given."""
    function = tf.function(lambda x: (x @ weights, tf.fill(tf.shape(x)[:1], tf.shape(x)[0])))
    return function.get_concrete_function(tf.TensorSpec([None, 2]))


LIMITS: list[dict[str, Any]] = [
    {"max_batch_size": 6},
    {"max_batch_size": 6, "allowed_batch_sizes": [2, 6]},
    {"max_batch_size": 6, "allowed_batch_sizes": [2, 4], "enable_large_batch_splitting": True},
]
for limits in LIMITS:
    with scenario(f"BatchFunction {limits}") as s:
        weights = tf.Variable([[1.0, 2.0], [3.0, 4.0]])

        x = tf.compat.v1.placeholder(tf.float32)
        f = model(weights)
        y = ops.BatchFunction(
            in_tensors=[x],
            captured_tensors=f.captured_inputs,
            f=f,
            num_batch_threads=1,
            batch_timeout_micros=0,
            Tout=[tf.float32, tf.int32],
            **limits,
        )
        s.run(weights.initializer)
        for rows in [1, 2, 3, 5, 6, 0]:
            s.run(y, {x: np.arange(rows * 2).reshape(rows, 2)})
        s.run(weights.assign_add(tf.ones([2, 2]), read_value=False))
        s.run(y, {x: [[1, 1]]})
        s.run(y, {x: np.ones([7, 2])}, fails=True)
        s.run(y, {x: 1}, fails=True)

save()
