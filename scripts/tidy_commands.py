"""tidy_commands.py BUILD FILE...: splits BUILD/compile_commands.json into BUILD/tidy/N/.

Folder N has the Nth way in which each file is compiled. Given several ways at once, clang-tidy 14
takes every va_list in the later ones for uninitialized. Later ways are kept only for the FILEs, and
only if the preprocessor makes something new of them.
"""

import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

GCC_ONLY = re.compile(r" -fvect-cost-model=\S+")


def preprocessed(entry: dict[str, str]) -> bytes:
    command = re.sub(r" -o \S+ -c ", " -E -P ", entry["command"])
    result = subprocess.run(command, shell=True, cwd=entry["directory"], capture_output=True)
    return result.stdout if result.returncode == 0 else command.encode()


def main(build: Path, files: set[Path]) -> None:
    ways = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        entry["command"] = GCC_ONLY.sub("", entry["command"])
        ways[entry["file"]].append(entry)
    folders = defaultdict(list)
    for file, entries in ways.items():
        distinct = {b"": entries[0]}
        if len(entries) > 1 and Path(file).resolve() in files:
            distinct = {preprocessed(entry): entry for entry in entries}
        for number, entry in enumerate(distinct.values()):
            folders[number].append(entry)
    shutil.rmtree(build / "tidy", ignore_errors=True)
    for number, entries in folders.items():
        folder = build / "tidy" / str(number)
        folder.mkdir(parents=True)
        (folder / "compile_commands.json").write_text(json.dumps(entries, ensure_ascii=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]), {Path(name).resolve() for name in sys.argv[2:]})
