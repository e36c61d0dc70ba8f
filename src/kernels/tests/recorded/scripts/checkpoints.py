"""Writing, merging and reading checkpoints. Files that are read whole must match byte for byte."""

import tempfile
from pathlib import Path
from typing import Any

from recorder import Scenario, np, ops, save, scenario, tf

GRID = np.arange(24, dtype=np.int32).reshape(4, 6)
TYPES = ["float16", "float32", "float64", "complex64", "complex128", "bool", "int8", "int16", "int64", "uint8"]
TENSORS: dict[str, Any] = {f"layer/{name}": (GRID[:2] - 3).astype(name) for name in TYPES}
TENSORS |= {"words": np.array([b"", b"a\0b", b"long" * 50], object), "scalar": np.float32(2.5)}
TENSORS |= {"empty": np.zeros((0, 3), np.float32)} | {f"many/{n}": np.int32(n) for n in range(8)}
NAMES, DTYPES = list(TENSORS), [tf.as_dtype(value.dtype) for value in TENSORS.values()]
PARTS = {
    "a": (["grid", "grid", "first"], ["4 6 0,1:-", "4 6 1,3:0,2", ""], [GRID[:1], GRID[1:, :2], GRID]),
    "b": (["grid", "whole"], ["4 6 1,3:2,4", "4 6 0,4:-"], [GRID[1:, 2:], GRID]),
}


def restore(prefix: Any, name: str, spec: str = "", dtype: tf.DType = tf.int32) -> Any:
    return ops.RestoreV2(prefix=prefix, tensor_names=[name], shape_and_slices=[spec], dtypes=[dtype])


def save_v2(prefix: Any, names: list[str], specs: list[str], tensors: list[Any]) -> Any:
    return ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=specs, tensors=tensors)


def files(s: Scenario, pattern: str) -> Any:
    return ops.RegexReplace(input=ops.MatchingFiles(pattern=s.path(pattern)), pattern=".*/", rewrite="")


def read_back(s: Scenario, prefix: Any) -> None:
    s.run([restore(prefix, "grid"), restore(prefix, "grid", "4 6 0,2:1,3"), restore(prefix, "whole", "4 6 -:5,1")])
    s.run(restore(prefix, "absent"), fails=True)
    s.run(restore(prefix, "grid", dtype=tf.float32), fails=True)
    s.run(restore(prefix, "grid", "6 4 -:-"), fails=True)


with scenario("SaveV2 of every type") as s:
    prefix = s.path("folder/model")
    for _ in range(2):
        s.run(save_v2(prefix, NAMES, [""] * len(NAMES), list(TENSORS.values())))
    s.run(ops.RestoreV2(prefix=prefix, tensor_names=NAMES, shape_and_slices=[""] * len(NAMES), dtypes=DTYPES))
    s.run([files(s, "folder/*"), ops.ReadFile(filename=prefix + ".data-00000-of-00001")])

with scenario("SaveV2 refuses") as s:
    s.run(save_v2(s.path("model"), ["a", "a"], ["", ""], [1, 2]), fails=True)
    s.run(save_v2(s.path("model"), ["a"], ["4 0,2"], [[1, 2, 3]]), fails=True)
    s.run(save_v2(s.path("model"), ["a"], ["nonsense"], [1]), fails=True)
    s.run(save_v2(s.path("file", b"") + "/model", ["a"], [""], [1]), fails=True)
    s.run(restore(s.path("model"), "a"), fails=True)

with scenario("MergeV2Checkpoints") as s:
    parts, whole = [s.path(f"temporary/{name}") for name in PARTS], s.path("model")
    s.run([save_v2(part, *contents) for part, contents in zip(parts, PARTS.values(), strict=True)])
    with_absent = [*parts, s.path("absent")]
    s.run(ops.MergeV2Checkpoints(checkpoint_prefixes=with_absent, destination_prefix=whole), fails=True)
    s.run(ops.MergeV2Checkpoints(checkpoint_prefixes=with_absent, destination_prefix=whole, allow_missing_files=True))
    s.run(files(s, "*"))
    read_back(s, whole)
    s.run(save_v2(parts[0], ["first"], [""], [1]))
    s.run(ops.MergeV2Checkpoints(checkpoint_prefixes=[whole, parts[0]], destination_prefix=s.path("x")), fails=True)

for writer in ["TensorFlow", "SaveSlices"]:
    with scenario(f"the format V1, written by {writer}") as s, tempfile.TemporaryDirectory() as folder:
        contents = {"types": (NAMES, [""] * len(NAMES), list(TENSORS.values()))}
        contents |= {f"model-{name}": part for name, part in PARTS.items()}
        for name, (names, specs, tensors) in contents.items():
            path = s.path(name) if writer == "SaveSlices" else f"{folder}/{name}"
            saving = ops.SaveSlices(filename=path, tensor_names=names, shapes_and_slices=specs, data=tensors)
            if writer == "SaveSlices":
                s.run(saving)
            else:
                s.session.run(saving)
                s.path(name, Path(folder, name).read_bytes())
        s.run(
            [ops.Restore(file_pattern=s.path("types"), tensor_name=n, dt=t) for n, t in zip(NAMES, DTYPES, strict=True)]
        )
        pattern = s.path("model-?")
        s.run(ops.RestoreSlice(file_pattern=pattern, tensor_name="grid", shape_and_slice="4 6 1,2:1,2", dt=tf.int32))
        read_back(s, pattern)

with scenario("Save") as s:
    s.run(ops.Save(filename=s.path("model"), tensor_names=["grid", "word"], data=[GRID, "text"]))
    s.run([restore(s.path("model"), "grid"), restore(s.path("model"), "word", dtype=tf.string)])
    s.run(ops.Restore(file_pattern=s.path("absent"), tensor_name="grid", dt=tf.int32), fails=True)
    s.run(ops.Restore(file_pattern=s.path("text", b"no table" * 9), tensor_name="grid", dt=tf.int32), fails=True)

save()
