"""Switches the processor's flushing of subnormal numbers, in this thread."""

import functools

from llvmlite import binding, ir

from tunnelmap.jit.code import ENTRY, INT32, INT64, Code, Memory
from tunnelmap.jit.lanes import Lanes, where
from tunnelmap.jit.targets import HostKernel

# Flush-to-zero and denormals-are-zero in x86's MXCSR, and FZ in Arm's FPCR.
_X86_BITS, _ARM_BITS = 0x8040, 1 << 24


def set_flushing(wanted: bool) -> None:
    """It does nothing on a processor of another kind."""
    _kernel()(int(wanted))


def switch_code(triple: str) -> Code:
    code = Code()

    def intrinsic(name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        kind = ir.FunctionType(result, [each.type for each in arguments])
        return code.builder.call(ir.Function(code.module, kind, f"llvm.{name}"), arguments)

    def switched(mode: Lanes, bits: int) -> Lanes:
        return where(wanted > 0, mode | bits, mode & ~bits)

    with code.function(ENTRY, 1) as (wanted,):
        if triple.startswith("x86_64"):
            word = Memory(code, code.builder.alloca(INT32), INT32, 4)
            word.pointer.type = ir.PointerType()
            intrinsic("x86.sse.stmxcsr", ir.VoidType(), word.pointer)
            word[0] = switched(word[0], _X86_BITS)
            intrinsic("x86.sse.ldmxcsr", ir.VoidType(), word.pointer)
        elif triple.startswith(("aarch64", "arm64")):
            mode = wanted.holding(intrinsic("aarch64.get.fpcr", INT64))
            intrinsic("aarch64.set.fpcr", ir.VoidType(), switched(mode, _ARM_BITS).raw)
    return code


@functools.cache
def _kernel() -> HostKernel:
    return HostKernel("float_mode", switch_code(binding.get_process_triple()))
