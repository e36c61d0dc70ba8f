"""Records what TensorFlow answers, for the tests in the folder above. Needs TensorFlow 2.21.

A script in this folder describes scenarios and then calls `save`. A scenario is a graph, and runs
of one session on it. Running the script rewrites its file in ../answers.
"""

import base64
import gzip
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# oneDNN makes answers depend on the processor. A script sets it to 1 first to record what only oneDNN runs.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf

__all__ = ["Scenario", "check", "np", "ops", "save", "scenario", "tf"]

ops = tf.raw_ops
_scenarios: list[dict[str, Any]] = []


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _encode(value: Any, dtype: tf.DType) -> str:
    dtype = dtype.base_dtype
    if dtype.is_quantized:
        plain = np.asarray(value).view(f"{'u' if 'uint' in dtype.name else 'i'}{dtype.size}")
        proto = tf.make_tensor_proto(plain)
        proto.dtype = dtype.as_datatype_enum
    else:
        proto = tf.make_tensor_proto(np.asarray(value, dtype.as_numpy_dtype), dtype)
    return _text(proto.SerializeToString())


class Scenario:
    """The session of one scenario. `folder` is a string tensor that names a fresh folder."""

    def __init__(self, folder: str) -> None:
        self._path = folder
        self.folder = tf.compat.v1.placeholder(tf.string, [], name="folder")
        self.files: dict[str, str] = {}
        self.runs: list[dict[str, Any]] = []
        # Without rewrites, so that the op itself answers.
        config = tf.compat.v1.ConfigProto(operation_timeout_in_ms=10_000)
        config.graph_options.optimizer_options.opt_level = -1
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        self.session = tf.compat.v1.Session(config=config)

    def path(self, name: str, contents: bytes | None = None) -> tf.Tensor:
        """The path of a file in the folder. With `contents`, the file is there from the start."""
        if contents is not None:
            Path(self._path, name).write_bytes(contents)
            self.files[name] = _text(contents)
        return ops.StringJoin(inputs=[self.folder, "/" + name])

    def run(self, fetches: Any, feed: Any = None, tolerance: float | None = None, fails: bool = False) -> Any:
        """Runs any nest of tensors and operations. It is an error if `fails` is not what happens.

        Floats may be off by `tolerance` times the sum of their own size and the tensor's largest; the
        default depends on the type. For integers it is the largest difference, and is 0 by default.
        """
        flat = tf.nest.flatten(fetches, expand_composites=True)
        tensors = [item for item in flat if not isinstance(item, tf.Operation)]
        targets = [item for item in flat if isinstance(item, tf.Operation)]
        feed = feed or {}
        run: dict[str, Any] = {
            "feeds": {tensor.name: _encode(value, tensor.dtype) for tensor, value in feed.items()},
            "fetches": [tensor.name for tensor in tensors],
            "targets": [target.name for target in targets],
            "tolerance": tolerance,
        }
        self.runs.append(run)
        try:
            values, _ = self.session.run([tensors, targets], {self.folder: self._path, **feed})
        except tf.errors.OpError as error:
            if not fails:
                raise
            run["code"] = int(error.error_code)
            return None
        if fails:
            raise AssertionError(f"{run['fetches'] + run['targets']} did not fail")
        run["values"] = [_encode(value, tensor.dtype) for value, tensor in zip(values, tensors, strict=True)]
        return values

    def attempt(self, fetches: Any) -> int:
        """Like `run`, whatever happens. It gives the status code."""
        try:
            self.run(fetches)
        except tf.errors.OpError as error:
            self.runs[-1]["code"] = int(error.error_code)
        return int(self.runs[-1].get("code", 0))


@contextmanager
def scenario(name: str) -> Iterator[Scenario]:
    """Inside the block, ops go into a new graph."""
    with tf.Graph().as_default() as graph, tempfile.TemporaryDirectory() as folder:
        current = Scenario(folder)
        with current.session:
            yield current
        encoded = _text(graph.as_graph_def().SerializeToString(deterministic=True))
        _scenarios.append({"name": name, "graph": encoded, "files": current.files, "runs": current.runs})


def check(op: str, tolerance: float | None = None, fails: bool = False, **arguments: Any) -> None:
    """A scenario of one op. NumPy arrays are fed, with their shapes unknown; other inputs are constants."""
    with scenario(op) as current:
        feed = {}

        def source(value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return value
            placeholder = tf.compat.v1.placeholder(tf.as_dtype(value.dtype))
            feed[placeholder] = value
            return placeholder

        current.run(getattr(ops, op)(**tf.nest.map_structure(source, arguments)), feed, tolerance, fails)


def save() -> None:
    """Writes the answers under the name of the script that is running."""
    path = Path(__file__).parent.parent / "answers" / f"{Path(sys.argv[0]).stem}.json.gz"
    path.write_bytes(gzip.compress(json.dumps(_scenarios).encode(), mtime=0))
    print(f"{len(_scenarios)} scenarios in {path.name}")
