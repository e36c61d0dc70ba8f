"""Writes descriptors.pb, the field names that the text format needs, from an installed TensorFlow.

pip install tensorflow==2.21.0
python src/proto/text/regenerate.py
"""

import importlib
from pathlib import Path
from typing import Any

TABLE = Path(__file__).with_name("descriptors.pb")
ROOTS = ["framework.api_def", "protobuf.config", "protobuf.saved_model", "protobuf.tensorflow_server"]


def add(file: Any, files: Any) -> None:
    """Appends a file's descriptor after those that it imports."""
    if any(known.name == file.name for known in files):
        return
    for imported in file.dependencies:
        add(imported, files)
    descriptor = files.add()
    file.CopyToProto(descriptor)
    descriptor.ClearField("options")


def main() -> None:
    """Rewrites the table."""
    descriptors = importlib.import_module("google.protobuf.descriptor_pb2").FileDescriptorSet()
    for root in ROOTS:
        add(importlib.import_module(f"tensorflow.core.{root}_pb2").DESCRIPTOR, descriptors.file)
    size = TABLE.write_bytes(descriptors.SerializeToString(deterministic=True))
    print(f"{TABLE}: {len(descriptors.file)} files, {size} bytes")


if __name__ == "__main__":
    main()
