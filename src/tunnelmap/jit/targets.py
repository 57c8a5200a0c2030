"""Compiles a kernel's code with LLVM: into machine code for this processor, or into PTX for a GPU.

PTX comes from LLVM's own back end, so no CUDA toolkit is needed: the driver finishes it for its card.
"""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import binding

from tunnelmap.jit.cache import cached, environment, source_digest
from tunnelmap.jit.code import ENTRY, Code

# A driver takes the PTX of any older architecture.
_ARCHITECTURES = (60, 70, 80, 90)
_COMPILER = source_digest((Path(__file__),))


class HostKernel:
    """A kernel on this processor. It is called with whole numbers, and lets other threads run meanwhile."""

    def __init__(self, name: str, code: Code | Callable[[], Code], sources: tuple[Path, ...] = ()) -> None:
        """Code that depends on the `sources` alone may be a function, which is called only if they changed.

        It is compiled again only if its text has changed too.
        """
        if callable(code):
            origin = source_digest((Path(__file__).parent, *sources))
            text = cached(
                f"{name}-text", f"{_processor()} {origin}", lambda: str(code().module).encode()
            ).decode()
        else:
            text = str(code.module)
        if not _has_fused_multiply_adds():
            # LLVM would call the C library for each. These it takes as a product and a sum.
            text = text.replace("llvm.fma.", "llvm.fmuladd.")
        machine = _host()
        identity = f"{binding.llvm_version_info} {machine.triple} {_processor()} {_COMPILER} {text}"
        content = cached(name, identity, lambda: machine.emit_object(_optimised(text, machine)))
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
        self._engine.add_object_file(binding.ObjectFileRef.from_data(content))
        self._engine.finalize_object()
        self.address = self._engine.get_function_address(ENTRY)
        self._function: Any = None

    def __call__(self, *words: int) -> None:
        if self._function is None:
            self._function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(words))(self.address)
        self._function(*words)


def ptx(name: str, code: Code, capability: int) -> str:
    """For a card of this compute capability, as 80 for sm_80."""
    architecture = max(each for each in _ARCHITECTURES if each <= max(capability, _ARCHITECTURES[0]))
    # The version of PTX that came with CUDA 11.8, which knows all these architectures.
    text, machine = (
        str(code.module),
        _machine("nvptx64-nvidia-cuda", cpu=f"sm_{architecture}", features="+ptx78"),
    )
    identity = f"{binding.llvm_version_info} sm_{architecture} {_COMPILER} {text}"
    return cached(name, identity, lambda: machine.emit_assembly(_optimised(text, machine)).encode()).decode()


def float32_lanes() -> int:
    """One register's worth with AVX-512 or AVX. LLVM splits 8 lanes in two where registers are narrower."""
    return 16 if "+avx512f" in _processor()[1] else 8


def is_reproducible() -> bool:
    """Whether kernels here give the bits that they give on every x86-64 with fused multiply-adds."""
    return binding.get_process_triple().startswith("x86_64") and _has_fused_multiply_adds()


@functools.cache
def _has_fused_multiply_adds() -> bool:
    """A processor's name implies features that are not listed, so LLVM is asked what it would emit."""
    probe = """define float @f(float %x) { %y = call float @llvm.fma.f32(float %x, float %x, float %x)
        ret float %y } declare float @llvm.fma.f32(float, float, float)"""
    return "fmaf" not in _host().emit_assembly(binding.parse_assembly(probe))


@functools.cache
def _processor() -> tuple[str, str]:
    """Its name and features, unless the environment names others."""
    name = environment("CPU_NAME") or binding.get_host_cpu_name()
    own = "" if name == "generic" else binding.get_host_cpu_features().flatten()
    given = environment("CPU_FEATURES")
    return name, own if given is None else given


def _host() -> Any:
    name, features = _processor()
    return _machine(binding.get_process_triple(), cpu=name, features=features, jit=True)


def _machine(triple: str, **options: Any) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(triple).create_target_machine(opt=2, **options)


def _optimised(text: str, machine: Any) -> Any:
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # Kernels are written with the vectors and the unrolling that they need.
    options = binding.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module
