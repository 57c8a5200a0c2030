"""The functions, loops and memory of a kernel that is being written, for the processor or for a GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from llvmlite import ir

from tunnelmap.jit.lanes import Lanes, Operand

ENTRY = "kernel"
WARP = 32
INT32, INT64, FLOAT32, FLOAT64 = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()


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
    """A module of functions that take 64-bit words, which are addresses or counts, and return nothing."""

    def __init__(self, on_gpu: bool = False) -> None:
        self.on_gpu = on_gpu
        self.module = ir.Module()
        self.builder: Any = None

    @contextmanager
    def function(self, name: str, words: int) -> Iterator[list[Lanes]]:
        """Yields the arguments. The function named ENTRY is the one that is called from outside."""
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [INT64] * words), name)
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

    def call(self, name: str, words: Sequence[Lanes | int]) -> None:
        self.builder.call(self.module.globals[name], [self.integer(each).raw for each in words])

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

    def memory(self, address: Lanes, kind: Any, pitch: int | None = None) -> Memory:
        # On a GPU, space 1 is global memory, for which loads are cheaper than through a generic pointer.
        pointer = self.builder.inttoptr(address.raw, ir.PointerType(addrspace=int(self.on_gpu)))
        return Memory(self, pointer, kind, _bytes(kind) if pitch is None else pitch)

    @contextmanager
    def loop(self, start: Lanes | int, stop: Lanes | int, step: Lanes | int = 1) -> Iterator[Variable]:
        """As `range`, for a positive step. The body may move the index on."""
        index = self.variable(start)
        test, body, end = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch((index < stop).raw, body, end)
        self.builder.position_at_end(body)
        yield index
        index += step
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
            switch.add_case(case, block := self.builder.append_basic_block())
            self.builder.position_at_end(block)
            yield case
            self.builder.branch(end)
        self.builder.position_at_end(end)

    def thread(self) -> tuple[Lanes, Lanes]:
        """On a GPU, the number of the warp, and of the thread within it."""
        names = (f"llvm.nvvm.read.ptx.sreg.{name}.x" for name in ("ctaid", "tid"))
        reads = (ir.Function(self.module, ir.FunctionType(INT32, []), name) for name in names)
        warp, thread = (Lanes(self.builder, self.builder.call(read, [])).to(INT64) for read in reads)
        return warp, thread
