"""Changes to an input that mostly keep its format, so that they reach the passes behind the parser.

Each function takes the input, another of the same format to borrow from, and a source of randomness.
"""

import re
import struct
from collections.abc import Callable
from random import Random
from typing import TypeVar

T = TypeVar("T")
EDGES = [value + step for bits in (0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 15, 16, 24, 31, 32, 40, 63, 64)
         for value in (1 << bits,) for step in (-1, 0, 1)] + [-1, -2, -8, -(1 << 31), -(1 << 63)]
TOKEN = re.compile(rb'"[^"\n]*"|[%@!#.$]?[\w$]+|\s+|.', re.DOTALL)
PTX_TYPES = b".b8 .b16 .b32 .b64 .b128 .u8 .u16 .u32 .u64 .s8 .s16 .s32 .s64 .f16 .f16x2 .bf16 .f32 .f64 .pred".split()
PTX_SPACES = b".global .shared .local .const .param .reg".split()
LLVM_TYPES = [*b"i1 i7 i8 i16 i24 i32 i64 i65 i128 i1024 half bfloat float double fp128 ptr {}".split(),
              b"<3 x i8>", b"<4 x i1>", b"<4 x i32>", b"<2 x double>", b"[0 x i32]", b"ptr addrspace(3)"]
# Words that can stand for each other.
KINDS = [
    PTX_TYPES,
    PTX_SPACES,
    LLVM_TYPES,
    b"add sub mul and or xor shl lshr ashr udiv sdiv urem srem".split(),
    b"zext sext trunc bitcast fptosi fptoui sitofp uitofp fpext fptrunc ptrtoint inttoptr addrspacecast".split(),
    b"undef poison null zeroinitializer true false".split(),
]
FATBIN_HEADER, SPIRV_HEADER, SECTION_HEADER = 16, 20, 64


def noise(data: bytes, other: bytes, random: Random) -> bytes:
    """Knows nothing of the format."""
    at, start = random.randint(0, len(data)), random.randint(0, len(other))
    flipped = bytes(byte ^ 1 << random.randrange(8) for byte in data[at : at + 1])
    return random.choice([
        data[:at],
        data[:at] + other[start : start + random.randint(1, 32)] + data[at:],
        *3 * [data[:at] + flipped + data[at + 1 :], data[:at] + random.randbytes(1) + data[at + 1 :]],
    ])


def _rearrange(items: list[T], others: list[T], random: Random) -> list[T]:
    """Drops, repeats, moves or borrows a few neighbouring items."""
    at, to, length = random.randint(0, len(items)), random.randint(0, len(items)), random.choice([1, 1, 1, 2, 5])
    run, rest = items[at : at + length], items[:at] + items[at + length :]
    return random.choice([
        rest,
        items[:to] + run + items[to:],
        rest[:to] + run + rest[to:],
        items[:to] + others[at : at + length] + items[to:],
    ])


def _shape(token: bytes) -> bytes:
    """Equal for `%r1` and `%r7`, for two other names, and for two modifiers."""
    return token.rstrip(b"0123456789") if token[-1:].isdigit() and token[:1] != b"." else token[:1]


def text(data: bytes, other: bytes, random: Random) -> bytes:
    tokens = TOKEN.findall(data)
    words = [at for at, token in enumerate(tokens) if len(token.strip()) > 1 or token.isdigit()]
    way = random.randrange(20)
    if way == 0 or not words:
        return noise(data, other, random)
    if way < 5:
        return b"\n".join(_rearrange(data.split(b"\n"), other.split(b"\n"), random))
    numbers = [at for at in words if tokens[at][:1].isdigit()]
    names = [at for at in words if tokens[at][:1] in b"%@$"]
    of_a_kind = [at for at in words if any(tokens[at] in kind for kind in KINDS)]
    at = random.choice((numbers if way < 9 else names if way < 14 else of_a_kind if way < 18 else words) or words)
    old = tokens[at]
    kinds = [kind for kind in KINDS if old in kind]
    if old[:1].isdigit() or way == 9:
        new = b"%d" % random.choice(EDGES)
    elif kinds:
        new = random.choice(random.choice(kinds))
    else:
        pool = tokens if at in names else tokens + TOKEN.findall(other)
        new = random.choice([token for token in pool if _shape(token) == _shape(old)])
    # A type changed everywhere is more likely to stay consistent.
    everywhere = random.random() < (0.6 if kinds else 0.05)
    return b"".join(new if index == at or everywhere and token == old else token for index, token in enumerate(tokens))


