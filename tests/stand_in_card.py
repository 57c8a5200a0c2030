"""What stands in for a GPU: a driver that runs the kernel's LLVM code on this processor.

A warp's threads are coroutines. Each runs alone until it must wait for the others, so they are as far apart
as a card could ever let them be. The first and the last thread take turns to lead.
"""

import ctypes
import platform
import re
import threading
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_uint, c_void_p
from types import SimpleNamespace

import numpy as np
import pytest
from llvmlite import binding

from tunnelmap.jit.targets import ptx
from tunnelmap.training.engines import cuda, self_check

# The declarations of cuda.h.
PROTOTYPES = {
    "cuModuleLoadData": (POINTER(c_void_p), c_char_p),
    "cuModuleGetFunction": (POINTER(c_void_p), c_void_p, c_char_p),
    "cuCtxGetDevice": (POINTER(c_int),),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuFuncSetAttribute": (c_void_p, c_int, c_int),
    "cuLaunchKernel": (c_void_p, *[c_uint] * 7, c_void_p, POINTER(POINTER(c_int64)), c_void_p),
    "cuGetErrorString": (c_int, POINTER(c_char_p)),
}
STREAM = 2**40 + 7


# Saves the registers that a callee must keep, and continues on another stack.
SWITCH = """.text; switch_stacks: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
mov %rsp, (%rdi); mov %rsi, %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret"""
RUNTIME = """
@ctaid = global i32 0
@tid = global i32 0
@stride = global i32 0
@words = global [7 x i64] zeroinitializer
@stacks = global [33 x ptr] zeroinitializer
@offered = global [32 x float] zeroinitializer
declare void @switch_stacks(ptr, ptr)

define void @hand_over(i32 %from, i32 %to) {
  %mine = getelementptr ptr, ptr @stacks, i32 %from
  %theirs = getelementptr ptr, ptr @stacks, i32 %to
  %stack = load ptr, ptr %theirs
  store i32 %to, ptr @tid
  call void @switch_stacks(ptr %mine, ptr %stack)
  ret void
}
define void @"card.bar.warp.sync"(i32 %mask) {
  %thread = load i32, ptr @tid
  %stride = load i32, ptr @stride
  %sum = add i32 %thread, %stride
  %next = and i32 %sum, 31
  call void @hand_over(i32 %thread, i32 %next)
  ret void
}
define float @"card.shfl.sync.bfly.f32"(i32 %mask, float %value, i32 %flipped, i32 %clamp) {
  %thread = load i32, ptr @tid
  %other = xor i32 %thread, %flipped
  %mine = getelementptr float, ptr @offered, i32 %thread
  %theirs = getelementptr float, ptr @offered, i32 %other
  store float %value, ptr %mine
  call void @"card.bar.warp.sync"(i32 %mask)
  %found = load float, ptr %theirs
  call void @"card.bar.warp.sync"(i32 %mask)
  ret float %found
}
define i32 @"card.shfl.sync.idx.i32"(i32 %mask, i32 %value, i32 %other, i32 %clamp) {
  %thread = load i32, ptr @tid
  %flipped = xor i32 %thread, %other
  %bits = bitcast i32 %value to float
  %found = call float @"card.shfl.sync.bfly.f32"(i32 %mask, float %bits, i32 %flipped, i32 %clamp)
  %number = bitcast float %found to i32
  ret i32 %number
}
define i32 @"card.vote.ballot.sync"(i32 %mask, i1 %holds) {
  %thread = load i32, ptr @tid
  %mine = getelementptr i32, ptr @offered, i32 %thread
  %own = zext i1 %holds to i32
  store i32 %own, ptr %mine
  call void @"card.bar.warp.sync"(i32 %mask)
  %all = load <32 x i32>, ptr @offered, align 4
  call void @"card.bar.warp.sync"(i32 %mask)
  %flags = trunc <32 x i32> %all to <32 x i1>
  %bits = bitcast <32 x i1> %flags to i32
  ret i32 %bits
}
define void @one_thread() {
  LOADS
  call void @kernel(ARGUMENTS)
  call void @"card.bar.warp.sync"(i32 -1)
  %thread = load i32, ptr @tid
  call void @hand_over(i32 %thread, i32 32)
  unreachable
}
"""
RUNTIME = RUNTIME.replace(
    "LOADS", "\n".join(f"%w{k} = load i64, ptr getelementptr (i64, ptr @words, i32 {k})" for k in range(7))
).replace("ARGUMENTS", ", ".join(f"i64 %w{k}" for k in range(7)))
# As on an H100.
ON_CHIP_WORDS = 227 * 256
DEVICE = 3


