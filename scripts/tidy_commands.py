"""Splits BUILD/compile_commands.json for clang-tidy, into BUILD/tidy/N/.

Folder N has the Nth way in which each file is compiled. Given several ways at once, clang-tidy 14
takes every va_list in the later ones for uninitialized.
"""

import json
import re
import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path

GCC_ONLY = re.compile(r" -fvect-cost-model=\S+")


def main(build: Path) -> None:
    ways: Counter[str] = Counter()
    folders = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        entry["command"] = GCC_ONLY.sub("", entry["command"])
        folders[ways[entry["file"]]].append(entry)
        ways[entry["file"]] += 1
    shutil.rmtree(build / "tidy", ignore_errors=True)
    for number, entries in folders.items():
        folder = build / "tidy" / str(number)
        folder.mkdir(parents=True)
        (folder / "compile_commands.json").write_text(json.dumps(entries, ensure_ascii=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
