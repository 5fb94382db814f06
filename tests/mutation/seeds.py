"""The valid inputs that mutation starts from, all made of the project's own test files."""

import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
CASES = TESTS / "translation/cases"
CUDA_CASES = ("block_reduce", "meetings")
COMPRESSIONS = ("none", "speed", "default")


def _made(*command: str | Path, source: bytes = b"") -> list[bytes]:
    """What a command writes to `out`, if it accepts the source. The working folder is a scratch one."""
    Path("in").write_bytes(source)
    return [] if subprocess.run(command, capture_output=True, check=False).returncode else [Path("out").read_bytes()]


def _conformance(each_family: int) -> list[bytes]:
    sys.path.insert(0, str(TESTS / "conformance"))
    from cases import all_cases

    families: dict[str, list[bytes]] = {}
    for case in all_cases(1):
        families.setdefault(case.family, []).append(case.ptx.encode())
    return [text for texts in families.values() for text in random.Random(1).choices(texts, k=each_family)]


def _translated(target: str, sources: list[bytes]) -> list[bytes]:
    command = ("rewarp", "compile", "in", "--target", target, "-o", "out")
    return [seed for source in sources for seed in _made(*command, source=source)]


def _opencl(*flags: str) -> list[bytes]:
    sources = [(path, level) for path in sorted(CASES.glob("*.cl")) for level in ("-O0", "-O2")]
    return [seed for source in sources for seed in _made("clang-22", "-cl-std=CL2.0", *flags, *source, "-o", "out")]


def _written_llvm() -> list[bytes]:
    return [path.read_bytes() for path in sorted(CASES.glob("*.ll"))]


def ptx() -> list[bytes]:
    sources = [*(CASES / f"{name}.cu" for name in CUDA_CASES), TESTS / "programs/advanced/textures.cu"]
    nvcc = ("nvcc", "-ptx", "-arch=sm_86", "-lineinfo", "-I", TESTS / "programs", "-o", "out")
    compiled = [seed for source in sources for seed in _made(*nvcc, source)]
    written = [path.read_bytes() for path in sorted(TESTS.parent.glob("crates/rewarp-ptx/tests/filetests/*.ptx"))]
    return _conformance(100) + 40 * (compiled + _translated("ptx", _written_llvm())[::4]) + 5 * written


def cubin() -> list[bytes]:
    command = ("ptxas", "-arch=sm_86", "-lineinfo", "in", "-o", "out")
    return [seed for source in _conformance(1) for seed in _made(*command, source=source)]


def fatbin() -> list[bytes]:
    images = [("ptx", source) for source in _conformance(1)] + [("elf", source) for source in cubin()[::4]]
    command = ("fatbinary", "--create=out", "--compress-all")
    return [
        seed
        for kind, source in images
        for mode in COMPRESSIONS
        for seed in _made(*command, f"--compress-mode={mode}", f"--image3=kind={kind},sm=86,file=in", source=source)
    ]


def spirv() -> list[bytes]:
    return 3 * _opencl("--target=spirv64", "-c") + _translated("spirv", _written_llvm() + _conformance(1))


def llvm() -> list[bytes]:
    compiled = _opencl("--target=spir64", "-emit-llvm", "-S")
    return 3 * _written_llvm() + compiled + _translated("llvm", _conformance(1))


def bitcode() -> list[bytes]:
    return _opencl("--target=spir64", "-emit-llvm", "-c")


SEEDS: dict[str, Callable[[], list[bytes]]] = {it.__name__: it for it in (ptx, fatbin, cubin, spirv, llvm, bitcode)}
