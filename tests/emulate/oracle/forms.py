"""Lists forms of PTX instructions, more of them than exist: capture.py asks ptxas which do.

In a form, `=T` is a result and `$T` a source of the kind T (see values.py). `G` and `S` are the
addresses of 16 bytes of the thread's own in global and shared memory. `W` is the first of its
warp's 4096 shared bytes, which hold eight such sets of 16 bytes for each lane.
"""

from itertools import product

INTEGERS = "u16 u32 u64 s16 s32 s64".split()
BITS = "b16 b32 b64".split()
HALVES = "f16 f16x2 bf16 bf16x2".split()
ROUNDINGS = ".rn .rz .rm .rp".split()
WHOLE = ".rni .rzi .rmi .rpi".split()


def maybe(*modifiers):
    return ["".join(chosen) for chosen in product(*(("", word) for word in modifiers))]


def plain(opcode, kind, sources):
    return f"{opcode}.{kind} ={kind}" + f", ${kind}" * sources


def integers():
    for t in INTEGERS:
        for name in "add sub mul.lo mul.hi div rem min max mul24.lo mul24.hi".split():
            yield plain(name, t, 2)
        for name in "mad.lo mad.hi sad mad24.lo mad24.hi".split():
            yield plain(name, t, 3)
        yield from (plain(name, t, 1) for name in ("abs", "neg"))
        wide = f"{t[0]}{2 * int(t[1:])}"
        if t[1:] != "64":
            yield f"mul.wide.{t} ={wide}, ${t}, ${t}"
            yield f"mad.wide.{t} ={wide}, ${t}, ${t}, ${wide}"
        yield f"shr.{t} ={t}, ${t}, $count"
        yield from (f"bfind{m}.{t} =u32, ${t}" for m in maybe(".shiftamt"))
        yield f"bfe.{t} ={t}, ${t}, $byte, $byte"
        for name in "add", "sub":
            yield "; ".join(plain(name + end, t, 2) for end in (".cc", "c.cc", "c"))
        yield "; ".join(plain(m, t, 3) for m in ("mad.lo.cc", "madc.hi.cc", "madc.lo"))
    yield from (plain(name, "s32", 2) for name in "add.sat sub.sat min.relu max.relu".split())
    yield plain("mad.hi.sat", "s32", 3)
    for name, t in product("add min max min.relu max.relu".split(), ("u16x2", "s16x2")):
        yield f"{name}.{t} =b32, $b32, $b32"
    for name, a, b in product(("dp4a", "dp2a.lo", "dp2a.hi"), *[("u32", "s32")] * 2):
        yield f"{name}.{a}.{b} =b32, $b32, $b32, $b32"


def bits():
    for t in BITS + ["pred"]:
        yield from (plain(name, t, 2) for name in ("and", "or", "xor"))
        yield from (plain(name, t, 1) for name in ("not", "cnot", "brev", "mov"))
    for t in BITS:
        yield from (f"{name}.{t} ={t}, ${t}, $count" for name in ("shl", "shr"))
        yield from (f"{name}.{t} =u32, ${t}" for name in ("popc", "clz"))
        yield f"bfi.{t} ={t}, ${t}, ${t}, $byte, $byte"
    for mode in "clamp", "wrap":
        yield from (f"shf.{side}.{mode}.b32 =b32, $b32, $b32, $count" for side in "lr")
        yield f"bmsk.{mode}.b32 =b32, $count, $count"
        yield from (f"szext.{mode}.{t} =b32, $b32, $count" for t in ("u32", "s32"))
    for mode in "", ".f4e", ".b4e", ".rc8", ".ecl", ".ecr", ".rc16":
        yield f"prmt.b32{mode} =b32, $b32, $b32, $b32"
    yield from (f"lop3.b32 =b32, $b32, $b32, $b32, {table}" for table in (0x1A, 0x96, 0xE8, 0x47))
    yield "fns.b32 =b32, $b32, $lane, $step"
    for whole, part, count in ("b64", "b32", 2), ("b32", "b16", 2), ("b64", "b16", 4):
        yield f"mov.{whole} ={whole}, {{{', '.join([f'${part}'] * count)}}}"
        yield f"mov.{whole} {{{', '.join([f'={part}'] * count)}}}, ${whole}"


