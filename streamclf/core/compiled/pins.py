"""Passing a named tuple of arrays to kernels as one pointer.

numba passes a tuple by value: hundreds of words at each call, which is slow to run and slower to compile. A pin is
the address of a table of the arrays' addresses and shapes. Kernels read its fields as they would the tuple's.
They also see the kernels and the numbers that the tuple's class has, so one loop can serve several classes.
"""

from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from numba import typeof, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from streamclf.core.compiled.arrays import address_of

Fields = TypeVar("Fields", bound=tuple[Any, ...])


class _Pin(int):
    fields: tuple[Any, ...]  # Kept alive, like the table, for as long as the address is.
    words: Any  # The table, nested as the fields are.
    table: Any

    @cached_property
    def layout(self) -> int:
        """What pins share if their fields have the same classes."""
        return hash(tuple(map(type, self.fields)))

    @cached_property
    def kind(self) -> "_PinType":
        return _PinType(typeof(self.fields))


def pin(fields: Fields, like: Any = None) -> Fields:
    """Stands in for a named tuple of C-ordered arrays, records and such tuples, in calls to kernels only.

    It is quicker given the pin of a tuple `like` this one, which shares some of its fields.
    """
    flat: list[int] = []
    words = _words(fields, flat, *((like.fields, like.words) if like else (None, None)))
    table = np.array(flat, np.int64)
    pinned = _Pin(address_of(table))
    pinned.fields = type(fields)(*fields)  # A copy, so that the tuple may cache its pin.
    pinned.words, pinned.table = words, table
    return cast(Fields, pinned)


def _words(field: Any, flat: list[int], like: Any, known: Any) -> Any:
    """Appends a field's words to `flat`, and returns them with those of its parts. `known` are those of `like`."""
    if field is like:
        flat += known[0]
        return known
    start, parts = len(flat), []
    if isinstance(field, tuple):
        for at, each in enumerate(field):
            parts.append(_words(each, flat, like[at], known[1][at]) if like else _words(each, flat, None, None))
    else:
        flat += address_of(np.asarray(field)), *field.shape
    return flat[start:], parts


def _width(kind: Any) -> int:
    return sum(map(_width, kind)) if isinstance(kind, types.BaseTuple) else 1 + getattr(kind, "ndim", 0)


class _PinType(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Pin({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.target.instance_class.__name__, ()


class _PinModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _PinType) -> None:
        super().__init__(manager, kind, cgutils.intp_t.as_pointer())


class _PinFields(AttributeTemplate):  # type: ignore[misc]
    key = _PinType

    def generic_resolve(self, kind: _PinType, name: str) -> Any:
        if name not in kind.target.fields:
            return self.context.resolve_value_type(getattr(kind.target.instance_class, name))
        field = kind.target[kind.target.fields.index(name)]
        return _PinType(field) if isinstance(field, types.BaseTuple) else field


def _unbox(kind: _PinType, pinned: Any, boxing: Any) -> Any:
    return NativeValue(boxing.builder.bitcast(boxing.pyapi.long_as_voidptr(pinned), cgutils.intp_t.as_pointer()))


def _field(context: Any, builder: Any, kind: _PinType, table: Any, name: str) -> Any:
    if name not in kind.target.fields:
        value = getattr(kind.target.instance_class, name)
        return context.get_dummy_value() if callable(value) else context.get_constant(typeof(value), value)
    index = kind.target.fields.index(name)
    field, start = kind.target[index], sum(map(_width, kind.target.types[:index]))
    if isinstance(field, types.BaseTuple):
        return builder.gep(table, [cgutils.intp_t(start)])
    address, *shape = words = [
        builder.load(builder.gep(table, [cgutils.intp_t(start + at)])) for at in range(_width(field))
    ]
    for word in words:  # The table never changes, so loops need not read it again.
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    if isinstance(field, types.Record):
        return builder.inttoptr(address, context.get_value_type(field))
    array = context.make_array(field)(context, builder)
    strides = [cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(field.dtype)))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


typeof_impl.register(_Pin, lambda pinned, _: pinned.kind)
register_model(_PinType)(_PinModel)
infer_getattr(_PinFields)
unbox(_PinType)(_unbox)
lower_getattr_generic(_PinType)(_field)
