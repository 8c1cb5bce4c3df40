"""Real programs on generated, seeded input. Each takes two or three seconds, or a fifth of that."""

import functools
import random
import sys

from ..core import Command, Context, need

NAMES = ("gcc", "python3", "xz", "sqlite3")

C_FUNCTION = """
long step{n}(struct item *items, int count, long seed)
{{
    long sum = {a};
    for (int i = 0; i < count; i++) {{
        switch ((items[i].key + seed) % {b}) {{
        case 0: sum += mix(items[i].key, {c}); break;
        case 1: items[i].weight *= {a}.5; break;
        case 2: for (int j = 0; j < {b}; j++) items[i].slots[j] += sum >> j; break;
        default: sum ^= mix(sum, items[i].slots[{b}]) / {c};
        }}
        if (items[i].weight > {c} && items[i].next)
            sum += step{callee}(items[i].next, count / {b}, sum);
    }}
    return sum;
}}
"""

C_PRELUDE = """
struct item { long key, slots[32]; double weight; struct item *next; };
static inline long mix(long a, long b) { return (a ^ (b << 7)) * 31 + (a >> 3); }
"""

PYTHON_PROGRAM = """
import collections, difflib, json, random, re, sys
random.seed(1)
for _ in range(int(sys.argv[1])):
    rows = [{"id": i, "name": f"row {random.random():.6f}", "tags": [i % 7]} for i in range(4000)]
    rows = sorted(json.loads(json.dumps(rows)), key=lambda row: row["name"])
    text = " ".join(row["name"] for row in rows)
    collections.Counter(re.findall(r"\\d{3}", text)).most_common(10)
    difflib.SequenceMatcher(None, text[:400], text[400:800], autojunk=False).ratio()
"""

SQL = """
create table t(id integer primary key, k, s);
with recursive n(i) as (select 1 union all select i + 1 from n where i < {rows})
insert into t select i, i * 7919 % 10007, printf('%x', i * 2654435761 % 4294967291) from n;
create index by_s on t(s);
select count(*), sum(c) from (select k, count(distinct substr(s, 1, 3)) c from t group by k);
select count(*) from t a join t b on a.s = b.s where a.s like '%a%';
"""


def gcc(context: Context, scale: int) -> Command:
    numbers = random.Random(1)
    functions = (
        C_FUNCTION.format(
            n=n,
            callee=numbers.randint(0, n),
            a=numbers.randint(1, 999),
            b=numbers.randint(4, 31),
            c=numbers.randint(3, 9999),
        )
        for n in range(25 * scale)
    )
    (context.folder / "large.c").write_text(C_PRELUDE + "".join(functions))
    cc1 = context.run("gcc", "-print-prog-name=cc1").strip()
    return [cc1, "-quiet", "-nostdinc", "-O2", "-g", "large.c", "-o", "large.s"]


def python3(context: Context, scale: int) -> Command:
    return [sys.executable, "-I", "-c", PYTHON_PROGRAM, str(20 * scale)]


def xz(context: Context, scale: int) -> Command:
    numbers = random.Random(1)
    words = [numbers.randbytes(numbers.randint(1, 5)).hex() for _ in range(20000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    text = " ".join(numbers.choices(words, weights, k=80000 * scale))
    (context.folder / "words.txt").write_text(text)
    return ["xz", "-6", "--threads=1", "--keep", "--force", "words.txt"]


def sqlite3(context: Context, scale: int) -> Command:
    return ["sqlite3", "-init", "/dev/null", ":memory:", SQL.format(rows=120000 * scale)]


@functools.cache
def workload(context: Context, name: str) -> Command:
    """Writes the input, and returns the command."""
    need(name)
    prepare = {"gcc": gcc, "python3": python3, "xz": xz, "sqlite3": sqlite3}[name]
    return prepare(context, 1 if context.quick else 5)
