"""SPIR-V on the command line, and the choice of a backend."""

import re
from pathlib import Path

import pytest
from conftest import ROOT, execute, needs, rewarp

PRINTS = r"""
kernel void report(int n) { printf("%s %v2hlx %ld %5.1f\n", "got", (uint2)(n, 255), (long)n << 40, 2.5f); }
"""
IMAGES = """
kernel void look(global float4 *out, read_only image2d_t levels, read_only image2d_msaa_t samples, sampler_t sampler) {
    out[0] = read_imagef(levels, sampler, out[1].xy, out[1].z) + read_imagef(levels, sampler, out[2].xy, out[2].zw, out[3].xy);
    out[1] = read_imagef(samples, (int2)(1, 2), get_image_num_samples(samples) - get_image_num_mip_levels(levels));
}
"""
AS_TEXT = ["--target=spir64", "-cl-std=CL2.0", "-emit-llvm", "-S", "-o", "-"]
LINKAGE = ROOT / "tests/translation/linkage"
LAUNCHES = """
import ctypes, sys
cuda = ctypes.CDLL("libcuda.so.1")
context, module, kernel, n = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_int(10)
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuModuleLoad(ctypes.byref(module), sys.argv[1].encode()) == 0
assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"report") == 0
assert cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, (ctypes.c_void_p * 1)(ctypes.addressof(n)), None) == 0
assert cuda.cuCtxSynchronize() == 0
"""


@pytest.fixture
def report():
    Path("report.cl").write_text(PRINTS)
    return compiled("report.cl")


@needs("clang-22")
@pytest.mark.parametrize("target", ["spirv", "llvm"])
def test_printf_survives_a_round_trip(report, target):
    rewarp("compile", report, "--target", target, "-o", "written")
    assert rewarp("run", "--", "python3", "-c", LAUNCHES, "written").stdout == f"got a,ff {10 << 40}   2.5\n"


@needs("clang-22")
def test_opencl_input_keeps_its_flavour_unless_told(report):
    assert "spir_kernel" in rewarp("compile", report, "--target", "llvm").stdout
    assert "ptx_kernel" in rewarp("compile", report, "--target", "llvm", "--flavour", "nvvm").stdout


@needs("clang-22")
@pytest.mark.parametrize(
    "options",
    [["--sub-groups"], ["--linkable"], ["--flavour", "spir"], ["--spec-constant", "1=2"], ["--arch", "x", "--target", "spirv"]],
)
def test_an_option_for_another_format_is_refused(report, options):
    assert options[0] in rewarp("compile", report, *options, "-o", "out", status=1).stderr


def compiled(source, triple="spir64", level="-O1"):
    execute("clang-22", f"--target={triple}", "-cl-std=CL2.0", level, "-emit-llvm", "-c", source, "-o", "input.bc")
    return "input.bc"


def round_trip(module, *options):
    """The module as SPIR-V assembly, and as the LLVM IR that this SPIR-V becomes."""
    rewarp("compile", module, "--target", "spirv", *options, "-o", "written.spv")
    execute("spirv-val", "written.spv")
    rewarp("compile", "written.spv", "--target", "llvm", *options, "-o", "written.ll")
    execute("clang-22", "--target=spir64", "-emit-llvm", "-c", "written.ll", "-o", "verified.bc")
    return execute("spirv-dis", "written.spv").stdout, Path("written.ll").read_text()


@needs("clang-22")
@pytest.mark.parametrize("triple, level", [("spir64", "-O2"), ("spir", "-O0")])
@pytest.mark.parametrize(
    "name, feature, instruction, function",
    [
        ("pipes", "pipes", "OpGroupReserveWritePipePackets", "__work_group_reserve_write_pipe"),
        ("enqueue", "device-side enqueue", "OpEnqueueKernel", "__enqueue_kernel_events_varargs"),
    ],
)
def test_what_only_opencl_has_passes_between_its_formats(name, feature, instruction, function, triple, level):
    module = compiled(LINKAGE / f"{name}.cl", triple, level)
    spirv, llvm = round_trip(module)
    assert instruction in spirv
    assert f'@"{function}"(' in llvm
    for source in module, "written.spv":
        for target in "cpu", "ptx", "amdgcn":
            assert f"uses {feature}" in rewarp("compile", source, "--target", target, "-o", "out", status=1).stderr


@needs("clang-22")
@pytest.mark.parametrize("name, linkage", [("library", "Export"), ("caller", "Import")])
def test_imports_and_exports_are_kept_only_when_asked(name, linkage):
    module = compiled(LINKAGE / f"{name}.cl")
    assert "--linkable" in rewarp("compile", module, "--target", "spirv", "-o", "out", status=1).stderr
    spirv, llvm = round_trip(module, "--linkable")
    assert all(f'"{symbol}" {linkage}' in spirv for symbol in ["along", "neighbours", "calls"])
    assert '<2 x float> @"neighbours"(ptr addrspace(3)' in llvm


@needs("clang-22")
def test_a_linkable_kernel_keeps_its_parameters_and_their_metadata():
    Path("kernel.cl").write_text("kernel void k(local int *a, const global short *b, float4 c, constant int *d) { *a = *d; }")
    execute("clang-22", *AS_TEXT, "-cl-kernel-arg-info", "kernel.cl", "-o", "kernel.ll")
    _, llvm = round_trip("kernel.ll", "--linkable")
    assert "!kernel_arg_addr_space !{i32 3, i32 1, i32 0, i32 2}" in llvm
    assert '!kernel_arg_type !{!"int*", !"short*", !"float4", !"int*"}' in llvm
    assert '!kernel_arg_type_qual !{!"", !"const", !"", !"const"}' in llvm
    assert '!kernel_arg_name !{!"a", !"b", !"c", !"d"}' in llvm


@needs("clang-22")
@pytest.mark.parametrize("kind", ["", "kernel"])
def test_a_collective_beside_another_module_needs_sub_groups(kind):
    body = "if (*p > get_sub_group_id()) *p = sub_group_reduce_add(*p); other();"
    Path("sum.cl").write_text(f"void other(void); {kind} void sum(global uint *p) {{ {body} }}")
    module = compiled("sum.cl")
    refused = rewarp("compile", module, "--linkable", "--target", "spirv", "-o", "out", status=1)
    assert "--sub-groups" in refused.stderr
    spirv, llvm = round_trip(module, "--linkable", "--sub-groups")
    assert "OpGroupNonUniformShuffle" in spirv
    assert "sub_group_shuffle" in llvm


@needs("clang-22")
def test_levels_gradients_and_samples_of_images_survive_a_round_trip():
    Path("images.cl").write_text(IMAGES)
    _, llvm = round_trip(compiled("images.cl"))
    symbols = set(re.findall(r"_Z\d+(?:read|get)_image\w+", execute("clang-22", *AS_TEXT, "images.cl").stdout))
    assert len(symbols) == 5
    assert all(f"@{symbol}(" in llvm for symbol in symbols)


def test_a_truncated_module_names_its_word():
    Path("short.spv").write_bytes(bytes.fromhex("03022307 00000100 00000000 09000000 00000000 11000200"))
    assert "at word 5" in rewarp("compile", "short.spv", "--target", "ptx", status=1).stderr


def test_a_missing_opencl_device_is_named():
    starts = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    done = rewarp("run", "--backend", "opencl:absent", "--", "python3", "-c", starts)
    assert done.stdout == "100\n"
    assert "no OpenCL device named `absent`" in done.stderr
