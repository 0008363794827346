"""How threads share a queue of tasks and the worker's arguments, in compiled code."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from ..compiler.internals import RefType, cgutils, impl_ret_borrowed, iternext_impl


class _ClaimsType(types.SimpleIteratorType):
    """An iterator held as a pointer to the queue: (next task, number of rows, task height)."""


_CLAIMS = _ClaimsType("Claims", types.UniTuple(types.int64, 3))


@register_model(_ClaimsType)
class _ClaimsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.IntType(64).as_pointer())


@intrinsic
def claim(_: Any, queue: Any) -> Any:
    """Iterate over (task, start, stop) for the tasks that no other thread has taken yet."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(queue)(context, builder, args[0]).data

    return _CLAIMS(queue), emit


@lower_builtin("iternext", _CLAIMS)
@iternext_impl(RefType.UNTRACKED)
def _next_claim(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    queue, number = args[0], ir.IntType(64)
    task = builder.atomic_rmw("add", queue, number(1), "monotonic")
    count, height = (builder.load(builder.gep(queue, [number(i)])) for i in (1, 2))
    start = builder.mul(task, height)
    stop = builder.add(start, height)
    stop = builder.select(builder.icmp_signed("<", stop, count), stop, count)
    result.set_valid(builder.icmp_signed("<", start, count))
    result.yield_(cgutils.pack_array(builder, [task, start, stop]))


@intrinsic
def reference(_: Any, value: Any) -> Any:
    """Return a pointer to a copy of `value` on the stack.

    A parallel loop cannot capture nested tuples, but it can capture a pointer to them.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.bitcast(cgutils.alloca_once_value(builder, args[0]), kind)

    return types.CPointer(value)(value), emit


@intrinsic
def dereference(_: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(pointer.dtype).as_pointer()
        value = builder.load(builder.bitcast(args[0], kind))
        return impl_ret_borrowed(context, builder, pointer.dtype, value)

    return pointer.dtype(pointer), emit
