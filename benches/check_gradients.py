"""Compares TF_AddGradients on loaded SavedModels with tf.GradientTape, for the variables of a signature.

The loss is a random weighting of the signature's outputs, on random inputs. The session runs once before it gets its
gradients. The graph is then exported, and run by TensorFlow as well. Needs TensorFlow 2.21.
"""

import argparse
import ctypes
import os
import sys
import time
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

# A gradient this much smaller than the largest is rounding noise, as that of an attention key's bias is.
NOISE = 1e-6


class Output(ctypes.Structure):
    _fields_ = (("oper", c_void_p), ("index", c_int))


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


class Model:
    """A SavedModel in a library with TensorFlow's C API."""

    def __init__(self, library: Path, folder: Path) -> None:
        # The library must reach its own functions, and not those of TensorFlow in this process.
        self.library = ctypes.CDLL(str(library), os.RTLD_LOCAL | os.RTLD_DEEPBIND)
        self.status = c_void_p()
        self.status = self.new("TF_NewStatus")
        self.graph = self.new("TF_NewGraph")
        options, tags = self.new("TF_NewSessionOptions"), (c_char_p * 1)(b"serve")
        arguments = (options, None, bytes(folder), tags, 1, self.graph, None, self.status)
        self.session = self.new("TF_LoadSessionFromSavedModel", *arguments)

    def call(self, result: Any, name: str, *arguments: Any) -> Any:
        function = self.library[name]
        function.restype = result
        value = function(*arguments)
        if any(argument is self.status for argument in arguments) and self.library.TF_GetCode(self.status):
            self.library.TF_Message.restype = c_char_p
            raise RuntimeError(f"{name}: {self.library.TF_Message(self.status).decode()}")
        return value

    def new(self, name: str, *arguments: Any) -> c_void_p:
        return c_void_p(self.call(c_void_p, name, *arguments))

    def outputs(self, names: list[str]) -> Any:
        parts = [f"{name}:0".split(":") for name in names]
        nodes = [self.new("TF_GraphOperationByName", self.graph, part[0].encode()) for part in parts]
        return (Output * len(names))(*(Output(node, int(part[1])) for node, part in zip(nodes, parts, strict=True)))

    def add_placeholder(self, name: str, dtype: Any) -> str:
        description = self.new("TF_NewOperation", self.graph, b"Placeholder", name.encode())
        self.call(None, "TF_SetAttrType", description, b"dtype", dtype.as_datatype_enum)
        self.new("TF_FinishOperation", description, self.status)
        return f"{name}:0"

    def add_gradients(self, ys: list[str], xs: list[str], dys: list[str]) -> list[str | None]:
        found = (Output * len(xs))()
        arguments = (self.outputs(ys), len(ys), self.outputs(xs), len(xs), self.outputs(dys), self.status, found)
        self.call(None, "TF_AddGradients", self.graph, *arguments)
        nodes = [each.oper and self.call(c_char_p, "TF_OperationName", c_void_p(each.oper)) for each in found]
        return [node and f"{node.decode()}:{each.index}" for node, each in zip(nodes, found, strict=True)]

    def tensor(self, value: Any) -> c_void_p:
        dims, dtype = (c_int64 * value.ndim)(*value.shape), tf.as_dtype(value.dtype).as_datatype_enum
        tensor = self.new("TF_AllocateTensor", dtype, dims, value.ndim, c_size_t(value.nbytes))
        ctypes.memmove(self.new("TF_TensorData", tensor), value.tobytes(), value.nbytes)
        return tensor

    def take(self, tensor: c_void_p) -> Any:
        dims = [self.call(c_int64, "TF_Dim", tensor, axis) for axis in range(self.call(c_int, "TF_NumDims", tensor))]
        data = ctypes.string_at(self.new("TF_TensorData", tensor), self.call(c_size_t, "TF_TensorByteSize", tensor))
        dtype = tf.as_dtype(self.call(c_int, "TF_TensorType", tensor)).as_numpy_dtype
        self.call(None, "TF_DeleteTensor", tensor)
        return np.frombuffer(data, dtype).reshape(dims)

    def run(self, fetches: list[str], feeds: dict[str, Any]) -> list[Any]:
        values, results = (c_void_p * len(feeds))(*map(self.tensor, feeds.values())), (c_void_p * len(fetches))()
        arguments = (self.outputs(list(feeds)), values, len(feeds), self.outputs(fetches), results, len(fetches))
        self.call(None, "TF_SessionRun", self.session, None, *arguments, None, 0, None, self.status)
        return [self.take(c_void_p(result)) for result in results]

    def export(self) -> Any:
        buffer = Buffer()
        self.call(None, "TF_GraphToGraphDef", self.graph, byref(buffer), self.status)
        return tf.compat.v1.GraphDef.FromString(ctypes.string_at(buffer.data, buffer.length))


