"""Writes figures.h: the layouts and values in TensorFlow's headers, which layouts.c compares with Millrace's.

Usage: measure.py INCLUDE...   (folders of TensorFlow's headers; the first that has a header wins)

Needs g++, and the Python package libclang, which TensorFlow installs.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clang.cindex import CursorKind, Index, TranslationUnit

HERE = Path(__file__).parent
OURS = HERE.parent.parent / "include"
# Macros that a program compiles into itself, and so are part of the binary interface.
BINDING_MACRO = re.compile(r"\w+_(STRUCT_SIZE|OPS_SIZE|OPS_ABI|OPS_API|MAJOR|MINOR|PATCH)")
PRINTERS = r"""
#include <cstddef>
#include <cstdio>
#define SIZE(type) std::printf("SIZE(%s, %zu, %zu)\n", #type, sizeof(type), alignof(type));
#define FIELD(type, name) \
  std::printf("FIELD(%s, %s, %zu, %zu)\n", #type, #name, offsetof(type, name), sizeof(((type *)0)->name));
#define VALUE(name) std::printf("VALUE(%s, %lld)\n", #name, (long long)(name));
"""


def fields(record: Any, prefix: str = "") -> Iterator[str]:
    for field in record.type.get_canonical().get_fields():
        yield prefix + field.spelling
        inner = field.type.get_canonical().get_declaration()
        if inner.kind in (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL) and inner.is_anonymous():
            yield from fields(inner, f"{prefix}{field.spelling}.")


def questions(parent: Any, files: set[str]) -> Iterator[str]:
    for item in parent.get_children():
        if not item.location.file or item.location.file.name not in files:
            continue
        if item.kind == CursorKind.LINKAGE_SPEC:
            yield from questions(item, files)
        elif item.kind == CursorKind.MACRO_DEFINITION and BINDING_MACRO.fullmatch(item.spelling):
            yield f"VALUE({item.spelling})"
        elif item.kind == CursorKind.ENUM_DECL:
            yield from (f"VALUE({value.spelling})" for value in item.get_children())
        elif item.kind in (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL) and item.is_definition():
            yield f"SIZE({item.type.spelling})"
            yield from (f"FIELD({item.type.spelling}, {name})" for name in fields(item))


def main() -> None:
    folders = [Path(folder).resolve() for folder in sys.argv[1:]] or sys.exit(__doc__)
    names = sorted(str(path.relative_to(OURS)) for path in OURS.rglob("*.h"))
    shared = [name for name in names if any((folder / name).exists() for folder in folders)]
    includes = "".join(f'#include "{name}"\n' for name in shared)
    flags = ["-std=c++17", *(f"-I{folder}" for folder in folders)]
    builtin = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(scratch, "measure.cc"), Path(scratch, "measure")
        source.write_text(includes)
        with_macros = TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
        unit = Index.create().parse(source, [*flags, "-isystem", builtin], options=with_macros)
        files = {str(folder / name) for folder in folders for name in shared}
        lines = "\n".join(dict.fromkeys(questions(unit.cursor, files)))
        source.write_text(f"{includes}{PRINTERS}\nint main() {{\n{lines}\n}}\n")
        subprocess.run(["g++", *flags, "-w", "-o", program, source], check=True)
        figures = subprocess.check_output([program], text=True)
    title = "/* Written by measure.py from TensorFlow's headers, for 64-bit Linux. */\n\n"
    (HERE / "headers.h").write_text(title + includes)
    (HERE / "figures.h").write_text(title + figures)


if __name__ == "__main__":
    main()
