"""Times the training step of c-examples/tape_train.c beside the same step on TensorFlow's eager GradientTape.

Both run on one thread, from the same weights and on the same batches, so their losses must agree. TensorFlow gets the
same ops as the C program, without Keras, which would slow it. Needs TensorFlow 2.21.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

DIGITS = Path(__file__).parent.parent / "c-examples" / "digits.txt"
SHAPES = [(3, 3, 1, 8), (8,), (3, 3, 8, 16), (16,), (256, 10), (10,)]
TRAINING, BATCH = 160, 16
# Late enough that every gradient has had its effect, and before rounding errors have grown.
COMPARED_STEP = 10


def initial_weights() -> list[Any]:
    seed, weights = 1, []
    for shape in SHAPES:
        count = math.prod(shape)
        limit = 0 if len(shape) == 1 else math.sqrt(6 * shape[-1] / count)
        values = []
        for _ in range(count):
            seed = (seed * 1664525 + 1013904223) % 2**32
            values.append(limit * (seed / 2**31 - 1))
        weights.append(tf.Variable(np.reshape(values, shape), dtype=tf.float32))
    return weights


def train_step(weights: list[Any], velocities: list[Any], pixels: Any, labels: Any) -> float:
    filter_1, bias_1, filter_2, bias_2, matrix, bias_3 = weights
    ops, ones, twos = tf.raw_ops, [1, 1, 1, 1], [1, 2, 2, 1]

    def convolution(x: Any, kernel: Any, bias: Any) -> Any:
        x = ops.Conv2D(input=x, filter=kernel, strides=ones, padding="SAME")
        return ops.Relu(features=ops.BiasAdd(value=x, bias=bias))

    with tf.GradientTape() as tape:
        x = convolution(tf.constant(pixels), filter_1, bias_1)
        x = convolution(ops.MaxPool(input=x, ksize=twos, strides=twos, padding="VALID"), filter_2, bias_2)
        x = ops.MatMul(a=ops.Reshape(tensor=x, shape=[BATCH, matrix.shape[0]]), b=matrix)
        scores = ops.BiasAdd(value=x, bias=bias_3)
        losses, _ = ops.SparseSoftmaxCrossEntropyWithLogits(features=scores, labels=tf.constant(labels))
        loss = ops.Mean(input=losses, axis=0)
    gradients = tape.gradient(loss, weights)
    rate, momentum = tf.constant(0.02), tf.constant(0.9)
    for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
        ops.ResourceApplyMomentum(var=weight.handle, accum=velocity.handle, lr=rate, grad=gradient, momentum=momentum)
    return float(loss)


def on_tensorflow(steps: int) -> tuple[float, float]:
    """The median step in microseconds, and the loss at the compared step."""
    digits = np.loadtxt(DIGITS, dtype=np.int32)
    labels, pixels = digits[:, 0].copy(), (digits[:, 1:].astype(np.float32) / 16).reshape(-1, 8, 8, 1)
    weights = initial_weights()
    velocities = [tf.Variable(tf.zeros_like(weight)) for weight in weights]
    times, losses = [], []
    for step in range(steps):
        batch = slice(step * BATCH % TRAINING, step * BATCH % TRAINING + BATCH)
        began = time.perf_counter()
        losses.append(train_step(weights, velocities, pixels[batch], labels[batch]))
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e6, losses[COMPARED_STEP - 1]


def on_millrace(program: Path, steps: int) -> tuple[float, float]:
    """The same figures, as the example prints them."""
    environment = os.environ | {"TF_NUM_INTRAOP_THREADS": "1"}
    printed = subprocess.check_output([program.resolve(), DIGITS, str(steps)], env=environment, text=True)
    [median] = re.findall(r"median step took (\S+)", printed)
    [loss] = re.findall(rf"Step {COMPARED_STEP}: the loss is (\S+)", printed)
    return float(median), float(loss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built example, such as target/release/c-examples/tape_train")
    parser.add_argument("--steps", type=int, default=1000, help="steps in each round, at least 100")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.steps < 100 or options.rounds < 1:
        parser.error("it takes at least 100 steps and one round")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)

    ratios = []
    for _ in range(options.rounds):
        (ours, our_loss), (theirs, their_loss) = (
            on_millrace(options.program, options.steps),
            on_tensorflow(options.steps),
        )
        if not math.isclose(our_loss, their_loss, rel_tol=1e-3):
            raise SystemExit(f"the losses at step {COMPARED_STEP} differ: {our_loss} and {their_loss}")
        ratios.append(theirs / ours)
        print(f"Millrace {ours:.0f} us, TensorFlow {theirs:.0f} us; losses {our_loss:.6f} and {their_loss:.6f}")
    print(f"Millrace is {statistics.median(ratios):.2f}x as fast as TensorFlow {tf.__version__}, by the median round")


if __name__ == "__main__":
    main()
