"""rewarp in a process that is not its own: signals, exit, fork, crowds of threads, and a hostile disk."""

import contextlib
import os
import pty
import select
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import PROGRAMS, REWARP, SAXPY_PRINTS, rewarp, under

SECOND_PRESS = b"press Ctrl-C again"


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    executable = tmp_path_factory.mktemp("built") / "guest"
    under("nvcc", PROGRAMS / "guest.cu", "-lcuda", "-o", executable)
    return executable


def interrupted(guest, part, again):
    """Presses Ctrl-C on the program's terminal once it waits, and `again` until it ends. Gives its status and output."""
    terminal, theirs = pty.openpty()
    # Tests that run in the background inherit an ignored SIGINT.
    command = ["env", "--default-signal=INT", "setsid", "--ctty", REWARP, "run", "--", guest, part]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as program:
        os.close(theirs)
        output, presses = b"", 0
        # Reading fails once the program has gone.
        with contextlib.suppress(OSError):
            for _ in range(600):
                if select.select([terminal], [], [], 0.1)[0]:
                    output += os.read(terminal, 1000)
                elif b"waiting" in output and (again or presses == 0):
                    presses += os.write(terminal, b"\x03")
            program.kill()
    os.close(terminal)
    return program.returncode, output


def test_ctrl_c_ends_a_long_kernel(guest):
    status, output = interrupted(guest, "stuck", again=False)
    assert status == -signal.SIGINT
    assert SECOND_PRESS not in output


def test_a_second_ctrl_c_ends_a_program_whose_handler_returns(guest):
    status, output = interrupted(guest, "stuck_with_handler", again=True)
    assert status == -signal.SIGINT
    assert output.count(SECOND_PRESS) == 1


def test_one_ctrl_c_is_the_programs_own(guest):
    assert interrupted(guest, "finish_politely", again=False)[0] == 0


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("part", ["carry_on", "own_fault_handler", "leave", "forks", "crowd", "exhaustion"])
def test_guest(guest, part, threads):
    rewarp("run", "--threads", threads, "--memory", "64M", "--", guest, part)


def test_destroying_the_last_context_does_not_hold_up_the_exit(guest):
    assert "ended without waiting for its kernels" in under(guest, "release_and_leave").stderr


def test_destroying_a_context_finishes_a_long_kernel_that_prints(guest):
    done = under(guest, "release_and_print")
    assert (done.stdout, done.stderr) == ("greeting\ndestroyed\n", "")


def test_parallel_test_workers_share_a_cold_cache(saxpy, tmp_path):
    Path("test_many.py").write_text(f"""
import ctypes, subprocess, pytest

@pytest.mark.parametrize("case", range(6))
def test_saxpy(case):
    assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    assert subprocess.check_output([{str(saxpy)!r}], text=True) == {SAXPY_PRINTS!r}
""")
    environment = {"XDG_CACHE_HOME": tmp_path, "CUDA_CACHE_DISABLE": 0, "PYTEST_ADDOPTS": ""}
    assert "6 passed" in under(sys.executable, "-m", "pytest", "-n", "3", env=environment).stdout


def test_a_library_with_kernels_is_opened_and_closed_in_a_loop():
    Path("plugin.cu").write_text("""
__device__ int calls;
__global__ void count() { calls++; }
extern "C" int call() { int seen = 0; count<<<1, 1>>>(); cudaMemcpyFromSymbol(&seen, calls, 4); return seen; }
""")
    under("nvcc", "-shared", "-Xcompiler", "-fPIC,-fno-gnu-unique", "plugin.cu", "-o", "plugin.so")
    script = """
import _ctypes, ctypes, os, pathlib
def held():
    return len(os.listdir("/proc/self/fd")) + pathlib.Path("/proc/self/maps").read_text().count("\\n")
for turn in range(200):
    plugin = ctypes.CDLL("./plugin.so")
    assert (plugin.call(), plugin.call()) == (1, 2)
    _ctypes.dlclose(plugin._handle)
    if turn == 20: early = held()
assert held() < early + 50
"""
    under(sys.executable, "-c", script)


def test_a_limit_on_file_size_costs_only_a_recompile(saxpy, tmp_path):
    environment = {"XDG_CACHE_HOME": tmp_path, "CUDA_CACHE_DISABLE": 0}
    assert under("sh", "-c", 'ulimit -f 1 && exec "$0"', saxpy, env=environment).stdout == SAXPY_PRINTS
    assert under(saxpy, env=environment).stdout == SAXPY_PRINTS


def test_a_write_that_was_cut_short_is_never_read(saxpy, tmp_path):
    environment = {"XDG_CACHE_HOME": tmp_path, "CUDA_CACHE_DISABLE": 0}
    under(saxpy, env=environment)
    entries = [entry for entry in (tmp_path / "rewarp").iterdir() if entry.is_file()]
    for entry in entries:
        os.truncate(shutil.move(entry, entry.with_suffix(".1-1")), 40)
    assert under(saxpy, env=environment).stdout == SAXPY_PRINTS
    assert entries
    assert all(entry.stat().st_size > 40 for entry in entries)


@pytest.mark.parametrize("last_words", [b"", b"\x09\x00"], ids=["idle", "within-a-request"])
def test_the_compiler_ends_when_its_program_hangs_up(last_words):
    ours, theirs = socket.socketpair()
    with ours, theirs, subprocess.Popen([REWARP, "compile-server"], stdin=theirs) as server:
        ours.sendall(last_words)
        ours.close()
        assert server.wait(timeout=60) >= 0
