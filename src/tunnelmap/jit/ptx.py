"""Compiles a kernel for NVIDIA GPUs, from the same source and through the same lowering as for the CPU.

Numba's LLVM code gets an entry point that finds each thread's arguments, and LLVM's own NVPTX back end
makes PTX of it. So no CUDA toolkit is needed: the driver finishes the PTX for whichever card it has.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import binding, ir

from tunnelmap.jit.compiler import cache_folder, inline, store

ENTRY = "kernel"
_TRIPLE = "nvptx64-nvidia-cuda"
# A driver takes the PTX of any older architecture.
_ARCHITECTURES = (60, 70, 80, 90)
_WORD = ir.IntType(64)


def ptx(function: Callable[..., Any], arguments: Sequence[Any], capability: int) -> str:
    """For a card of this compute capability, as 80 for sm_80. A block of the launch is one warp."""
    architecture = max(each for each in _ARCHITECTURES if each <= max(capability, _ARCHITECTURES[0]))
    signature = tuple(map(numba.typeof, arguments))
    with cache_folder(function, signature) as folder:
        path = folder / f"sm_{architecture}.ptx"
        if path.exists():
            return path.read_text()
        module, machine = binding.parse_assembly(device_code(function, signature)), _machine(architecture)
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=3))
        builder.getModulePassManager().run(module, builder)
        text = str(machine.emit_assembly(module))
        store(path, text.encode())
        return text


def device_code(function: Callable[..., Any], signature: tuple[Any, ...]) -> str:
    """The LLVM module, in which all but the entry point is internal."""
    with cache_folder(function, signature) as folder:
        path = folder / "device.ll"
        if path.exists():
            return path.read_text()
        compiled = _compiled(function, signature)
        # No array of a kernel has an owner, so its references need no counting.
        text = re.sub(r".*call void @NRT_(in|de)cref.*\n", "", compiled.library.get_llvm_str())
        module = _retargeted(text)
        module.link_in(_retargeted(str(_entry(compiled, signature))))
        for each in (*module.functions, *module.global_variables):
            if not each.is_declaration and each.name != ENTRY:
                each.linkage = "internal"
        store(path, str(module).encode())
        return str(module)


def _compiled(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    # Loops that were vectorised for this processor would have to be taken apart again.
    previous, numba.config.LOOP_VECTORIZE = numba.config.LOOP_VECTORIZE, False
    try:
        dispatcher: Any = inline(function)
        dispatcher.compile(signature)
        return dispatcher.overloads[signature]
    finally:
        numba.config.LOOP_VECTORIZE = previous


def _entry(compiled: Any, signature: tuple[Any, ...]) -> Any:
    module, convention = ir.Module(), compiled.target_context.call_conv
    kind = convention.get_function_type(numba.void, signature)
    body = ir.Function(module, kind, compiled.fndesc.mangled_name)
    # Numba's first two parameters point to room for the result and for an exception.
    fields = kind.args[2:]
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [_WORD] * (3 * len(fields))), ENTRY)
    entry.calling_convention = "ptx_kernel"
    builder = ir.IRBuilder(entry.append_basic_block())

    def register(name: str) -> Any:
        read = ir.Function(module, ir.FunctionType(ir.IntType(32), []), f"llvm.nvvm.read.ptx.sreg.{name}")
        return builder.zext(builder.call(read, []), _WORD)

    warp, thread = register("ctaid.x"), register("tid.x")
    values = [builder.alloca(each.pointee) for each in kind.args[:2]]
    for index, field in enumerate(fields):
        first, per_warp, per_thread = entry.args[3 * index : 3 * index + 3]
        if isinstance(field, ir.IntType):
            values.append(builder.trunc(first, field))
            continue
        own = builder.add(first, builder.add(builder.mul(warp, per_warp), builder.mul(thread, per_thread)))
        # Address space 1 is global memory, for which loads are cheaper than through a generic pointer.
        values.append(builder.addrspacecast(builder.inttoptr(own, ir.IntType(8).as_pointer(1)), field))
    builder.call(body, values)
    builder.ret_void()
    return module


def _retargeted(text: str) -> Any:
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = _TRIPLE, str(_machine(_ARCHITECTURES[0]).target_data)
    return module


def _machine(architecture: int) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(_TRIPLE).create_target_machine(cpu=f"sm_{architecture}", opt=3)
