"""Tensor arrays, stacks, lists, maps and optionals."""

from typing import Any

from recorder import np, ops, save, scenario, tf

F = tf.float32
GRID = np.arange(12, dtype=np.float32).reshape(4, 3)


def hidden(value: Any) -> Any:
    """The value, with its shape unknown until the run."""
    return ops.PlaceholderWithDefault(input=value, shape=None)


class Array:
    """A tensor array, whose ops run in the order in which they are made."""

    def __init__(self, size: int = 3, dtype: tf.DType = F, **attrs: Any) -> None:
        self.dtype = dtype
        self.handle, self.flow = ops.TensorArrayV3(size=size, dtype=dtype, **attrs)

    def change(self, op: str, **inputs: Any) -> "Array":
        self.flow = getattr(ops, f"TensorArray{op}V3")(handle=self.handle, flow_in=self.flow, **inputs)
        return self

    def write(self, index: int, value: Any) -> "Array":
        return self.change("Write", index=index, value=hidden(value))

    def get(self, op: str, **inputs: Any) -> Any:
        result = getattr(ops, f"TensorArray{op}V3")(handle=self.handle, flow_in=self.flow, dtype=self.dtype, **inputs)
        with tf.control_dependencies(tf.nest.flatten(result)):
            self.flow = tf.identity(self.flow)
        return result

    def size(self) -> Any:
        return ops.TensorArraySizeV3(handle=self.handle, flow_in=self.flow)

    def gradient(self, source: str = "g") -> "Array":
        other = Array()
        other.handle, other.flow = ops.TensorArrayGradV3(handle=self.handle, flow_in=self.flow, source=source)
        return other


with scenario("TensorArray reads and writes") as s:
    array = Array().write(2, [1.0, 2.0]).write(0, 3.0)
    s.run([array.get("Read", index=2), array.get("Read", index=0), array.size()])
    s.run(array.get("Read", index=0), fails=True)
    array = Array(clear_after_read=False, dtype=tf.string).write(1, "word")
    s.run([array.get("Read", index=1), array.get("Read", index=1)])
    s.run(array.write(1, "again").flow, fails=True)
    s.run(Array().write(0, 1.0).write(0, 1.0).flow, fails=True)
    for index in (-1, 3):
        s.run(Array().write(index, 1.0).flow, fails=True)
        s.run(Array(element_shape=[]).get("Read", index=index), fails=True)
    s.run(Array(dynamic_size=True).write(6, 1.0).size())
    s.run(Array().write(0, 1).flow, fails=True)
    s.run(Array(size=-1).flow, fails=True)

with scenario("TensorArray shapes") as s:
    s.run(Array(element_shape=[2]).get("Read", index=1))
    s.run(Array().get("Read", index=1), fails=True)
    s.run(Array(identical_element_shapes=True).write(0, [1.0, 2.0]).get("Read", index=1))
    s.run(Array(identical_element_shapes=True).write(0, [1.0]).write(1, 1.0).flow, fails=True)
    s.run(Array(element_shape=[None]).write(0, 1.0).flow, fails=True)

with scenario("TensorArrayCloseV3") as s:
    array = Array().write(0, 1.0)
    with tf.control_dependencies([array.flow]):
        closed = ops.TensorArrayCloseV3(handle=array.handle)
    s.run(closed)
    with tf.control_dependencies([closed]):
        s.run(array.size(), fails=True)

with scenario("TensorArray scatter and gather") as s:
    s.run(Array(4).change("Scatter", indices=[3, 1, 0, 2], value=GRID).get("Gather", indices=[0, 3, 1]))
    s.run(Array(0, dynamic_size=True).change("Scatter", indices=[5, 1, 0, 2], value=GRID).size())
    s.run(Array().change("Scatter", indices=[3, 1, 0, 2], value=GRID).flow, fails=True)
    s.run(Array().change("Scatter", indices=hidden([0]), value=GRID).flow, fails=True)
    s.run(Array().write(0, [1.0]).get("Gather", indices=[1, 0], element_shape=[1]))
    s.run(Array().get("Gather", indices=np.int32([]), element_shape=[2]))
    s.run(Array().get("Gather", indices=np.int32([])), fails=True)
    s.run(Array().write(0, [1.0]).write(1, 1.0).get("Gather", indices=[0, 1]), fails=True)

with scenario("TensorArray split and concat") as s:
    s.run(list(Array().change("Split", value=GRID, lengths=[1, 0, 3]).get("Concat")))
    s.run(Array(1, dynamic_size=True).change("Split", value=GRID, lengths=[2, 2]).get("Read", index=1))
    s.run(Array().change("Split", value=GRID, lengths=[2, 2]).flow, fails=True)
    s.run(Array().change("Split", value=GRID, lengths=[1, 1, 1]).flow, fails=True)
    s.run(list(Array(0).get("Concat", element_shape_except0=[2])))
    s.run(list(Array(0).get("Concat")), fails=True)
    s.run(list(Array(1).write(0, 1.0).get("Concat")), fails=True)
    s.run(list(Array(2).write(0, GRID).write(1, GRID.T).get("Concat")), fails=True)

