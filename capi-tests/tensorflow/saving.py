"""Shows that models which are fine-tuned and saved from C load in TensorFlow and predict the same.

Run it with `make test-tensorflow`. It needs TensorFlow 2.21, and tries Keras 2 if `tf_keras` is installed.
"""

import importlib
import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

PROGRAMS = Path(sys.argv[1]).resolve()
RANDOM = np.random.default_rng(1)
WORDS = tf.constant(["race", "unheard", "mill"])


def floats(*shape: int) -> tf.Tensor:
    return tf.constant(RANDOM.uniform(-1, 1, shape), tf.float32)


def vocabulary(folder: Path) -> str:
    path = folder.with_name("words.txt")
    path.write_text("mill\nrace\n")
    return str(path)


def word_numbers(path: str) -> Any:
    line = tf.lookup.TextFileIndex
    return tf.lookup.TextFileInitializer(path, tf.string, line.WHOLE_LINE, tf.int64, line.LINE_NUMBER)


def module(folder: Path) -> tf.Tensor:
    """A table from an asset, a mutable table, a captured constant and an embedding."""
    model = tf.Module()
    model.words = tf.lookup.StaticHashTable(word_numbers(vocabulary(folder)), 2)
    model.bonus = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    model.bonus.insert(["mill"], [5.0])
    model.embedding = tf.Variable(floats(3, 4))
    mixing = floats(4, 2)

    def serve(x: tf.Tensor) -> tf.Tensor:
        return tf.gather(model.embedding, model.words.lookup(x)) @ mixing + model.bonus.lookup(x)[:, None]

    model.serve = tf.function(serve, input_signature=[tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(model, str(folder), model.serve)
    return WORDS


def convolutional(library: Any) -> Any:
    layers = library.layers
    stack = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU(), layers.Flatten(), layers.Dense(3)]
    return library.Sequential([library.Input((6, 6, 2)), *stack])


def keras_3_convolutional(folder: Path) -> tf.Tensor:
    convolutional(keras).export(folder, verbose=False)
    return floats(2, 6, 6, 2)


def keras_3_recurrent(folder: Path) -> tf.Tensor:
    keras.Sequential([keras.Input((5, 3)), keras.layers.LSTM(4), keras.layers.Dense(2)]).export(folder, verbose=False)
    return floats(2, 5, 3)


def keras_2(folder: Path) -> tf.Tensor:
    convolutional(importlib.import_module("tf_keras")).save(folder)
    return floats(2, 6, 6, 2)


def tensorflow_1(folder: Path) -> tf.Tensor:
    """A partitioned variable, a reference variable, and a table from an asset."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.string, [None])
        table = tf.lookup.StaticHashTable(word_numbers(vocabulary(folder)), 2)
        parts = v1.get_variable("parts", [3, 4], partitioner=v1.fixed_size_partitioner(2))
        y = tf.gather(tf.concat(list(parts), 0), table.lookup(x)) + v1.get_variable("bias", [4], use_resource=False)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": y}, v1.tables_initializer())
    return WORDS


def built_in_c(folder: Path) -> tf.Tensor:
    """Both kinds of variable, an asset, an init op and a mutable table, with signatures given in C."""
    subprocess.run([PROGRAMS / "save_model", folder], check=True)
    model = tf.saved_model.load(str(folder))
    np.testing.assert_equal(predict(model, tf.ones(3)), [12, 13, 14])
    assert {name: value.numpy().item() for name, value in model.signatures["tables"]().items()} == {
        "word": 2,
        "recalled": 7,
    }
    assert [variable.numpy().tolist() for variable in model.variables] == [[2, 3, 4]]
    return floats(3)


def predict(model: Any, x: tf.Tensor, signature: str = "serving_default") -> Any:
    (output,) = model.signatures[signature](x).values()
    return output.numpy().ravel()


def tune(source: Path, target: Path, x: tf.Tensor, mode: str) -> Any:
    """Returns what Millrace predicts afterwards."""
    meta = saved_model_pb2.SavedModel.FromString((source / "saved_model.pb").read_bytes()).meta_graphs[0]
    signature = meta.signature_def["serving_default"]
    nodes = [info.name.removesuffix(":0") for info in (*signature.inputs.values(), *signature.outputs.values())]
    tensor = source.with_name("input.pb")
    tensor.write_bytes(tf.make_tensor_proto(x).SerializeToString())
    printed = subprocess.check_output([PROGRAMS / "tensorflow/tune", source, target, *nodes, tensor, mode], text=True)
    return np.array(printed.split(), np.float32)


def check(make: Callable[[Path], tf.Tensor], scratch: Path) -> None:
    source, target = scratch / "source", scratch / "target"
    x = make(source)
    (scratch / "words.txt").unlink(missing_ok=True)
    before = predict(tf.saved_model.load(str(source)), x)
    # Each round tunes what the one before has saved. All but the first save over their source.
    for mode in ("prune", "whole", "whole", "signature"):
        expected = tune(source, target, x, mode)
        model = tf.saved_model.load(str(target))
        after = predict(model, x)
        moved, error = np.abs(after - before).max(), np.abs(after - expected).max()
        print(
            f"{make.__name__:22} {mode:10} training moved the output by {moved:.1e}, TensorFlow is off by {error:.1e}"
        )
        np.testing.assert_allclose(after, expected, rtol=1e-5, atol=1e-6)
        assert moved > max(20 * error, 1e-5)
        if mode == "signature":
            np.testing.assert_allclose(predict(model, x, "loss"), np.sum(expected**2) / 2, rtol=1e-4)
        elif make is keras_2:
            layers = importlib.import_module("tf_keras").models.load_model(target, compile=False)
            np.testing.assert_allclose(layers(x).numpy().ravel(), expected, rtol=1e-5, atol=1e-6)
        elif make in (module, keras_3_convolutional, keras_3_recurrent):
            np.testing.assert_allclose(model.serve(x).numpy().ravel(), expected, rtol=1e-5, atol=1e-6)
        source, before = target, after


def main() -> None:
    keras.utils.set_random_seed(1)
    kinds = [module, keras_3_convolutional, tensorflow_1, built_in_c, keras_3_recurrent]
    if importlib.util.find_spec("tf_keras"):
        kinds.append(keras_2)
    else:
        print("tf_keras is not installed, so no Keras 2 model is tried.")
    for make in kinds:
        with tempfile.TemporaryDirectory() as scratch:
            check(make, Path(scratch))


if __name__ == "__main__":
    main()
