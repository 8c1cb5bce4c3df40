"""Finds the commands that README.md and docs/ show."""

import re
import shlex
from dataclasses import dataclass

from harness import ROOT, commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What may stand before "warpline" on a command line.
LEAD = re.compile(r"(\$ )?(sudo |(mpirun|srun)( -\S+ \d+)* |[A-Z_]+=\S+ )*warpline( |$)")
PLACEHOLDER = re.compile(r"…|^\[|\]$|(^|=)[A-Z]+$|\|")


@dataclass
class Shown:
    text: str
    lead: str  # such as "sudo"
    words: list  # after "warpline", up to any redirection or pipe

    @property
    def command(self):
        return self.words[:1] if self.words[:1] and self.words[0] in commands() else []

    @property
    def is_template(self):
        return any(PLACEHOLDER.search(word) for word in self.words)


def split_page(page):
    """Its prose and its code blocks, by turns."""
    return re.split(r"(?m)^ *```.*\n", page.read_text())


def snippets(page):
    for number, part in enumerate(split_page(page)):
        if number % 2 == 0:
            spans = re.findall(r"`([^`]+)`", part)
            yield from (" ".join(span.replace("\\|", "|").split()) for span in spans)
            continue
        lines = iter(part.replace("\\\n", " ").splitlines())
        for line in lines:
            while LEAD.match(line.strip()) and line.count('"') % 2:
                line += " " + next(lines)
            yield line.strip()


def shown_in(page):
    """Those with "warpline" before them, and those without it that start with options."""
    for text in snippets(page):
        lead = LEAD.match(text)
        if not lead and not (text.split(" ")[0] in commands() and re.search(r"[ \[]--", text)):
            continue
        rest = text[lead.end() if lead else 0 :]
        words = shlex.split(rest, comments=True)
        if "[" not in rest:
            ends = [i for i, word in enumerate(words) if re.fullmatch(r"\d?>+.*|<|\||&&?|;", word)]
            words = words[: min(ends, default=len(words))]
        if lead:
            yield Shown(text, lead[0].removeprefix("$ ").removesuffix("warpline ").strip(), words)
        else:
            yield Shown(text, "", [*words, "…"])
