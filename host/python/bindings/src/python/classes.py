"""Makes a class for each struct and enum of the program, from its layout."""

from __future__ import annotations

import dataclasses
import enum
import keyword
import operator
import struct
from typing import Any

import numpy as np

from . import values
from .errors import DataError
from .native import MODULE, PROGRAM, Type
from .values import Codec

Part = tuple[str, int, Codec]

# The type of an actor's index.
INDEX = next(layout for layout in PROGRAM.others if layout.name == "u32")

CODECS: dict[int, Codec] = {}
# The classes by their names in the module, and the codec of each class and variant.
CLASSES: dict[str, Any] = {}
OF_CLASS: dict[Any, Codec] = {}
# Names that the module has a use for. `exports` adds them.
RESERVED: set[str] = set()


def attribute(name: str, count: int = 0) -> str:
    """The Python name of a field, which is one of `count`, or of a variant."""
    if name.isdigit():
        return "value" if count == 1 else f"_{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in ("dtype", "mro") else name


def free_name(name: str) -> str:
    """Types of one name, such as `Sum<u32>` and `Sum<f32>`, become `Sum` and `Sum_`."""
    while name in CLASSES or name in RESERVED or keyword.iskeyword(name):
        name += "_"
    return name


def codec(layout: Type) -> Codec:
    if layout.fingerprint not in CODECS:
        CODECS[layout.fingerprint] = build(layout)
    return CODECS[layout.fingerprint]


def parts(layout: Type) -> list[Part]:
    fields = layout.fields
    return [(attribute(name, len(fields)), at, codec(field)) for name, at, field in fields]


def build(layout: Type) -> Codec:
    match layout.form, layout.name:
        case "struct", _:
            fields = parts(layout)
            kind = define(free_name(layout.name), fields)
            return export(kind, of_struct(layout, kind, fields))
        case "enum", _:
            return of_enum(layout)
        case "bool", _:
            return values.boolean(layout)
        case "array", _:
            return values.array(layout, codec(layout.fields[0][2]))
        case "list" | "string", _:
            items = layout.fields[-1][2]
            return values.container(layout, parts(layout), codec(items.fields[0][2]))
        case _, "()":
            return values.unit(layout)
        case _, "Buffer":
            return values.buffer(layout, codec(layout.fields[0][2]))
        case _, name if name[1:].isdigit():
            return values.number(layout)
    return values.address(layout)


def export(kind: Any, made: Codec) -> Codec:
    kind.dtype, kind.__module__ = made.dtype, MODULE
    CLASSES[kind.__name__], OF_CLASS[kind] = kind, made
    return made


def define(name: str, fields: list[Part], *bases: type) -> Any:
    hints = [(field, part.hint) for field, _, part in fields]
    return dataclasses.make_dataclass(name, hints, bases=bases, slots=True, unsafe_hash=True)


def of_struct(layout: Type, kind: Any, fields: list[Part]) -> Codec:
    """One call of `struct` packs all its fields. Those that are no numbers go in as bytes."""
    letters, end = "<", 0
    for _, at, part in fields:
        letters += f"{at - end}x{part.letter or f'{part.layout.size}s'}"
        end = at + part.layout.size
    form, name = struct.Struct(f"{letters}{layout.size - end}x"), kind.__qualname__
    dtype = values.record(layout.size, [(field, at, part.dtype) for field, at, part in fields])

    def pack(value: object) -> bytes:
        values.expect(value, kind, f"a {name}")
        pairs = ((getattr(value, field), part) for field, _, part in fields)
        return form.pack(*(item if part.letter else part.pack(item) for item, part in pairs))

    def unpack(data: bytes) -> Any:
        pairs = zip(form.unpack(data), fields, strict=True)
        return kind(*(item if part.letter else part.unpack(item) for item, (_, _, part) in pairs))

    if not fields or not all(part.letter for _, _, part in fields):
        return Codec(layout, name, dtype, pack, unpack, kind=kind)

    # Most messages are only numbers, and this is several times as fast.
    get, is_single = operator.attrgetter(*(field for field, _, _ in fields)), len(fields) == 1

    def pack_numbers(value: object) -> bytes:
        if value.__class__ is not kind:
            return pack(value)
        return form.pack(get(value)) if is_single else form.pack(*get(value))

    return Codec(
        layout, name, dtype, pack_numbers, lambda data: kind(*form.unpack(data)), kind=kind
    )


