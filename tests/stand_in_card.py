"""What stands in for a GPU: a driver that runs the kernel's LLVM code on this processor, thread by thread."""

import ctypes
import re
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_uint, c_void_p
from types import SimpleNamespace

from llvmlite import binding

from tunnelmap.jit.code import ENTRY
from tunnelmap.jit.targets import ptx
from tunnelmap.training.engines import cuda, self_check

# The declarations of cuda.h.
PROTOTYPES = {
    "cuModuleLoadData": (POINTER(c_void_p), c_char_p),
    "cuModuleGetFunction": (POINTER(c_void_p), c_void_p, c_char_p),
    "cuLaunchKernel": (c_void_p, *[c_uint] * 7, c_void_p, POINTER(POINTER(c_int64)), c_void_p),
    "cuGetErrorString": (c_int, POINTER(c_char_p)),
}
STREAM = 2**40 + 7


class HostKernel:
    def __init__(self, code):
        code = re.sub(r'call i32 @"llvm.nvvm.read.ptx.sreg.(\w+).x"\(\)', r"load i32, ptr @\1", code)
        code = code.replace("ptx_kernel ", "").replace(" addrspace(1)", "")
        module = binding.parse_assembly(code + "\n@ctaid = global i32 0\n@tid = global i32 0\n")
        machine = binding.Target.from_default_triple().create_target_machine(jit=True)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        self.count = len(list(module.get_function(ENTRY).arguments))
        self.jit = binding.create_mcjit_compiler(module, machine)
        self.run = CFUNCTYPE(None, *[c_int64] * self.count)(self.jit.get_function_address(ENTRY))
        self.block, self.thread = (
            c_int.from_address(self.jit.get_global_value_address(name)) for name in ("ctaid", "tid")
        )


class Card:
    """`status` is what its launches return."""

    def __init__(self, monkeypatch):
        self.by_text, self.modules, self.status = {}, [None], 0
        self.callbacks = {
            name: CFUNCTYPE(c_int, *kinds)(getattr(self, name)) for name, kinds in PROTOTYPES.items()
        }
        # Without their declarations, as ctypes finds them in a library.
        bare = {name: ctypes.cast(each, CFUNCTYPE(c_int)) for name, each in self.callbacks.items()}
        monkeypatch.setattr("tunnelmap.jit.driver.library", lambda: SimpleNamespace(**bare))
        monkeypatch.setattr("torch.cuda.get_device_capability", lambda _: (8, 0))
        monkeypatch.setattr("torch.cuda.current_stream", lambda _: SimpleNamespace(cuda_stream=STREAM))
        monkeypatch.setattr(cuda, "ptx", self.compile)
        cuda.loaded.cache_clear()
        self_check.self_check_failure.cache_clear()

    def compile(self, name, code, capability):
        text = ptx(name, code, capability)
        self.by_text[text.encode()] = str(code.module)
        return text

    def cuModuleLoadData(self, module, text):
        module[0] = len(self.modules)
        self.modules.append(HostKernel(self.by_text[text]))
        self.text = text
        return 0

    def cuModuleGetFunction(self, function, module, name):
        function[0] = module
        return 0 if b".entry %s(" % name in self.text else 500

    def cuLaunchKernel(self, function, blocks, _y, _z, threads, _ty, _tz, shared, stream, parameters, extra):
        if (_y, _z, _ty, _tz, shared, stream, extra) != (1, 1, 1, 1, 0, STREAM, None):
            return 1
        kernel = self.modules[function]
        words = [parameters[index][0] for index in range(kernel.count)]
        for kernel.block.value in range(blocks):
            for kernel.thread.value in reversed(range(threads)):
                kernel.run(*words)
        return self.status

    def cuGetErrorString(self, status, text):
        text[0] = b"an illegal memory access was encountered"
        return 0
