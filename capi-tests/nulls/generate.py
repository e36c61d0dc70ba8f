"""Prints, for nulls.c, a call of each function in the headers, in which any one pointer can be made NULL.

An argument of type `T *` is `valid_T()` if nulls.c defines that. An object that it cannot make is always NULL.
A parameter whose name starts with an underscore is unused, and so may be NULL.
"""

import re
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
INCLUDE = TESTS.parent / "include"
DECLARATION = re.compile(r"^TF_CAPI_EXPORT\s+[^;{]*?(\w+)\(([^;{]*)\);", re.MULTILINE)
DEFINED_BY_PLUGINS = {"SE_InitPlugin", "TF_InitGraph", "TF_InitKernel", "TF_InitPlugin"}
# The objects that exist only during a callback, from which their functions are then called.
PLACES = {
    "TF_OpKernelConstruction": "IN_CREATE",
    "TF_OpKernelContext": "IN_COMPUTE",
    "TF_VariableInfo": "IN_COMPUTE",
    "TF_VariableInputLockHolder": "IN_COMPUTE",
    "TF_ShapeInferenceContext": "IN_SHAPE_RULE",
    "TF_GrapplerItem": "IN_OPTIMIZER",
    "TF_GraphProperties": "IN_OPTIMIZER",
}
# Strings that must mean something for a call to get far, by the parameter's name.
STRINGS = {
    r"op_name|op_type|op_or_function_name": '"Everything"',
    r"oper_name": '"everything"',
    r"device_name|raw_device_name": "CPU(0)",
    r"tags": '"serve"',
    r".*(filename|dirname|folder|path|dir)": "scratch_file()",
}


def parameters(text: str) -> list[tuple[str, str]]:
    """The type and the name of each."""
    found = []
    for parameter in re.findall(r"(?:[^,()]|\([^()]*\))+", " ".join(text.split())):
        if named := re.search(r"\(\*(\w+)\)", parameter) or re.search(r"[ *](\w+)$", parameter.strip()):
            start, end = named.span(1)
            found.append(((named.string[:start] + named.string[end:]).strip(), named[1]))
    return found


def string(function: str, name: str) -> str:
    kind = re.search(r"Attr(?:Tensor(?=Shape))?(String|Int|Float|Bool|Type|Shape|Tensor)(?:32|64)?(List)?", function)
    if name == "attr_name":
        return f'"an_{kind[1]}{kind[2] or ""}"'.lower() if kind else '"an_int"'
    if "_Load" in function and name == "export_dir":
        return 'at_home("capi-tests/models/functions")'
    return next((text for pattern, text in STRINGS.items() if re.fullmatch(pattern, name)), '"x"')


class Headers:
    def __init__(self) -> None:
        self.paths = [p for p in sorted(INCLUDE.rglob("*.h")) if DECLARATION.search(p.read_text())]
        self.text = re.sub(r"/\*.*?\*/", "", "".join(p.read_text() for p in self.paths), flags=re.DOTALL)
        self.callbacks = set(re.findall(r"typedef [^;(]*\(\*(\w+)\)", self.text))
        self.structs = set(re.findall(r"typedef struct (\w+) \{", self.text))
        for original, alias in re.findall(r"typedef (?:struct )?(\w+) (\w+);", self.text):
            for kinds in (self.callbacks, self.structs):
                kinds.update([alias] if original in kinds else [])
        self.objects = set(re.findall(r"typedef struct \w+ (\w+);", self.text)) - self.structs
        self.valid = set(re.findall(r"^VALID\((\w+)\)", (TESTS / "nulls.c").read_text(), flags=re.MULTILINE))

    def object(self, base: str) -> str | None:
        if metric := re.fullmatch(r"TFE_Monitoring(\w+?)(\d|Cell)", base):
            kind, count = metric[1], int(metric[2].replace("Cell", "0"))
            buckets = "valid_TFE_MonitoringBuckets(), " if kind == "Sampler" else ""
            labels = ', "label"' * count
            made = f'TFE_MonitoringNew{kind}{count}("/x", {buckets}inner(), "x"{labels})'
            return f"TFE_MonitoringGetCell{kind}0({made})" if metric[2] == "Cell" else made
        return f"valid_{base}()" if base in self.valid else None

    def argument(self, function: str, kind: str, name: str, holes: list[str]) -> str:
        """An expression for the argument. Each pointer in it is added to `holes`."""

        def hole(value: str, label: str = name, is_object: bool = False) -> str:
            holes.append(f'{{"{label}", {int(is_object)}}}')
            return f"hole == {len(holes) - 1} ? NULL : {value}"

        base, stars = re.sub(r"\b(const|struct|enum)\b|[* ]", "", kind), kind.count("*")
        made = self.object(base)
        if "(" in kind or base in self.callbacks:
            return hole(f"({kind})(void (*)(void))do_nothing")
        if base in ("TF_Output", "TF_Input"):
            oper = hole("valid_TF_Operation()", f"{name}.oper", is_object=stars == 0)
            return hole(f"({kind})room_with(({oper}))") if stars else f"({base}){{{oper}, 0}}"
        if stars == 0:
            return "TF_INT32" if base == "TF_DataType" else f"({base}){{0}}" if base in self.structs else "number"
        if base == "TF_Status" and stars == 1:
            return hole("status")
        if base == "char" and kind.startswith("const"):
            made = string(function, name)
        elif (base, name) == ("void", "handle"):
            made = "dlopen(NULL, RTLD_NOW)"
        elif base in self.objects and not made and stars == 1:
            return "NULL"
        if made and stars == 1:
            return hole(made, is_object=base in self.objects and not name.startswith("_"))
        if made and stars == 2:
            return hole(f"({kind})room_with({hole(made, f'{name}[0]')})")
        return hole(f"({kind})room_with({'room_with(NULL)' if stars > 1 and base not in self.objects else 'NULL'})")


def main() -> None:
    headers, rows = Headers(), []
    lines = [f'#include "{path.relative_to(INCLUDE)}"' for path in headers.paths]
    for function, text in DECLARATION.findall(headers.text):
        holes: list[str] = []
        arguments = [headers.argument(function, kind, name, holes) for kind, name in parameters(text)]
        if function in DEFINED_BY_PLUGINS or not (holes or "NULL" in arguments):
            continue
        place = next((place for base, place in PLACES.items() if re.search(rf"\b{base}\b", text)), "ANYWHERE")
        lines.append(f"static void call_{function}(void) {{ {function}({', '.join(arguments)}); }}")
        rows.append(f'  {{"{function}", call_{function}, {place}, (const Hole[]){{{", ".join([*holes, "{0}"])}}}}},')
    sys.stdout.write("\n".join([*lines, "static const Function FUNCTIONS[] = {", *rows, "};", ""]))


if __name__ == "__main__":
    main()
