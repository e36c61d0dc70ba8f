"""licences.py TARGET MANIFEST...: prints the licences of all that those Cargo packages are linked with."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

LICENCE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
RULE = "=" * 79


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def linked_packages(target: str, manifest: str) -> list[dict[str, Any]]:
    """Returns the published crates in the package's build, without those that only build or test it."""
    common = ["--locked", "--manifest-path", manifest]
    tree = output("cargo", "tree", *common, "--target", target, "--edges", "normal,no-proc-macro", "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(output("cargo", "metadata", *common, "--format-version", "1", "--filter-platform", target))
    return [each for each in metadata["packages"] if each["source"] and (each["name"], f"v{each['version']}") in linked]


def licence_texts(package: dict[str, Any]) -> list[str]:
    """Returns its licence files, those of the code that it bundles included, or else a note in their place."""
    folder = Path(package["manifest_path"]).parent
    files = [each for each in sorted(folder.rglob("*")) if each.is_file() and LICENCE_FILE.match(each.name)]
    texts = [each.read_text("utf-8", "replace").strip() for each in files if each.suffix != ".rs"]
    authors = ", ".join(package["authors"]) or "its contributors"
    return texts or [f"Copyright {authors}. The crate has no licence file; see {package['repository']}."]


def main(target: str, *manifests: str) -> None:
    users = defaultdict(set)
    for manifest in manifests:
        for package in linked_packages(target, manifest):
            for text in licence_texts(package):
                users[text].add(f"{package['name']} {package['version']} ({package['license']})")
    print("Millrace includes Rust's standard library, copyright The Rust Project Contributors, under the Apache")
    print("License 2.0 in LICENSE, and the crates below. A text that several of them share is given once.")
    for text, names in sorted(users.items(), key=lambda item: sorted(item[1])):
        print("", RULE, *sorted(names), RULE, text, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
