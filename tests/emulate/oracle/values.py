"""The sources that each form is run on: combinations of edge values, then random ones."""

import functools
import hashlib
import math
import struct

CASES = 512

# Exponent and mantissa bits.
FLOATS = dict(f16=(5, 10), bf16=(8, 7), f32=(8, 23), f64=(11, 52))
# Small numbers: the bound of the random ones, and the edges.
SMALL = dict(
    pred=(2, [0, 1]),
    count=(70, [0, 1, 15, 16, 31, 32, 33, 63, 64, 255, 256, 2**31, 2**32 - 1]),
    byte=(70, [0, 1, 8, 31, 32, 33, 63, 64, 255]),
    lane=(32, [0, 31]),
    step=(8, [0, 1, 2**32 - 1, 2**32 - 3, 32]),
    size=(17, [0, 16]),
)


def bits_of(kind):
    """The width of the register that holds this kind of value."""
    if kind in SMALL or kind == "noise" or kind.endswith("x2"):
        return 32
    return 16 if kind.endswith("8") else int(kind[-2:])


def encode(kind, value):
    if kind == "f64":
        return struct.unpack("<Q", struct.pack("<d", value))[0]
    if kind == "f16":
        return struct.unpack("<H", struct.pack("<e", value))[0]
    return struct.unpack("<I", struct.pack("<f", value))[0] >> (16 if kind == "bf16" else 0)


def decode(kind, bits):
    if kind == "bf16":
        return decode("f32", bits << 16)
    code = dict(f16="e", f32="f", f64="d")[kind]
    return struct.unpack("<" + code, bits.to_bytes(struct.calcsize(code), "little"))[0]


@functools.cache
def edges(kind):
    if kind in SMALL:
        return SMALL[kind][1]
    if kind.startswith("near_") or kind == "noise":
        return []
    if kind.endswith("x2"):
        half = edges(kind[:-2])
        return [low | high << 16 for low, high in zip(half, half[3:] + half[:3])]
    if kind in FLOATS:
        exponent, mantissa = FLOATS[kind]
        sign, unit = 1 << (exponent + mantissa), 1 << mantissa
        infinity, one = sign - unit, encode(kind, 1)
        first = [0, sign, one, one | sign, infinity, infinity | sign, infinity | unit >> 1 | 5]
        first += [1, sign | unit - 1, unit, infinity - 1, one - 1, one + 1, sign | infinity | 1]
        values = [0.5, -0.5, 1.5, -2.5, 127.5, -128.5, 255.5, 448, 464, 32768, 57344, 65504]
        if kind != "f16":
            values += [
                65519,
                65520,
                65535.5,
                2.0**-24,
                2.0**-25,
                1.5 * 2**-24,
                2.0**-14,
                3e38,
            ]
            values += [s * 2.0**power for s in (1, -1) for power in (31, 32, 63, 64, -126, -149)]
            values += [1 + 2.0**-power for power in (4, 8, 11, 24)] + [
                1 + 3 * 2.0**-11,
                math.pi,
            ]
        return first + [encode(kind, value) for value in values]
    top = 1 << bits_of(kind)
    values = [0, 1, -1, top // 2, top // 2 - 1, 2, -2, 127, 128, 255, -129, 256, 32767, 65535]
    values += [
        -32769,
        65520,
        2**24 + 1,
        2**31,
        -(2**31) - 1,
        2**32,
        2**53 + 1,
        2**62 + 2**54 + 1,
    ]
    return list(dict.fromkeys(value % top for value in values))


def random_value(kind, noise):
    """`noise` has 256 random bits."""
    if kind in SMALL:
        return noise % SMALL[kind][0]
    if kind.endswith("x2"):
        return random_value(kind[:-2], noise) | random_value(kind[:-2], noise >> 128) << 16
    bits, choice = noise % (1 << bits_of(kind)), noise >> 64 & 0xFFFF
    plain = kind.removeprefix("near_")
    if plain in FLOATS and (plain != kind or choice % 4):
        exponent, mantissa = FLOATS[plain]
        spread = 12 if plain != kind or choice % 4 > 1 or plain == "f16" else 70
        field = (1 << exponent - 1) - 1 - spread // 2 + choice // 4 % spread
        return bits & ~((1 << exponent) - 1 << mantissa) | field << mantissa
    if plain in FLOATS or kind == "noise" or choice % 2:
        return bits
    small = bits >> choice // 4 % bits_of(kind)
    return -small % (1 << bits_of(kind)) if choice & 2 else small


@functools.cache
def column(kind, position, count):
    """The values of the source at `position`, of `count` sources."""
    choices = edges(kind)[: {1: None, 2: 17, 3: 7}.get(count, 4)]
    base = {1: len(choices), 2: 17, 3: 7}.get(count, 4)
    values = []
    for case in range(CASES):
        if choices and case < base ** min(count, 4):
            values.append(choices[case // base ** (position % 4) % base % len(choices)])
        else:
            seed = hashlib.sha256(f"{kind} {position} {case}".encode()).digest()
            values.append(random_value(kind, int.from_bytes(seed, "little")))
    return values