def of_enum(layout: Type) -> Codec:
    tag = codec(layout.fields[0][2])
    variants = [(attribute(name), shape, parts(shape)) for name, _, shape in layout.fields[1:]]
    name = free_name(layout.name)
    if not any(fields for _, _, fields in variants):
        return of_tags(layout, tag, name, {label: shape.number for label, shape, _ in variants})
    base: Any = type(name, (), {"__slots__": (), "variants": []})
    by_tag, by_class, columns = {}, {}, [("tag", 0, tag.dtype)]
    for label, shape, fields in variants:
        kind = define(label, fields, base)
        kind.__qualname__, kind.__module__ = f"{name}.{label}", MODULE
        setattr(base, label, kind)
        by_tag[shape.number] = by_class[kind] = of_struct(shape, kind, fields)
        columns += [(f"{label}.{field}", at, part.dtype) for field, at, part in fields]
    dtype, size = values.record(layout.size, columns), tag.layout.size

    def pack(value: object) -> bytes:
        values.expect(value, tuple(by_class), f"a variant of {name}")
        variant = by_class[type(value)]
        return tag.pack(variant.layout.number) + variant.pack(value)[size:]

    def unpack(data: bytes) -> Any:
        return by_tag[tag.unpack(data[:size])].unpack(data)

    if layout.name == "Optional" and not layout.is_declared:
        inner = next(fields[0][2].hint for _, _, fields in variants if fields)
        # `Some(None)` could not be told from `None`.
        if not inner.endswith("None"):
            return Codec(
                layout,
                f"{inner} | None",
                dtype,
                lambda value: pack(base.None_() if value is None else base.Some(value)),
                lambda data: getattr(unpack(data), "value", None),
            )
    made, base.variants = Codec(layout, name, dtype, pack, unpack), list(by_class)
    OF_CLASS.update(dict.fromkeys(by_class, made))
    return export(base, made)


def of_tags(layout: Type, tag: Codec, name: str, members: dict[str, int]) -> Codec:
    """An enum whose variants have no fields."""
    kind: Any = enum.IntEnum(name, members)  # type: ignore[misc]

    def pack(value: Any) -> bytes:
        if isinstance(value, enum.Enum):
            values.expect(value, kind, f"a {name}")
        return tag.pack(kind(value))

    return export(kind, Codec(layout, name, tag.dtype, pack, lambda data: kind(tag.unpack(data))))


def load() -> None:
    """Makes every class, in an order that gives each the same name at each import."""
    for actor in PROGRAM.actors:
        codec(actor.state)
    for actor in PROGRAM.actors:
        messages = [layout for pair in actor.handlers for layout in pair]
        for layout in [*messages, actor.event, *(actor.rounds[1:] if actor.rounds else ())]:
            codec(layout)
    for layout in PROGRAM.others:
        codec(layout)
    for actor in PROGRAM.actors:
        if actor.settings:
            codec(actor.settings)


def named(kind: Any, among: list[Codec]) -> Codec:
    """The codec that a user means by a class, by `int`, `float` or `str`, or by a dtype."""
    if isinstance(kind, type) and kind in OF_CLASS:
        found = [OF_CLASS[kind]] if OF_CLASS[kind] in among else []
    elif kind is str:
        found = [each for each in among if each.layout.form == "string"]
    else:
        try:
            dtype = np.dtype(kind)
        except (TypeError, ValueError):
            raise DataError(f"{kind!r:.200} is no class of this module, and no dtype") from None
        found = [each for each in among if each.dtype == dtype]
        found.sort(key=lambda each: each.layout.is_declared)
    if not found:
        names = ", ".join(dict.fromkeys(each.layout.name for each in among)) or "nothing"
        raise DataError(f"{kind!r:.200} does not fit here, where the choice is: {names}")
    return found[0]