with scenario("TensorArray gradients") as s:
    forward = Array(dynamic_size=True).write(0, [1.0, 2.0]).write(1, 3.0)
    first = forward.gradient().write(0, [1.0, 1.0])
    forward.flow = first.flow
    second = forward.gradient().write(0, [0.5, 2.0])
    s.run([second.get("Read", index=0), second.get("Read", index=1)])
    s.run(forward.gradient("other").get("Read", index=0))
    s.run(second.gradient().flow, fails=True)
    s.run(forward.gradient("other").write(1, [1.0]).flow, fails=True)
    s.run(forward.write(3, 1.0).flow, fails=True)
    forward = Array().write(0, [1.0, 2.0])
    forward.handle, forward.flow = ops.TensorArrayGradWithShape(
        handle=forward.handle, flow_in=forward.flow, shape_to_prepend=[3], source="g"
    )
    s.run(forward.get("Read", index=0))

for version in ["", "V2"]:
    with scenario(f"Stack{version}") as s:
        handle = ops.StackV2(max_size=2, elem_type=F) if version else ops.Stack(elem_type=F)
        push, pop, close = (getattr(ops, f"Stack{op}{version}") for op in ("Push", "Pop", "Close"))
        s.run(pop(handle=handle, elem_type=F), fails=True)
        pushed = push(handle=handle, elem=push(handle=handle, elem=GRID) + 1, swap_memory=True)
        with tf.control_dependencies([pushed]):
            s.run(push(handle=handle, elem=1.0), fails=bool(version))
            s.run(push(handle=handle, elem=1), fails=True)
            top = pop(handle=handle, elem_type=F)
        with tf.control_dependencies([top]):
            s.run([top, pop(handle=handle, elem_type=F)])
        with tf.control_dependencies([pushed]), tf.control_dependencies([close(handle=handle)]):
            s.run(pop(handle=handle, elem_type=F), fails=True)


def listed(value: Any = GRID, shape: Any = -1) -> Any:
    return ops.TensorListFromTensor(tensor=value, element_shape=shape)


def stacked(handle: Any, shape: Any = -1) -> Any:
    return ops.TensorListStack(input_handle=handle, element_shape=shape, element_dtype=F)


def reserved(count: int, shape: Any = -1) -> Any:
    return ops.TensorListReserve(element_shape=shape, num_elements=count, element_dtype=F)


def with_item(handle: Any, index: int, item: Any) -> Any:
    return ops.TensorListSetItem(input_handle=handle, index=index, item=hidden(item))


with scenario("TensorList elements") as s:
    handle = ops.EmptyTensorList(element_shape=[-1], max_num_elements=1, element_dtype=F)
    handle = ops.TensorListPushBack(input_handle=handle, tensor=GRID[1])
    s.run(ops.TensorListPushBack(input_handle=handle, tensor=GRID[1]).op, fails=True)
    rest, last = ops.TensorListPopBack(input_handle=handle, element_shape=-1, element_dtype=F)
    s.run([last, ops.TensorListLength(input_handle=rest)])
    s.run(ops.TensorListElementShape(input_handle=rest, shape_type=tf.int64))
    s.run(ops.TensorListGetItem(input_handle=with_item(listed(), 2, 5.0), index=2, element_shape=-1, element_dtype=F))

with scenario("TensorListResize") as s:
    for size in (0, 2, 6):
        s.run(stacked(ops.TensorListResize(input_handle=listed(shape=[3]), size=size)))
    s.run(ops.TensorListResize(input_handle=listed(), size=-1).op, fails=True)

with scenario("TensorListGather") as s:
    gaps = with_item(reserved(3), 1, [1.0, 2.0])
    for source, indices, shape, fails in [
        (listed(), [3, 0, 3], -1, False),
        (listed(), np.int32([]), [3], False),
        (gaps, [0, 1], -1, False),
        (gaps, [0, 2], -1, True),
        (gaps, [3], -1, True),
        (with_item(gaps, 0, 1.0), [0, 1], -1, True),
    ]:
        rows = ops.TensorListGather(input_handle=source, indices=indices, element_shape=shape, element_dtype=F)
        s.run(rows, fails=fails)

with scenario("TensorListScatter") as s:
    s.run(stacked(ops.TensorListScatter(tensor=GRID, indices=[4, 0, 2, 1], element_shape=[3])))
    s.run(ops.TensorListScatter(tensor=GRID, indices=[0, 1, 2, -1], element_shape=[3]).op, fails=True)
    s.run(ops.TensorListScatter(tensor=GRID, indices=[0], element_shape=[3]).op, fails=True)
    for count in (-1, 7, 4, -2):
        handle = ops.TensorListScatterV2(tensor=GRID, indices=[4, 0, 2, 1], element_shape=-1, num_elements=count)
        s.run(stacked(handle), fails=count in (4, -2))
    s.run(stacked(ops.TensorListScatterIntoExistingList(input_handle=listed(), tensor=-GRID[:2], indices=[4, 1])))