class HostKernel:
    def __init__(self, code):
        code = re.sub(r'call i32 @"llvm.nvvm.read.ptx.sreg.(\w+).x"\(\)', r"load i32, ptr @\1", code)
        code = re.sub(r"(?m)^declare .*llvm.nvvm.*$", "", code).replace("llvm.nvvm.", "card.")
        # An address on the chip counts from 0, so one that is used in the wrong space leads nowhere.
        code = re.sub(r'ptrtoint .*@"on_chip" to i64', "add i64 0, 0", code)
        code = re.sub(
            r"inttoptr (i64 \S+) to ptr addrspace\(3\)", r"getelementptr i8, ptr @on_chip, \1", code
        )
        code = re.sub(r" addrspace\(\d\)", "", code)
        code = re.sub(r'(?m)^@"on_chip".*', f"@on_chip = global [{2 * ON_CHIP_WORDS} x i32] undef", code)
        assembly = "".join(f'module asm "{line}"\n' for line in SWITCH.splitlines())
        binding.initialize_native_asmparser()
        module = binding.parse_assembly(code.replace("ptx_kernel ", "") + "\n" + assembly + RUNTIME)
        machine = binding.Target.from_default_triple().create_target_machine(jit=True)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        self.jit = binding.create_mcjit_compiler(module, machine)
        self.jit.finalize_object()
        self.memory = np.zeros((32, 2**14), np.int64)

    def array(self, name, kind, size):
        return np.ctypeslib.as_array((kind * size).from_address(self.jit.get_global_value_address(name)))

    def run(self, words, blocks, shared_bytes):
        """Whether it kept within the memory on the chip that it was given."""
        hand_over = CFUNCTYPE(None, c_int, c_int)(self.jit.get_function_address("hand_over"))
        on_chip, self.array("words", c_int64, 7)[:] = self.array("on_chip", c_int, 2 * ON_CHIP_WORDS), words
        # Under six saved registers lies the address that a thread starts at, aligned as after a call.
        top = -10 - self.memory.ctypes.data % 16 // 8
        for block in range(blocks):
            # All ones are a NaN, and an index out of range.
            on_chip[:] = -1
            self.memory[:, top] = self.jit.get_function_address("one_thread")
            self.array("stacks", c_int64, 32)[:] = [row[top - 6 :].ctypes.data for row in self.memory]
            self.array("ctaid", c_int, 1)[0], self.array("stride", c_int, 1)[0] = block, (1, -1)[block % 2]
            hand_over(32, (0, 31)[block % 2])
            if (on_chip[shared_bytes // 4 :] != -1).any():
                return False
        return True


class Card:
    """`status` is what its launches return."""

    def __init__(self, monkeypatch):
        if platform.machine() != "x86_64":
            pytest.skip("the stand-in for a GPU needs x86-64")
        self.by_text, self.modules, self.status = {}, [None], 0
        self.launches, self.lock, self.granted = [], threading.Lock(), {}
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

    def cuCtxGetDevice(self, device):
        device[0] = DEVICE
        return 0

    def cuDeviceGetAttribute(self, value, attribute, device):
        value[0] = 4 * ON_CHIP_WORDS
        return 0 if (attribute, device) == (97, DEVICE) else 1

    def cuFuncSetAttribute(self, function, attribute, value):
        self.granted[function] = value
        return 0 if attribute == 8 and value <= 4 * ON_CHIP_WORDS else 1

    def cuLaunchKernel(self, function, blocks, _y, _z, threads, _ty, _tz, shared, stream, parameters, extra):
        is_one_warp = (_y, _z, threads, _ty, _tz, stream, extra) == (1, 1, 32, 1, 1, STREAM, None)
        if not is_one_warp or shared > self.granted.get(function, 48 * 1024):
            return 1
        with self.lock:
            self.launches.append((blocks, shared))
            is_within = self.modules[function].run([parameters[k][0] for k in range(7)], blocks, shared)
        return self.status if is_within else 700

    def cuGetErrorString(self, status, text):
        text[0] = b"an illegal memory access was encountered"
        return 0
