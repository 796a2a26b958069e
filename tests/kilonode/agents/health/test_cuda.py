"""The check's calls through ctypes, against a driver of C callbacks. No GPU has run its program."""

import ctypes
import re
from array import array
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from types import SimpleNamespace

import pytest

from kilonode.agents.health import cuda

# Beyond 32 bits, as real handles and addresses are.
HANDLE, MEMORY = 0x7F00_0000_1000, 0x7F00_0000_2000


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(cuda, "_BLOCKS", 2)
    monkeypatch.setattr(cuda, "_THREADS", 2)


def driver(gpus=2, errors=None, spoil=lambda gpu, run: 0):
    """With the signatures of cuda.h. It computes round by round, with the constants of the program that it is given."""
    state = SimpleNamespace(gpu=None, run=0, contexts=0, memory=b"")

    def put(pointer, value):
        pointer[0] = value

    def create(context, _flags, device):
        context[0], state.gpu, state.contexts = HANDLE, device, state.contexts + 1

    def load(module, text):
        found = re.search(rb"(?s)value, value, (\d+), (\d+);.*round, (\d+);\s*@more", text)
        module[0], state.constants = HANDLE, [*map(int, found.groups())]

    def launch(function, blocks, _y, _z, threads, _ty, _tz, _shared, _stream, parameters, _extra):
        if (function, c_uint64.from_address(parameters[0]).value) == (HANDLE, MEMORY):
            (factor, addend, rounds), values = state.constants, range(blocks * threads)
            for _ in range(rounds):
                values = [(value * factor + addend) % 2**32 for value in values]
            state.run += 1
            state.memory = array("I", (value ^ spoil(state.gpu, state.run) for value in values)).tobytes()

    functions = {
        "cuInit": ([c_uint], lambda _: None),
        "cuDeviceGetCount": ([POINTER(c_int)], lambda count: put(count, gpus)),
        "cuDeviceGet": ([POINTER(c_int), c_int], put),
        "cuCtxCreate_v2": ([POINTER(c_void_p), c_uint, c_int], create),
        "cuCtxDestroy_v2": ([c_void_p], lambda handle: setattr(state, "contexts", state.contexts - (handle == HANDLE))),
        "cuModuleLoadData": ([POINTER(c_void_p), c_char_p], load),
        "cuModuleGetFunction": ([POINTER(c_void_p), c_void_p, c_char_p], lambda out, module, _: put(out, module)),
        "cuMemAlloc_v2": ([POINTER(c_uint64), c_size_t], lambda memory, _: put(memory, MEMORY)),
        "cuMemsetD8_v2": ([c_uint64, c_ubyte, c_size_t], lambda _, __, size: setattr(state, "memory", bytes(size))),
        "cuLaunchKernel": ([c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), c_void_p], launch),
        "cuCtxSynchronize": ([], lambda: None),
        "cuMemcpyDtoH_v2": ([c_void_p, c_uint64, c_size_t], lambda to, _, size: ctypes.memmove(to, state.memory, size)),
    }
    for name, (arguments, work) in functions.items():

        def call(*values, name=name, work=work):
            if not (code := (errors or {}).get(name, 0)):
                work(*values)
            return code

        setattr(state, name, CFUNCTYPE(c_int, *arguments)(call))
    return state


@pytest.mark.parametrize(
    ("given", "found"),
    [
        ({}, None),
        ({"errors": {"cuInit": 802}}, ("GpuDegraded", "FabricManagerDown")),
        ({"errors": {"cuCtxSynchronize": 214}}, ("GpuDegraded", "UncorrectableEcc")),
        ({"spoil": lambda gpu, run: gpu == 1}, ("GpuDegraded", "WrongResult")),
        ({"gpus": 1, "spoil": lambda gpu, run: run == 2}, ("GpuDegraded", "WrongResult")),
        # Our program is wrong, does not compile, or finds the GPU taken or split.
        ({"spoil": lambda gpu, run: 1}, ("HealthCheckBroken", "Cuda")),
        ({"errors": {"cuModuleLoadData": 218}}, ("HealthCheckBroken", "Cuda")),
        ({"errors": {"cuCtxCreate_v2": 2}}, ("HealthCheckBroken", "Cuda")),
        ({"gpus": 0}, ("HealthCheckBroken", "Cuda")),
    ],
)
def test_bad_hardware_is_told_from_a_check_that_could_not_run(given, found):
    problem = cuda.exercise(library := driver(**given))
    assert (problem and problem[:2], library.contexts) == (found, 0)


def test_a_child_that_cannot_load_the_driver_blames_no_hardware(tmp_path, monkeypatch):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    problem = cuda.check()
    assert problem.condition == "HealthCheckBroken" and "libcuda.so.1" in problem.message
