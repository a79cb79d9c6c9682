"""GDB's printers for tensors, views and dimensions. Load them with `source` and this file's path."""

import itertools
import math
import re
import struct
from collections.abc import Iterator

import gdb

TENSOR = re.compile(r"weft::(Tensor|View|StridedView)<[^<>]*>")


def name_of(packed: int) -> str:
    """Undoes `pack_name`, which keeps five letters of a long name."""
    shortened = packed >> 63 != 0
    letters = (packed >> (56 - 7 * i) & 127 for i in range(5 if shortened else 9))
    return "".join(chr(letter) for letter in letters if letter) + "~" * shortened


def spell(members: list[int]) -> str:
    """A Dim, from its members in order."""
    constant, divisor, terms, names = members[0], members[1], members[2:5], members[5:]
    if divisor < 0:
        return "dyn"
    parts = []
    for term in filter(None, terms):
        factors = [name_of(name % 2**64) for i, name in enumerate(names) for _ in range(term >> (2 * i) & 3)]
        parts.append(" * ".join([str(term >> 8)] * (term >> 8 != 1) + factors))
    text = " + ".join(parts + [str(constant)] * (constant != 0 or not parts)).replace("+ -", "- ")
    return f"({text}) / {divisor}" if divisor else text


class DimPrinter:
    def __init__(self, value: gdb.Value) -> None:
        self.value = value

    def to_string(self) -> str:
        return spell([int(self.value[field]) for field in self.value.type.strip_typedefs().fields()])


def numbers_at(value: gdb.Value, count: int) -> list[int]:
    """The `index_t` that an array of any kind starts with."""
    first = value.address.cast(gdb.lookup_type("long").pointer())
    return [int(first[i]) for i in range(count)]


class Elements:
    """Nested lists, which GDB cuts short as `set print elements` says."""

    def __init__(self, data: gdb.Value, extents: list[int], strides: list[int]) -> None:
        self.data, self.extents, self.strides = data, extents, strides
        self.room = int(gdb.parameter("print elements") or 2**63)

    def spell(self, axis: int = 0, offset: int = 0) -> str:
        if axis == len(self.extents):
            self.room -= 1
            return self.element(self.data[offset])
        self.room -= self.extents[axis] <= 0
        positions = itertools.takewhile(lambda _: self.room > 0, range(self.extents[axis]))
        items = [self.spell(axis + 1, offset + i * self.strides[axis]) for i in positions]
        return "[" + ", ".join(items + ["..."] * (len(items) < self.extents[axis])) + "]"

    @staticmethod
    def element(value: gdb.Value) -> str:
        kind = value.type.strip_typedefs().unqualified()
        if kind.code == gdb.TYPE_CODE_STRUCT:
            bits = bytes(gdb.selected_inferior().read_memory(value.address, 2))
            number = struct.unpack("<e", bits) if kind.name == "Eigen::half" else struct.unpack("<f", b"\0\0" + bits)
            return f"{number[0]:.5g}"
        return str(int(value)) if kind.code == gdb.TYPE_CODE_INT else str(value)


class TensorPrinter:
    def __init__(self, value: gdb.Value, name: str, kind: str) -> None:
        self.value, self.kind = value, kind
        self.element = value.type.strip_typedefs().template_argument(0)
        # GDB has no value for a template argument of class type, so the members come from the type's name.
        lists = re.findall(r"Dim\{([^}]*)\}", name)
        self.dims = [spell([*map(int, re.findall(r"-?\d+", members)), *[0] * 9][:9]) for members in lists]

    def labels(self, extents: list[int]) -> Iterator[str]:
        for dim, extent in zip(self.dims, extents, strict=True):
            yield dim if dim == str(extent) else f"{dim} = {extent}"

    def to_string(self) -> str:
        rank = len(self.dims)
        if self.kind == "Tensor":
            storage = self.value["storage_"]["_M_ptr"]
            if not storage:
                return "Tensor, moved from"
            extents, data = numbers_at(storage["extents"], rank), storage["memory"]["_M_t"]["_M_t"]
            (pointer,) = (base for base in data.type.fields()[0].type.fields() if "_Head_base<0" in base.name)
            data = data.cast(pointer.type)["_M_head_impl"]
        else:
            extents, data = numbers_at(self.value["extents_"], rank), self.value["data_"]
        dense = [math.prod(extents[axis + 1 :]) for axis in range(rank)]
        strides = numbers_at(self.value["strides_"], rank) if self.kind == "StridedView" else dense
        elements = Elements(data.cast(self.element.pointer()), extents, strides).spell()
        return f"{self.kind}<{', '.join([str(self.element), *self.labels(extents)])}> {elements}"


def printer_for(value: gdb.Value) -> DimPrinter | TensorPrinter | None:
    if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        value = value.referenced_value()
    name = value.type.strip_typedefs().unqualified().tag or ""
    if name == "weft::Dim":
        return DimPrinter(value)
    found = TENSOR.fullmatch(name)
    return TensorPrinter(value, name, found[1]) if found else None


gdb.pretty_printers.append(printer_for)
