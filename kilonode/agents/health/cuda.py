"""Makes a CUDA context on each GPU, and has it compute numbers that the CPU can check.

That is done in a child process, which may crash or hang, and which takes the driver's memory with it when it ends.
"""

import ctypes
import json
import subprocess
import sys
from contextlib import ExitStack
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from kilonode.core import names

from .problem import Problem, broken

_SECONDS = 100
_BLOCKS, _THREADS, _ROUNDS = 1024, 256, 100_000
_FACTOR, _ADDEND = 1664525, 1013904223
# Each thread takes its own number through the rounds of a linear congruence. The driver compiles this for its GPU.
PTX = f"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry mix(.param .u64 out) {{
    .reg .pred more;
    .reg .u32 block, size, thread, index, value, round;
    .reg .u64 place, offset;
    mov.u32 block, %ctaid.x;
    mov.u32 size, %ntid.x;
    mov.u32 thread, %tid.x;
    mad.lo.u32 index, block, size, thread;
    mov.u32 value, index;
    mov.u32 round, 0;
again:
    mad.lo.u32 value, value, {_FACTOR}, {_ADDEND};
    add.u32 round, round, 1;
    setp.lt.u32 more, round, {_ROUNDS};
    @more bra again;
    ld.param.u64 place, [out];
    cvta.to.global.u64 place, place;
    mul.wide.u32 offset, index, 4;
    add.u64 place, place, offset;
    st.global.u32 [place], value;
    ret;
}}
"""
# Only these of the driver's errors blame the machine. Any other may come from our own calls.
_ERRORS = {214: "UncorrectableEcc", 220: "NvlinkDown", 802: "FabricManagerDown"}


class _DriverError(Exception):
    def __init__(self, function: str, code: int) -> None:
        super().__init__(f"{function} gives CUDA error {code}")
        self.code = code


def check() -> Problem | None:
    top = Path(__file__).parents[__name__.count(".")]
    program = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import main; main()"
    command = [sys.executable, "-IB", "-c", program, str(top)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return broken("Cuda", str(error))
    if done.returncode:
        return broken("Cuda", f"exit status {done.returncode}: {done.stderr[-250:]}")
    found = json.loads(done.stdout.splitlines()[-1])
    return Problem(*found) if found else None


def main() -> None:
    print(json.dumps(exercise(ctypes.CDLL("libcuda.so.1"))))


def exercise(driver: Any) -> Problem | None:
    try:
        _call(driver, "cuInit", 0)
        _call(driver, "cuDeviceGetCount", byref(count := c_int()))
        results = [_compute(driver, index) for index in range(count.value)]
    except _DriverError as error:
        reason = _ERRORS.get(error.code)
        return Problem(names.GPU_DEGRADED, reason, str(error)) if reason else broken("Cuda", str(error))
    right = _expected()
    if not (wrong := ", ".join(str(index) for index, runs in enumerate(results) if runs != {right})):
        return None if results else broken("Cuda", "CUDA shows no GPU")
    if len(set().union(*results)) == 1:
        return broken("Cuda", "every run on every GPU gives the same wrong result, so the program is at fault")
    return Problem(names.GPU_DEGRADED, "WrongResult", f"GPU {wrong} computes wrongly")


def _compute(driver: Any, index: int) -> set[bytes]:
    """The results of two runs."""
    device, context, module, function, memory = c_int(), c_void_p(), c_void_p(), c_void_p(), c_uint64()
    size, results = c_size_t(4 * _BLOCKS * _THREADS), set()
    with ExitStack() as stack:
        _call(driver, "cuDeviceGet", byref(device), index)
        _call(driver, "cuCtxCreate_v2", byref(context), 0, device)
        stack.callback(driver.cuCtxDestroy_v2, context)
        _call(driver, "cuModuleLoadData", byref(module), PTX.encode())
        _call(driver, "cuModuleGetFunction", byref(function), module, b"mix")
        _call(driver, "cuMemAlloc_v2", byref(memory), size)
        parameters = (c_void_p * 1)(ctypes.addressof(memory))
        for _ in range(2):
            _call(driver, "cuMemsetD8_v2", memory, 0, size)
            _call(driver, "cuLaunchKernel", function, _BLOCKS, 1, 1, _THREADS, 1, 1, 0, None, parameters, None)
            _call(driver, "cuCtxSynchronize")
            _call(driver, "cuMemcpyDtoH_v2", result := ctypes.create_string_buffer(size.value), memory, size)
            results.add(result.raw)
    return results


def _expected() -> bytes:
    """All the rounds together are one multiplication and one addition."""
    factor, addend = 1, 0
    for _ in range(_ROUNDS):
        factor, addend = factor * _FACTOR % 2**32, (addend * _FACTOR + _ADDEND) % 2**32
    return b"".join(((factor * index + addend) % 2**32).to_bytes(4, "little") for index in range(_BLOCKS * _THREADS))


def _call(driver: Any, function: str, *arguments: object) -> None:
    if code := getattr(driver, function)(*arguments):
        raise _DriverError(function, code)
