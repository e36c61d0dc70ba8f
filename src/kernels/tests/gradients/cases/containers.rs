//! Tensor lists, tensor arrays, optionals and maps.

use millrace_tape::{Builder, Call, Term};
use millrace_tensor::PartialShape;

use crate::case::*;

pub fn cases() -> Vec<Case> {
    [lists(), arrays(), others()]
        .into_iter()
        .flatten()
        .collect()
}

/// An op that reads from a list.
fn typed<'a>(name: &'a str, inputs: &[Term<'a>]) -> Call<'a> {
    let call = inputs[0].builder().call(name).inputs(inputs);
    call.attr("element_dtype", DType::F64)
}

/// The element shape that says nothing.
fn any<'a>(builder: &'a Builder<'a>) -> Term<'a> {
    builder.int(-1)
}

fn listed(rows: Term<'_>) -> Term<'_> {
    rows.with("TensorListFromTensor", any(rows.builder()))
}

fn stacked(list: Term<'_>) -> Term<'_> {
    typed("TensorListStack", &[list, any(list.builder())]).output()
}

fn item<'a>(list: Term<'a>, index: Term<'a>) -> Term<'a> {
    typed("TensorListGetItem", &[list, index, any(list.builder())]).output()
}

fn lists() -> Vec<Case> {
    let (rows, row) = (|| real(&[3, 2]), || real(&[2]));
    let set = |index, may_grow| {
        formula(
            "TensorListSetItem",
            [rows(), int(index), row()],
            move |b, x| {
                let call = b
                    .call("TensorListSetItem")
                    .inputs(&[listed(x[0]), x[1], x[2]]);
                vec![stacked(
                    call.attr("resize_if_index_out_of_bounds", may_grow)
                        .output(),
                )]
            },
        )
    };
    let resize = |len| {
        formula("TensorListResize", [rows(), int(len)], |_, x| {
            vec![stacked(listed(x[0]).with("TensorListResize", x[1]))]
        })
    };
    let pop = || {
        formula("TensorListPopBack", [rows()], |b, x| {
            let [rest, last] = typed("TensorListPopBack", &[listed(x[0]), any(b)]).outputs();
            vec![stacked(rest), last]
        })
    };
    let cases = [
        formula("TensorListGetItem", [rows(), int(2)], |b, x| {
            let list = listed(x[0]);
            vec![item(list, x[1]), item(list, x[1]), item(list, b.int(0))]
        }),
        set(1, false),
        set(4, true),
        resize(2),
        resize(5),
        formula("TensorListPushBack", [rows(), row()], |_, x| {
            vec![stacked(listed(x[0]).with("TensorListPushBack", x[1]))]
        }),
        formula("TensorListPushBack, unread", [rows(), row()], |b, x| {
            vec![item(
                listed(x[0]).with("TensorListPushBack", x[1]),
                b.int(1),
            )]
        }),
        pop(),
        pop().outputs(&[0]),
        pop().outputs(&[1]),
        formula("TensorListGather", [rows(), ints(&[2, 0, 2])], |b, x| {
            vec![typed("TensorListGather", &[listed(x[0]), x[1], any(b)]).output()]
        }),
        formula("TensorListScatter", [rows(), ints(&[3, 0, 1])], |b, x| {
            vec![stacked(b.apply("TensorListScatter", &[x[0], x[1], any(b)]))]
        }),
        formula("TensorListScatterV2", [rows(), ints(&[3, 0, 1])], |b, x| {
            vec![item(
                b.apply("TensorListScatterV2", &[x[0], x[1], any(b), b.int(5)]),
                b.int(3),
            )]
        }),
        formula(
            "TensorListScatterIntoExistingList",
            [rows(), real(&[2, 2]), ints(&[3, 1])],
            |b, x| {
                vec![stacked(b.apply(
                    "TensorListScatterIntoExistingList",
                    &[listed(x[0]), x[1], x[2]],
                ))]
            },
        ),
        formula("TensorListConcat", [real(&[2, 3, 2])], |_, x| {
            vec![typed("TensorListConcat", &[listed(x[0])]).output()]
        }),
        formula("TensorListSplit", [rows(), longs(&[1, 0, 2])], |b, x| {
            let pieces = b.apply("TensorListSplit", &[x[0], any(b), x[1]]);
            vec![item(pieces, b.int(2))]
        }),
        formula("TensorListConcatV2", [rows(), longs(&[2, 1])], |b, x| {
            let pieces = b.apply("TensorListSplit", &[x[0], any(b), x[1]]);
            vec![typed("TensorListConcatV2", &[pieces, any(b), x[1]]).output()]
        }),
    ];
    cases.map(Case::twice).into()
}

/// The handle and the flow of a new tensor array.
fn array<'a>(builder: &'a Builder<'a>, size: i32) -> [Term<'a>; 2] {
    let call = builder.call("TensorArrayV3").input(builder.int(size));
    (call
        .attr("dtype", DType::F64)
        .attr("clear_after_read", false))
    .outputs()
}

fn from_array<'a>(name: &'a str, inputs: &[Term<'a>]) -> Term<'a> {
    let call = inputs[0].builder().call(name).inputs(inputs);
    call.attr("dtype", DType::F64).output()
}

fn arrays() -> Vec<Case> {
    let scattered = |picks: &[i32]| {
        let inputs = [real(&[3, 2]), ints(&[2, 0, 1]), ints(picks)];
        formula("TensorArrayScatterV3", inputs, |b, x| {
            let [array, flow] = array(b, 3);
            let flow = b.apply("TensorArrayScatterV3", &[array, x[1], x[0], flow]);
            vec![
                from_array("TensorArrayGatherV3", &[array, x[2], flow]),
                from_array("TensorArrayReadV3", &[array, b.int(1), flow]),
            ]
        })
    };
    vec![
        scattered(&[2, 0]).twice(),
        // As in TensorFlow, an element that is read twice has no second derivative.
        scattered(&[1, 2, 1]),
        formula("TensorArrayWriteV3", [real(&[2]), real(&[3])], |b, x| {
            let [array, flow] = array(b, 2);
            let write = |flow, i| {
                b.apply(
                    "TensorArrayWriteV3",
                    &[array, b.int(i), x[i as usize], flow],
                )
            };
            let flow = (0..2).fold(flow, write);
            vec![from_array("TensorArrayReadV3", &[array, b.int(1), flow])]
        })
        .twice(),
        formula(
            "TensorArraySplitV3",
            [real(&[3, 2]), longs(&[1, 2])],
            |b, x| {
                let [array, flow] = array(b, 2);
                let flow = b.apply("TensorArraySplitV3", &[array, x[0], x[1], flow]);
                vec![from_array("TensorArrayConcatV3", &[array, flow])]
            },
        )
        .twice(),
    ]
}

fn others() -> Vec<Case> {
    vec![
        formula(
            "OptionalFromValue",
            [real(&[2]), int(1), real(&[3])],
            |b, x| {
                let optional = b.call("OptionalFromValue").list(x.iter().copied()).output();
                let call = b.call("OptionalGetValue").input(optional);
                let call = call.attr("output_types", Vec::from_iter(x.iter().map(|x| x.dtype())));
                call.attr("output_shapes", vec![PartialShape::unknown(); 3])
                    .output_list(3)
            },
        )
        .outputs(&[2])
        .twice(),
        formula(
            "TensorMapInsert",
            [real(&[2]), real(&[3]), real(&[2]), real(&[1])],
            |b, x| {
                let insert =
                    |map, (key, &value)| b.apply("TensorMapInsert", &[map, b.int(key), value]);
                // The first value is replaced, and the last erased.
                let map =
                    ([0, 1, 0, 2].into_iter().zip(x)).fold(b.apply("EmptyTensorMap", &[]), insert);
                let at = |name, map, key| {
                    let call = b.call(name).inputs(&[map, b.int(key)]);
                    call.attr("value_dtype", DType::F64).output()
                };
                let map = at("TensorMapErase", map, 2);
                [0, 1, 1].map(|key| at("TensorMapLookup", map, key)).into()
            },
        ),
    ]
}
