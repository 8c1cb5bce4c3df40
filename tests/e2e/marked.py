"""Finds the lines that test programs mark with a comment."""

from harness import PROGRAMS


def marked_line(source, name):
    for number, text in enumerate((PROGRAMS / source).read_text().splitlines(), 1):
        if f"/* line: {name} */" in text:
            return number
        if f"/* next line: {name} */" in text:
            return number + 1
    raise LookupError(name)