def _field(data: bytes, start: int, length: int, random: Random) -> bytes:
    """Changes an aligned number within a header."""
    size = random.choice([2, 4, 8])
    at = start + random.randrange(length // size) * size
    old = int.from_bytes(data[at : at + size], "little")
    new = random.choice([random.choice(EDGES), old + random.randint(-8, 8), old ^ 1 << random.randrange(16), len(data)])
    return data[:at] + (new % (1 << 8 * size)).to_bytes(size, "little") + data[at + size :]


def fatbin(data: bytes, other: bytes, random: Random) -> bytes:
    way, entries = random.randrange(6), data[FATBIN_HEADER:]
    header_bytes = int.from_bytes(entries[4:8], "little")
    header, payload = entries[:header_bytes], entries[header_bytes:]
    if way == 0:
        return noise(data, other, random)
    if way < 3:
        return _field(data, 0, FATBIN_HEADER + 64, random)
    if way == 3:
        entries += other[FATBIN_HEADER:]
    else:
        mutate = cubin if payload.startswith(b"\x7fELF") else text if payload.isascii() else noise
        payload = mutate(payload, payload, random)
        entries = header[:8] + struct.pack("<Q", len(payload)) + header[16:] + payload
    return data[:8] + struct.pack("<Q", len(entries)) + entries


def cubin(data: bytes, other: bytes, random: Random) -> bytes:
    table, count = int.from_bytes(data[40:48], "little"), int.from_bytes(data[60:62], "little")
    headers = range(table, min(table + count * SECTION_HEADER, len(data) - SECTION_HEADER + 1), SECTION_HEADER)
    way = random.randrange(6)
    if way == 0 or not headers:
        return noise(data, other, random)
    if way < 4:
        return _field(data, random.choice([0, random.choice(headers)]), SECTION_HEADER, random)
    for header in headers:
        start, size = struct.unpack_from("<QQ", data, header + 24)
        source = data[start : start + size].replace(b"\0", b"\n")
        if b".version" in source:
            source = text(source, source, random).replace(b"\n", b"\0")
            return data[: header + 24] + struct.pack("<QQ", len(data), len(source)) + data[header + 40 :] + source
    return noise(data, other, random)


def _instructions(data: bytes) -> list[list[int]]:
    """Each is its opcode, then its operands."""
    body = data[SPIRV_HEADER : len(data) // 4 * 4]
    words, found, at = [word for (word,) in struct.iter_unpack("<I", body)], [], 0
    while at < len(words):
        length = max(words[at] >> 16, 1)
        found.append([words[at] & 0xFFFF, *words[at + 1 : at + length]])
        at += length
    return found


def spirv(data: bytes, other: bytes, random: Random) -> bytes:
    instructions, way = _instructions(data), random.randrange(20)
    if way == 0 or not instructions:
        return noise(data, other, random)
    chosen = random.choice(instructions)
    at = random.randrange(1, len(chosen)) if len(chosen) > 1 else 0
    if way < 4:
        instructions = _rearrange(instructions, _instructions(other), random)
    elif way < 5:
        chosen[1:] = _rearrange(chosen[1:], chosen, random)
    elif way < 8:
        # Related opcodes are neighbours.
        chosen[0] = max(chosen[0] + random.randint(-6, 6), 0) & 0xFFFF
    elif way < 12:
        chosen[-1 if way < 10 else at] = random.choice(EDGES) % (1 << 32)
    elif way < 15:
        chosen[at] = (chosen[at] + random.randint(-4, 4)) % (1 << 32)
    else:
        chosen[at] = random.choice([it[at] for it in instructions if len(it) > at and (way > 17 or it[0] == chosen[0])])
    words = [word for opcode, *rest in instructions for word in (opcode & 0xFFFF | len(rest) + 1 << 16, *rest)]
    return data[:SPIRV_HEADER] + struct.pack(f"<{len(words)}I", *words)


MUTATIONS: dict[str, Callable[[bytes, bytes, Random], bytes]] = {
    "ptx": text, "fatbin": fatbin, "cubin": cubin, "spirv": spirv, "llvm": text, "bitcode": noise,
}