with scenario("TensorListSplit and TensorListConcat") as s:
    pieces = ops.TensorListSplit(tensor=GRID, element_shape=[-1, 3], lengths=[1, 0, 3])
    s.run(list(ops.TensorListConcat(input_handle=pieces, element_dtype=F)))
    for lengths in ([1, 1], [5], [-1, 5]):
        s.run(ops.TensorListSplit(tensor=GRID, element_shape=-1, lengths=lengths).op, fails=True)
    s.run(list(ops.TensorListConcat(input_handle=reserved(0), element_dtype=F, element_shape=[None, 2])))
    s.run(list(ops.TensorListConcat(input_handle=reserved(0), element_dtype=F)), fails=True)
    s.run(list(ops.TensorListConcat(input_handle=listed(GRID[0]), element_dtype=F)), fails=True)
    gaps = with_item(reserved(3), 1, GRID[:2])
    uneven = with_item(gaps, 0, GRID)
    for source, lengths, fails in [
        (gaps, [1, 2, 3], False),
        (gaps, [], False),
        (uneven, [4, 2, 1], False),
        (uneven, [], True),
    ]:
        joined = ops.TensorListConcatV2(
            input_handle=source, element_shape=[-1, 3], leading_dims=np.int64(lengths), element_dtype=F
        )
        s.run(list(joined), fails=fails)

with scenario("batches of lists") as s:
    both = tf.stack([listed(), listed(GRID[:1])])
    pushed = ops.TensorListPushBackBatch(input_handles=both, tensor=-GRID[:2])
    joined = ops.TensorListConcatLists(input_a=pushed, input_b=both, element_dtype=F)
    s.run([stacked(handle) for handle in tf.unstack(joined, 2)])
    s.run(ops.TensorListPushBackBatch(input_handles=both, tensor=hidden(GRID)).op, fails=True)
    s.run(ops.TensorListConcatLists(input_a=listed(), input_b=listed(shape=[3]), element_dtype=F).op, fails=True)

with scenario("sums and zeros of lists") as s:
    s.run(stacked(ops.AddN(inputs=[listed(), with_item(reserved(4), 1, GRID[0]), listed()])))
    s.run(stacked(ops.ZerosLike(x=listed())))
    s.run(ops.AddN(inputs=[listed(), reserved(3)]).op, fails=True)
    s.run(ops.AddN(inputs=[listed(), with_item(reserved(4), 1, 1.0)]).op, fails=True)

with scenario("TensorMap") as s:
    empty = ops.EmptyTensorMap()
    one = ops.TensorMapInsert(input_handle=empty, key="a", value=GRID)
    two = ops.TensorMapInsert(input_handle=one, key="b", value=1.0)
    erased = ops.TensorMapErase(input_handle=two, key="a", value_dtype=F)
    total = ops.AddN(inputs=[one, two])
    for handle in (empty, one, two, erased, total, ops.ZerosLike(x=two)):
        s.run([ops.TensorMapSize(input_handle=handle), ops.TensorMapHasKey(input_handle=handle, key="a")])
    s.run([ops.TensorMapLookup(input_handle=total, key=key, value_dtype=F) for key in "ab"])
    s.run(ops.TensorMapLookup(input_handle=one, key="b", value_dtype=F), fails=True)
    s.run(ops.TensorMapErase(input_handle=one, key="b", value_dtype=F).op, fails=True)
    s.run(ops.TensorMapStackKeys(input_handle=erased, key_dtype=tf.string))
    s.run(ops.TensorMapStackKeys(input_handle=empty, key_dtype=tf.string), fails=True)

with scenario("Optional") as s:
    none, some = ops.OptionalNone(), ops.OptionalFromValue(components=[GRID, np.int64(7)])
    s.run([ops.OptionalHasValue(optional=optional) for optional in (none, some, ops.ZerosLike(x=none))])
    for optional in (some, ops.AddN(inputs=[some, some]), ops.ZerosLike(x=some), none):
        value = ops.OptionalGetValue(optional=optional, output_types=[F, tf.int64], output_shapes=[[None, 3], []])
        s.run(value, fails=optional is none)
    s.run(ops.OptionalGetValue(optional=some, output_types=[F], output_shapes=[None]), fails=True)
    s.run(ops.OptionalGetValue(optional=some, output_types=[F, tf.int64], output_shapes=[[], []]), fails=True)
    s.run(ops.AddN(inputs=[some, none]).op, fails=True)

save()
