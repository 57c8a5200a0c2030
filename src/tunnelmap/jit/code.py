"""The functions, loops and memory of a kernel that is being written, for the processor or for a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from llvmlite import ir

from tunnelmap.jit.lanes import CACHE_LINE, Lanes, Operand, where

ENTRY = "kernel"
WARP = 32
INT32, INT64, FLOAT32, FLOAT64 = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()
_ALL_THREADS = INT32(-1)
# LLVM's numbers for a GPU's address spaces.
_MAIN_MEMORY, _ON_CHIP = 1, 3


def vector(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes) if lanes > 1 else element


class Variable(Lanes):
    """A value that loops and branches can change. Each use reads what it holds at that point."""

    @property
    def raw(self) -> Any:
        return self.builder.load(self._raw)

    @property
    def kind(self) -> Any:
        return self._raw.allocated_type

    def set(self, value: Operand) -> None:
        self.builder.store(self.like(value).raw, self._raw)

    def now(self) -> Lanes:
        return self.holding(self.raw)

    def __iadd__(self, other: Operand) -> Self:
        self.set(self + other)
        return self


@dataclass(frozen=True)
class Memory:
    """Items of one `kind`, `pitch` bytes apart. Indices are not checked, and adding moves the start."""

    code: Code
    pointer: Any
    kind: Any
    pitch: int

    def __add__(self, index: Lanes | int) -> Memory:
        offset = (self.code.integer(index) * self.pitch).raw
        return replace(
            self, pointer=self.code.builder.gep(self.pointer, [offset], source_etype=ir.IntType(8))
        )

    def __getitem__(self, index: Lanes | int) -> Lanes:
        """Integers are read as 64 bits wide."""
        builder = self.code.builder
        value = Lanes(builder, builder.load((self + index).pointer, typ=self.kind, align=self._alignment))
        return value.to(INT64) if self.kind == INT32 else value

    def __setitem__(self, index: Lanes | int, value: Operand) -> None:
        typed = self.code.constant(self.kind, 0)
        value = value.to(typed.element) if isinstance(value, Lanes) else value
        self.code.builder.store(typed.like(value).raw, (self + index).pointer, align=self._alignment)

    @property
    def _alignment(self) -> int:
        return _bytes(getattr(self.kind, "element", self.kind))


def _bytes(kind: Any) -> int:
    if isinstance(kind, ir.VectorType):
        return int(kind.count * _bytes(kind.element))
    return 4 if kind in (INT32, FLOAT32) else 8


class Code:
    """A module of functions that take 64-bit words, which are addresses or counts, and return nothing.

    On a GPU, a block is one warp, whose threads work together. On the processor there is only one thread.
    """

    def __init__(self, on_gpu: bool = False) -> None:
        self.on_gpu, self.threads = on_gpu, WARP if on_gpu else 1
        self.module = ir.Module()
        self.builder: Any = None

    @contextmanager
    def function(self, name: str, words: int) -> Iterator[list[Lanes]]:
        """Yields the arguments. The function named ENTRY is the one that is called from outside."""
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [INT64] * words), name)
        if self.on_gpu:
            function.attributes.add("convergent")
        else:
            # A vector that is spilled must not straddle two cache lines. llvmlite writes the alignment
            # only beside another attribute.
            function.attributes.add("nounwind")
            function.attributes.alignstack = CACHE_LINE
        if name != ENTRY:
            function.linkage = "internal"
            function.attributes.add("noinline")
        elif self.on_gpu:
            function.calling_convention = "ptx_kernel"
        variables, start = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(variables).branch(start)
        self.builder = ir.IRBuilder(start)
        yield [Lanes(self.builder, each) for each in function.args]
        self.builder.ret_void()

    def call(self, function: str | Lanes, words: Sequence[Lanes | int]) -> None:
        """One of this module by its name, or another kernel by its address."""
        kind = ir.FunctionType(ir.VoidType(), [INT64] * len(words)).as_pointer()
        is_own = isinstance(function, str)
        callee = self.module.globals[function] if is_own else self.builder.inttoptr(function.raw, kind)  # type: ignore[union-attr]
        self.builder.call(callee, [self.integer(each).raw for each in words])

    def constant(self, kind: Any, value: float) -> Lanes:
        return Lanes(self.builder, kind(value))

    def integer(self, value: Lanes | int) -> Lanes:
        return value if isinstance(value, Lanes) else self.constant(INT64, value)

    def variable(self, value: Lanes | int) -> Variable:
        value, allocating = self.integer(value), ir.IRBuilder()
        allocating.position_at_start(self.builder.function.entry_basic_block)
        variable = Variable(self.builder, allocating.alloca(value.kind))
        variable.set(value)
        return variable

    def memory(self, address: Lanes, kind: Any, on_chip: bool = False) -> Memory:
        """On a GPU the pointer names its address space, so no access has to find that out as it runs."""
        space = _ON_CHIP if on_chip else _MAIN_MEMORY if self.on_gpu else 0
        pointer = self.builder.inttoptr(address.raw, ir.PointerType(addrspace=space))
        return Memory(self, pointer, kind, _bytes(kind))

    @contextmanager
    def loop(self, start: Lanes | int, stop: Lanes | int, step: Lanes | int = 1) -> Iterator[Variable]:
        """As `range`, for a positive step. The body may move the index on."""
        index = self.variable(start)
        with self.repeat(lambda: index < stop):
            yield index
            index += step

    @contextmanager
    def repeat(self, condition: Callable[[], Lanes]) -> Iterator[None]:
        """As `while`."""
        test, body, end = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().raw, body, end)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(end)

    @contextmanager
    def when(self, condition: Lanes) -> Iterator[None]:
        with self.builder.if_then(condition.raw):
            yield

    def cases(self, index: Lanes, count: int) -> Iterator[int]:
        """Yields each number under `count`. What is written meanwhile runs when `index` is that number."""
        end = self.builder.append_basic_block()
        switch = self.builder.switch(index.raw, end)
        for case in range(count):
            block = self.builder.append_basic_block()
            switch.add_case(case, block)
            self.builder.position_at_end(block)
            yield case
            self.builder.branch(end)
        self.builder.position_at_end(end)

    def shared_loop(self, start: Lanes | int, stop: Lanes | int) -> AbstractContextManager[Variable]:
        """A loop whose rounds are dealt out to the threads."""
        return self.loop(self.thread() + start, stop, self.threads)

    def thread(self) -> Lanes:
        return self._register("tid") if self.on_gpu else self.integer(0)

    def warp(self) -> Lanes:
        return self._register("ctaid")

    def synchronise(self) -> None:
        """Each thread waits for the others, and then sees what they have written."""
        if self.on_gpu:
            self._nvvm("bar.warp.sync", ir.VoidType(), _ALL_THREADS)

    def summed(self, value: Lanes) -> Lanes:
        """Of a float32 over the threads. They all get the same bits."""
        for step in range(self.threads.bit_length() - 1):
            mask, last = INT32(2**step), INT32(WARP - 1)
            value = value + self._nvvm("shfl.sync.bfly.f32", FLOAT32, _ALL_THREADS, value.raw, mask, last)
        return value

    def of_thread(self, number: Lanes, thread: Lanes | int) -> Lanes:
        """That thread's own `number`, of up to 32 bits. All the threads must ask together."""
        words = (number.to(INT32).raw, self.integer(thread).to(INT32).raw, INT32(WARP - 1))
        return self._nvvm("shfl.sync.idx.i32", INT32, _ALL_THREADS, *words).to(INT64)

    def threads_where(self, condition: Lanes) -> Lanes:
        """A bit for each thread in which it holds. All the threads must ask together."""
        bits = self._nvvm("vote.ballot.sync", INT32, _ALL_THREADS, condition.raw)
        return bits.holding(self.builder.zext(bits.raw, INT64))

    def threads_with(self, number: Lanes, limit: Lanes) -> Lanes:
        """A bit for each thread that has the same `number`, which is under the `limit` in all of them."""
        same, bit = self.variable(2**WARP - 1), self.variable(self.constant(INT32, 1))
        with self.repeat(lambda: bit < limit):
            is_set = (bit & number) > 0
            same.set(same & (self.threads_where(is_set) ^ where(is_set, same.like(0), -1)))
            bit += bit
        return same.now()

    def shared_memory(self) -> Lanes:
        """The address on the chip of the warp's memory there, whose size is set at the launch."""
        memory = ir.GlobalVariable(self.module, ir.ArrayType(INT32, 0), "on_chip", addrspace=_ON_CHIP)
        memory.align = 16
        return Lanes(self.builder, self.builder.ptrtoint(memory, INT64))

    def _register(self, name: str) -> Lanes:
        return self._nvvm(f"read.ptx.sreg.{name}.x", INT32).to(INT64)

    def _nvvm(self, name: str, kind: Any, *arguments: Any) -> Lanes:
        name, signature = f"llvm.nvvm.{name}", ir.FunctionType(kind, [each.type for each in arguments])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return Lanes(self.builder, self.builder.call(function, arguments))
