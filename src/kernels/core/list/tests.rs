use millrace_tensor::{Code, DType, PartialShape, Result, Tensor};

use super::TensorList;
use crate::array::tests::{contents, counting, ints, scalar, vector};
use crate::testing::run;

/// Runs an op that is told that the elements are `int32`.
fn typed(op: &str, inputs: &[Tensor]) -> Result<Tensor> {
    Ok(run(op, &[("element_dtype", DType::I32.into())], inputs)?.remove(0))
}

fn reserve(element_shape: Tensor, len: i32) -> Result<Tensor> {
    typed("TensorListReserve", &[element_shape, scalar(len)])
}

fn set(list: &Tensor, index: i32, element: Tensor) -> Result<Tensor> {
    typed("TensorListSetItem", &[list.clone(), scalar(index), element])
}

fn get(list: &Tensor, index: i32) -> Result<Tensor> {
    let inputs = [list.clone(), scalar(index), scalar(-1)];
    typed("TensorListGetItem", &inputs)
}

fn stack(list: &Tensor) -> Result<Tensor> {
    typed("TensorListStack", &[list.clone(), scalar(-1)])
}

#[track_caller]
fn assert_is(got: Result<Tensor>, want: Tensor) {
    assert_eq!(contents(&got.unwrap()), contents(&want));
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, fragment: &str) {
    let error = result.err().expect("it should have failed");
    assert_eq!(error.code(), Code::InvalidArgument, "{error}");
    assert!(error.message().contains(fragment), "{error}");
}

#[test]
fn a_tensor_becomes_views_and_stacks_again() -> Result<()> {
    let x = counting(&[3, 2]);
    let list = typed("TensorListFromTensor", &[x.clone(), vector(&[-1])])?;
    assert_is(get(&list, 1), vector(&[2, 3]));
    assert_eq!(get(&list, 0)?.address(), x.address());
    assert_is(stack(&list), x.clone());
    assert_is(
        stack(&run("ZerosLike", &[], &[list])?[0]),
        ints(&[3, 2], &[0; 6]),
    );
    assert_refused(typed("TensorListFromTensor", &[x, vector(&[3])]), "[3,2]");
    Ok(())
}

#[test]
fn unset_elements_are_zeros_once_their_shape_is_known() -> Result<()> {
    let empty = reserve(vector(&[-1]), 3)?;
    let list = set(&empty, 1, vector(&[7, 8]))?;
    assert_is(get(&list, 2), vector(&[0, 0]));
    assert_is(stack(&list), ints(&[3, 2], &[0, 0, 7, 8, 0, 0]));
    assert_refused(get(&empty, 1), "known only as [?]");
    assert_refused(typed("TensorListPopBack", &[list, scalar(-1)]), "unset");
    let told = typed("TensorListStack", &[empty, vector(&[1])]);
    assert_is(told, ints(&[3, 1], &[0; 3]));
    Ok(())
}

#[test]
fn misfits_are_refused() -> Result<()> {
    let list = set(&reserve(vector(&[-1]), 2)?, 0, vector(&[7, 8]))?;
    assert_refused(get(&list, 2), "no element 2");
    assert_refused(set(&list, -1, vector(&[1])), "no element -1");
    assert_refused(set(&list, 0, scalar(1)), "does not fit");
    assert_refused(stack(&set(&list, 1, vector(&[1]))?), "[2] and [1]");
    let narrower = [list.clone(), vector(&[1])];
    assert_refused(typed("TensorListStack", &narrower), "cannot stack");
    let floats = [("element_dtype", DType::F32.into())];
    let as_floats = run("TensorListStack", &floats, &[list, scalar(-1)]);
    assert_refused(as_floats, "int32 elements");
    Ok(())
}

#[test]
fn a_list_grows_and_shrinks() -> Result<()> {
    let push = |list, value| typed("TensorListPushBack", &[list, scalar(value)]);
    let empty = typed("EmptyTensorList", &[scalar(-1), scalar(2)])?;
    let full = push(push(empty.clone(), 4)?, 5)?;
    assert_refused(push(full.clone(), 6), "full");
    let attrs = [("element_dtype", DType::I32.into())];
    let pop = |list| run("TensorListPopBack", &attrs, &[list, scalar(-1)]);
    assert_refused(pop(empty.clone()), "empty");
    let popped = pop(full)?;
    assert_is(Ok(popped[1].clone()), scalar(5));
    let length = run("TensorListLength", &[], &popped[..1])?;
    assert_is(Ok(length[0].clone()), scalar(1));
    let resize = [("resize_if_index_out_of_bounds", true.into())];
    let grown = run("TensorListSetItem", &resize, &[empty, scalar(2), scalar(9)])?;
    assert_is(stack(&grown[0]), vector(&[0, 0, 9]));
    Ok(())
}

#[test]
fn the_element_shape_is_reported_as_it_was_given() -> Result<()> {
    let attrs = [("shape_type", DType::I32.into())];
    for shape in [scalar(-1), vector(&[-1, 2])] {
        let list = reserve(shape.clone(), 0)?;
        let mut reported = run("TensorListElementShape", &attrs, &[list])?;
        assert_is(Ok(reported.remove(0)), shape);
    }
    Ok(())
}

#[test]
fn only_a_shared_list_is_copied() -> Result<()> {
    let mut handle = TensorList::new(DType::I32, PartialShape::unknown(), 0)?.into_tensor()?;
    let place = |handle: &Tensor| handle.object::<TensorList>().map(std::ptr::from_ref);
    let original = place(&handle)?;
    TensorList::edit(&mut handle, |list| list.push(scalar(1)))?;
    assert_eq!(place(&handle)?, original);
    let other = handle.clone();
    TensorList::edit(&mut handle, |list| list.push(scalar(2)))?;
    assert_is(stack(&other), vector(&[1]));
    assert_eq!(get(&handle, 0)?.address(), get(&other, 0)?.address());
    Ok(())
}

#[test]
fn length_and_nesting_have_limits() {
    let error = reserve(scalar(-1), i32::MAX).unwrap_err();
    assert_eq!(error.code(), Code::ResourceExhausted);
    let of_lists = || TensorList::new(DType::Variant, PartialShape::scalar(), 0);
    let nested = (0..100).try_fold(of_lists().unwrap(), |inner, _| {
        let mut outer = of_lists()?;
        outer.push(inner.into_tensor()?).map(|()| outer)
    });
    assert_refused(nested, "nest deeper");
}
