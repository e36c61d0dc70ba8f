"""Random numbers: the same seeds must give TensorFlow's values, run after run."""

from typing import Any

from recorder import check, np, ops, save, scenario, tf

FLOATS = [tf.float16, tf.bfloat16, tf.float32, tf.float64]
SEED = np.int32([7, -11])
# The low half of the counter is about to carry.
KEYED = {"key": np.uint64([2**63 + 5]), "counter": np.uint64([2**64 - 3, 9]), "alg": 1}
LOGITS = np.float32([[0, 1, -1, 2], [-np.inf, 0, 0, np.nan], [5, 5, 5, 5]])
RATES = np.float32([0.2, 1, 3.5, 40])
BOUNDS = {
    "means": np.float32([0, 1, -2, 0]),
    "minvals": np.float32([-2, 0.9, 3, -np.inf]),
    "maxvals": np.float32([2, 1.3, np.inf, -1]),
}


def thrice(op: str, **arguments: Any) -> None:
    """Three runs of one seeded node."""
    with scenario(op) as current:
        result = getattr(ops, op)(seed=12, seed2=-34, **arguments)
        for _ in range(3):
            current.run(result)


for dtype in FLOATS:
    for name in ("RandomUniform", "RandomNormal", "TruncatedNormal"):
        check(f"Stateless{name}", shape=np.int32([3, 3]), seed=SEED, dtype=dtype)
        check(f"Stateless{name}V2", shape=[7], dtype=dtype, **KEYED)
    for name in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal"):
        thrice(name, shape=[5], dtype=dtype)
for name in ("RandomUniform", "RandomNormal"):
    check(f"Stateless{name}V2", shape=[3, 201], **KEYED)
    check(f"Stateless{name}", shape=[0, 2], seed=SEED)
    check(f"Stateless{name}", fails=True, shape=np.int32([-1]), seed=SEED)
    check(f"Stateless{name}", fails=True, shape=[2], seed=np.int32([1, 2, 3]))
check("StatelessRandomUniformV2", fails=True, shape=[2], **{**KEYED, "key": np.uint64([1, 2])})

for integer in (np.int32, np.int64):
    limits = {"minval": integer(-5), "maxval": integer(np.iinfo(integer).max)}
    check("StatelessRandomUniformInt", shape=[7], seed=SEED, **limits)
    check("StatelessRandomUniformIntV2", shape=[7], **limits, **KEYED)
    thrice("RandomUniformInt", shape=[5], **limits)
    thrice("Multinomial", logits=LOGITS, num_samples=5, output_dtype=integer)
check("StatelessRandomUniformInt", fails=True, shape=[7], seed=SEED, minval=3, maxval=3)
for dtype in (tf.int32, tf.int64, tf.uint32, tf.uint64):
    check("StatelessRandomUniformFullInt", shape=[5], seed=SEED, dtype=dtype)
    check("StatelessRandomUniformFullIntV2", shape=[5], dtype=dtype, **KEYED)

check("StatelessRandomGetKeyCounter", seed=SEED)
check("StatelessRandomGetKeyCounterAlg", seed=SEED.astype(np.int64))
check("StatelessRandomGetAlg")
check("StatelessMultinomial", logits=LOGITS, num_samples=7, seed=SEED)
check("StatelessMultinomial", fails=True, logits=LOGITS, num_samples=np.array(-1, np.int32), seed=SEED)
check("StatelessShuffle", value=np.arange(18).reshape(9, 2), **KEYED)
thrice("RandomShuffle", value=list("abcdefg"))
thrice("RandomShuffle", value=np.arange(20.0).reshape(10, 2))

for real in (np.float32, np.float64):
    rates = RATES.astype(real)
    check("StatelessRandomGammaV2", shape=[3, 4], seed=SEED, alpha=rates)
    check("StatelessRandomGammaV3", shape=[3, 4], alpha=rates, **KEYED)
    check("StatelessRandomPoisson", shape=[3, 4], seed=SEED, lam=rates, dtype=tf.int32)
    check("StatelessRandomBinomial", shape=[3, 4], seed=SEED, counts=real([5, 0, 90, 400]), probs=real([0.7]))
    thrice("RandomGamma", shape=[3], alpha=rates)
    thrice("RandomPoissonV2", shape=[3], rate=rates)
    bounds = {name: values.astype(real) for name, values in BOUNDS.items()}
    check("StatelessParameterizedTruncatedNormal", shape=[5, 4], seed=SEED, stddevs=real(1.5), **bounds)
    thrice("ParameterizedTruncatedNormal", shape=[4, 5], stdevs=real(1.5), **bounds)
thrice("ParameterizedTruncatedNormal", shape=[2, 55], means=0.0, stdevs=1.0, minvals=-1.0, maxvals=2.0)
check("ParameterizedTruncatedNormal", fails=True, shape=[2], means=0.0, stdevs=1.0, minvals=2.0, maxvals=1.0)
check("StatelessRandomGammaV2", fails=True, shape=[3, 5], seed=SEED, alpha=RATES)

with scenario("RandomUniform goes on in its stream whatever is fed or fetched") as s:
    size = tf.compat.v1.placeholder(tf.int32, [None])
    numbers = ops.RandomUniform(shape=size, dtype=tf.float32, seed=1, seed2=2)
    twin = ops.RandomUniform(shape=size, dtype=tf.float32, seed=1, seed2=2)
    s.run(numbers, {size: [3]})
    s.run([numbers, twin], {size: [2, 2]})
    s.run(numbers, {size: [0]})
    s.run([twin, -numbers], {size: [3]})

with scenario("RandomUniform in a loop") as s:
    _, total = tf.while_loop(
        lambda step, _: step < 3,
        lambda step, total: (step + 1, 2 * total + ops.RandomUniform(shape=[2], dtype=tf.float32, seed=1, seed2=2)),
        (0, tf.zeros([2])),
        parallel_iterations=1,
    )
    s.run(total)
    s.run(total)

with scenario("the ops of a generator") as s:
    state = ops.VarHandleOp(dtype=tf.int64, shape=[3], shared_name="state")
    generator = {"resource": state, "algorithm": 1}
    s.run(ops.AssignVariableOp(resource=state, value=np.int64([-300, 2, 3])))
    for step in (
        ops.RngReadAndSkip(resource=state, alg=1, delta=np.uint64(5)),
        ops.RngSkip(delta=2, **generator),
        ops.StatefulUniform(shape=[5], **generator),
        ops.StatefulStandardNormalV2(shape=[5], dtype=tf.float64, **generator),
        ops.StatefulTruncatedNormal(shape=[5], **generator),
        ops.StatefulUniformFullInt(shape=[5], **generator),
        ops.StatefulUniformInt(shape=[5], minval=2, maxval=50, **generator),
        ops.StatefulRandomBinomial(shape=[3, 2], counts=[9.0, 80.0], probs=[0.4], **generator),
    ):
        s.run(step)
        s.run(ops.ReadVariableOp(resource=state, dtype=tf.int64))
    s.run(ops.StatefulUniform(resource=state, algorithm=7, shape=[5]), fails=True)

with scenario("NonDeterministicInts differ") as s:
    first, second = (ops.NonDeterministicInts(shape=[2]) for _ in range(2))
    s.run(ops.Equal(x=first, y=second))

save()