def floats():
    for t, rounding, flags in product(("f32", "f64"), ROUNDINGS, maybe(".ftz", ".sat")):
        for name, sources in dict(add=2, sub=2, mul=2, div=2, fma=3, rcp=1, sqrt=1).items():
            if ".sat" not in flags or rounding == ".rn":
                yield plain(name + rounding + flags, t, sources)
    for t, flags in product(["f32", "f64"] + HALVES, maybe(".ftz")):
        yield from (plain(name + flags, t, 1) for name in ("abs", "neg"))
        for name, more in product(("min", "max"), maybe(".NaN", ".xorsign.abs")):
            yield plain(name + flags + more, t, 2)
        for name in "rcp sqrt rsqrt sin cos lg2 ex2 tanh".split():
            yield plain(f"{name}.approx{flags}", t, 1)
        yield from (plain(f"div.{way}{flags}", t, 2) for way in ("approx", "full"))
    for t, flags in product(HALVES, maybe(".ftz", ".sat", ".relu")):
        for name, sources in dict(add=2, sub=2, mul=2, fma=3).items():
            yield plain(f"{name}.rn{flags}", t, sources)
    for t in "f32", "f64":
        yield plain("copysign", t, 2)
        yield plain("mad.rn", t, 3)
        for test in "finite infinite number notanumber normal subnormal".split():
            yield f"testp.{test}.{t} =pred, ${t}"


def comparisons():
    tests = "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan".split()
    for t, flags in product(INTEGERS + BITS + ["f32", "f64"] + HALVES, maybe(".ftz")):
        both = "=pred|=pred" if t.endswith("x2") else "=pred"
        yield from (f"setp.{test}{flags}.{t} {both}, ${t}, ${t}" for test in tests)
        for result in "u32", "s32", "f32", "f16", "bf16", "f16x2", "bf16x2", "u16":
            yield f"set.eq{flags}.{result}.{t} ={result}, ${t}, ${t}"
        for selector in "s32", "f32":
            yield f"slct{flags}.{t}.{selector} ={t}, ${t}, ${t}, ${selector}"
        yield f"selp{flags}.{t} ={t}, ${t}, ${t}, $pred"
    for logic, t in product(("and", "or", "xor"), ("s32", "f32")):
        yield f"setp.lt.{logic}.{t} =pred|=pred, ${t}, ${t}, !$pred"
        yield f"set.ge.{logic}.u32.{t} =u32, ${t}, ${t}, $pred"


def conversions():
    whole, real = ["u8", "s8"] + INTEGERS, "f16 bf16 f32 f64".split()
    for to, source, flags in product(whole, whole, maybe(".sat")):
        yield f"cvt{flags}.{to}.{source} ={to}, ${source}"
    for a, b in product(whole, real):
        yield from (f"cvt{rounding}.{b}.{a} ={b}, ${a}" for rounding in ROUNDINGS + [".rn.sat"])
        yield from (f"cvt{rounding}.{a}.{b} ={a}, ${b}" for rounding in WHOLE + [".rpi.ftz"])
    for to, source, rounding in product(real, real, [""] + ROUNDINGS + WHOLE):
        for flags in maybe(".ftz", ".sat") if rounding in ("", ".rn", ".rp", ".rpi") else [""]:
            yield f"cvt{rounding}{flags}.{to}.{source} ={to}, ${source}"
    for rounding, flags in product((".rn", ".rz", ".rna"), maybe(".relu", ".satfinite")):
        yield f"cvt{rounding}{flags}.tf32.f32 =b32, $f32"
        for to in ("f16", "bf16") if flags else ():
            yield f"cvt{rounding}{flags}.{to}.f32 ={to}, $f32"
        for to in "f16x2", "bf16x2":
            yield f"cvt{rounding}{flags}.{to}.f32 ={to}, $f32, $f32"
        for small in "e4m3x2", "e5m2x2":
            yield f"cvt{rounding}{flags}.{small}.f32 =b16, $f32, $f32"
            yield f"cvt{rounding}{flags}.{small}.f16x2 =b16, $f16x2"
            yield f"cvt{rounding}{flags}.f16x2.{small} =f16x2, $b16"
    yield from (f"cvt.pack.sat.{t}.s32 =b32, $s32, $s32" for t in ("u16", "s16"))
    yield from (
        f"cvt.pack.sat.{t}.s32.b32 =b32, $s32, $s32, $b32" for t in ("u8", "s8", "u4", "s4")
    )
    # Registers may be wider than the types.
    yield from ("cvt.s8.s32 =b64, $b32", "cvt.u16.s8 =b32, $b32", "cvt.s64.s16 =b64, $b64")
    yield "cvt.rzi.s16.f32 =b32, $f32"