def random_input(spec: Any, size: int, generator: Any) -> Any:
    shape = [size if dim is None else dim for dim in spec.shape]
    # Zeros and ones are valid as tokens and as masks.
    values = generator.uniform(-1, 1, shape) if spec.dtype.is_floating else generator.random(shape) < 0.7
    return np.asarray(values, spec.dtype.as_numpy_dtype)


def run_exported(graph_def: Any, saver: Any, folder: Path, runs: list[list[str]], feeds: dict[str, Any]) -> Any:
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        session.run(saver.restore_op_name, {saver.filename_tensor_name: str(folder / "variables" / "variables")})
        return [session.run(fetches, feeds) for fetches in runs][-1]


def agree(label: str, expected: dict[str, Any], found: dict[str, Any], tolerance: float) -> bool:
    floor = NOISE * max(np.linalg.norm(gradient) for gradient in expected.values())
    errors, noise = {}, 0
    for name, gradient in expected.items():
        other = found.get(name, np.zeros_like(gradient))
        if other.shape != gradient.shape:
            errors[name] = np.inf
        elif np.linalg.norm(gradient) <= floor and np.linalg.norm(other) <= 10 * floor:
            noise += 1
        else:
            error = np.linalg.norm(other - gradient) / max(np.linalg.norm(gradient), floor)
            errors[name] = np.nan_to_num(error, nan=np.inf)
    worst = max(errors, key=errors.__getitem__)
    print(f"  {label}: {len(errors)} compared, {noise} zero or noise, worst error {errors[worst]:.1e} ({worst})")
    return bool(errors[worst] < tolerance)


def check(folder: Path, options: argparse.Namespace) -> bool:
    meta_graph = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]
    signature, loaded = meta_graph.signature_def[options.signature], tf.saved_model.load(str(folder))
    function, generator = loaded.signatures[options.signature], np.random.default_rng(0)
    specs = function.structured_input_signature[1]
    inputs = {name: random_input(spec, options.size, generator) for name, spec in sorted(specs.items())}
    constants = {name: tf.constant(value) for name, value in inputs.items()}
    outputs = {name: value for name, value in function(**constants).items() if value.dtype.is_floating}
    weights = {name: random_input(value, options.size, generator) for name, value in outputs.items()}

    # In the graph, the signature is one call whose last inputs are what the function captures.
    ys = [signature.outputs[name].name for name in outputs]
    (call,) = (node for node in meta_graph.graph_def.node if node.name == ys[0].split(":")[0])
    handles = call.input[len(call.input) - len(function.captured_inputs) :]
    names = {id(handle): name for handle, name in zip(function.captured_inputs, handles, strict=True)}
    variables = {names[id(each.handle)]: each for each in function.variables if each.dtype.is_floating}
    with tf.GradientTape() as tape:
        tape.watch(variables)
        results = function(**constants)
        loss = sum(tf.reduce_sum(results[name] * weight) for name, weight in weights.items())
    gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
    expected = {name: tf.convert_to_tensor(gradient).numpy() for name, gradient in gradients.items()}

    model = Model(options.library, folder)
    feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
    model.run(ys, feeds)
    dys = [model.add_placeholder(f"weights_{i}", value.dtype) for i, value in enumerate(outputs.values())]
    feeds.update(zip(dys, weights.values(), strict=True))
    start = time.perf_counter()
    added = zip(variables, model.add_gradients(ys, list(variables), dys), strict=True)
    print(f"{folder}: {len(variables)} variables, gradients added in {time.perf_counter() - start:.2f} s")
    fetches = {name: tensor for name, tensor in added if tensor}
    tensors = list(fetches.values())
    ours = dict(zip(fetches, model.run(tensors, feeds), strict=True))
    is_right = agree("run by the library", expected, ours, options.tolerance)
    exported = run_exported(model.export(), meta_graph.saver_def, folder, [ys, tensors], feeds)
    return (
        agree("run by TensorFlow", expected, dict(zip(fetches, exported, strict=True)), options.tolerance) and is_right
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libtensorflow.so.2")
    parser.add_argument("models", type=Path, nargs="+", help="SavedModel folders")
    parser.add_argument("--signature", default="serving_default")
    parser.add_argument("--size", type=int, default=4, help="the size of the inputs' unknown dimensions")
    parser.add_argument("--tolerance", type=float, default=1e-2, help="the largest relative L2 error")
    options = parser.parse_args()
    failed = []
    for folder in options.models:
        try:
            if not check(folder, options):
                failed.append(str(folder))
        except (RuntimeError, tf.errors.OpError) as error:
            print(f"{folder}: {error}")
            failed.append(str(folder))
    sys.exit(f"failed: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