def memory():
    for space, at in ("global", "[G]"), ("shared", "[S]"):
        fill = f"st.{space}.v2.b64 {at}, {{$b64, $b64}}"
        for t, row in product("u8 s8 u16 s16 u32 s32".split(), ("b32", "b64")):
            yield f"{fill}; ld.{space}.{t} ={row}, {at}"
            yield f"{fill}; st.{space}.{t} {at}, ${row}; ld.{space}.b64 =b64, {at}"
        for t in "s8", "u16", "b32":
            yield f"{fill}; ld.{space}.v4.{t} {{=b32, =b32, =b32, =b32}}, {at}"
        names = "add and or xor exch inc dec min max add.noftz cas".split()
        for name, t in product(names, INTEGERS + BITS + ["f32", "f64"] + HALVES):
            size = 32 if t.endswith("x2") else int(t[-2:])
            values = f"${t}, ${t}" if name == "cas" else f"${t}"
            yield (
                f"st.{space}.b{size} {at}, ${t}; atom.{space}.{name}.{t} ={t}, {at}, {values}; "
                f"ld.{space}.b{size} ={t}, {at}"
            )
    for size, used in (4, ""), (8, ""), (16, ""), (16, ", $size"), (16, ", $pred"):
        yield (
            "st.shared.v2.b64 [S], {$b64, $b64}; st.global.v2.b64 [G], {$b64, $b64}; membar.gl; "
            f"cp.async.ca.shared.global [S], [G], {size}{used}; cp.async.wait_all; "
            "ld.shared.v2.b64 {=b64, =b64}, [S]"
        )


def warps():
    for mode in "up", "down", "bfly", "idx":
        yield f"shfl.sync.{mode}.b32 =b32|=pred, $b32, $count, $b32, -1"
        yield f"shfl.sync.{mode}.b32 =b32|=pred, $b32, 3, {0x1800 if mode == 'up' else 0x181F}, -1"
    yield from (f"vote.sync.{mode}.pred =pred, $pred, -1" for mode in ("all", "any", "uni"))
    yield "vote.sync.ballot.b32 =b32, !$pred, -1"
    for t in "b32", "b64":
        yield f"match.any.sync.{t} =b32, ${t}, -1"
        yield f"match.all.sync.{t} =b32|=pred, ${t}, -1"
    for name, t in product("add min max and or xor".split(), ("u32", "s32", "b32")):
        yield f"redux.sync.{name}.{t} ={t}, ${t}, -1"
    yield "elect.sync =b32|=pred, -1"
    yield "bar.red.popc.u32 =u32, 0, $pred"
    yield from (f"bar.red.{logic}.pred =pred, 0, $pred" for logic in ("and", "or"))
    for name in "laneid tid.x ntid.x ctaid.x nctaid.x".split():
        yield f"mov.u32 =u32, %{name}"
    yield from (f"mov.u32 =u32, %lanemask_{test}" for test in "eq lt le gt ge".split())


def vector(item, count):
    return "{" + ", ".join([item] * count) + "}"


SIZES = dict(f16=16, bf16=16, tf32=32, f32=32, f64=64, s32=32, s8=8, u8=8, s4=4, u4=4, b1=1)


def fragment(sign, kind, elements):
    packed = {"f16": "near_f16x2", "bf16": "near_bf16x2", "tf32": "near_f32", "f32": "near_f32"}
    row = "near_f64" if kind == "f64" else packed.get(kind, "s32" if kind == "s32" else "noise")
    return vector(sign + row, max(elements * SIZES[kind] // 32 // max(SIZES[kind], 32), 1))


PRODUCTS = [
    ("f16", "f16"),
    ("f32", "f16"),
    ("f32", "bf16"),
    ("f32", "tf32"),
    ("f64", "f64"),
    *(("s32", kind) for kind in "s8 u8 s4 u4 b1".split()),
]


def matrices():
    meet = "bar.warp.sync -1"
    for count, turn in product((1, 2, 4), maybe(".trans")):
        shape = f"sync.aligned.m8n8.x{count}{turn}.shared.b16"
        fill = f"st.shared.v4.b32 [S], {vector('$noise', 4)}; {meet}"
        yield f"{fill}; ldmatrix.{shape} {vector('=b32', count)}, [S]; {meet}"
        yield (
            f"{fill}; stmatrix.{shape} [S], {vector('$noise', count)}; {meet}; "
            f"ld.shared.v4.b32 {vector('=b32', 4)}, [S]"
        )
    yield "movmatrix.sync.aligned.m8n8.trans.b16 =b32, $noise"
    for (total, part), m, k in product(PRODUCTS, (8, 16), (4, 8, 16, 32, 64, 128, 256)):
        if m * k * SIZES[part] > 16 * 16 * 64 or (m, part) == (8, "f16"):
            continue
        for flags in (".xor.popc", ".and.popc") if part == "b1" else maybe(".satfinite"):
            before, after = ("", flags) if part == "b1" else (flags, "")
            form = (
                f"mma.sync.aligned.m{m}n8k{k}.row.col{before}.{total}.{part}.{part}.{total}{after} "
                f"{fragment('=', total, m * 8)}, {fragment('$', part, m * k)}, "
                f"{fragment('$', part, 8 * k)}, {fragment('$', total, m * 8)}"
            )
            yield form
            if "near_" in form and k == 16:
                yield form.replace("$near_", "$")
    yield from warp_matrices(meet)


def warp_matrices(meet):
    """The fragments of wmma are opaque, so a form goes from memory to memory."""
    shapes = [(16, 16, 16), (32, 8, 16), (8, 32, 16), (16, 16, 8), (8, 8, 4), (8, 8, 32)]
    layouts = ("row", "col"), ("col", "row")
    for (total, part), (m, n, k), (one, other) in product(PRODUCTS[:-1], shapes, layouts):

        def registers(name, kind, elements):
            count = fragment("", kind, elements).count(",") + 1
            count = 8 if kind == "f16" and name != "c" else count
            return "{" + ", ".join(f"{name}{i}" for i in range(count)) + "}"

        def fill(offset, kind):
            item = fragment("$", kind, 1)[1:-1]
            size, count = (64, 2) if kind == "f64" else (32, 4)
            return f"st.shared.v{count}.b{size} [S+{offset}], {vector(item, count)}"

        a, b = registers("a", part, m * k), registers("b", part, n * k)
        c = registers("c", total, m * n)
        shape = f"sync.aligned.m{m}n{n}k{k}"
        types = f"{total}.{total}" if part == "f16" else f"{total}.{part}.{part}.{total}"
        floats = "b64" if part == "f64" else "b32"
        steps = [fill(offset, part) for offset in range(0, 2048, 512)]
        steps += [fill(offset, total) for offset in (2048, 2560)]
        steps += [
            meet,
            f".reg .{floats} a<8>, b<8>, c<8>",
            f"wmma.load.a.{shape}.{one}.shared.{part} {a}, [W], {k if one == 'row' else m}",
            f"wmma.load.b.{shape}.{other}.shared.{part} {b}, [W+1024]",
            f"wmma.load.c.{shape}.{one}.shared.{total} {c}, [W+2048]",
            f"wmma.mma.sync.aligned.{one}.{other}.m{m}n{n}k{k}.{types} {c}, {a}, {b}, {c}",
            meet,
            f"wmma.store.d.{shape}.{other}.shared.{total} [W+2048], {c}",
            meet,
            f"ld.shared.v4.b32 {vector('=b32', 4)}, [S+2048]",
            meet,
        ]
        yield "; ".join(steps)


def candidates():
    groups = integers, bits, floats, comparisons, conversions, memory, warps, matrices
    return list(dict.fromkeys(form for group in groups for form in group()))
