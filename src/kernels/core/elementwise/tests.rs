use millrace_tensor::{Bool, Code, Element, TString, Tensor, f16};

use crate::testing::{Net, assert_close, floats, run};

fn vector<T: Element>(values: &[T]) -> Tensor {
    Tensor::from_slice(&[values.len()], values).unwrap()
}

fn bools(dims: &[usize], values: &[bool]) -> Tensor {
    Tensor::from_slice(
        dims,
        &values
            .iter()
            .map(|&value| Bool::from(value))
            .collect::<Vec<_>>(),
    )
    .unwrap()
}

#[track_caller]
fn check(op: &str, inputs: &[Tensor], want: Tensor) {
    assert_close(&run(op, &[], inputs).unwrap()[0], &want);
}

#[track_caller]
fn refused(op: &str, inputs: &[Tensor], fragment: &str) {
    let error = run(op, &[], inputs).unwrap_err();
    assert!(
        error.code() == Code::InvalidArgument && error.message().contains(fragment),
        "{error}"
    );
}

#[test]
fn the_vector_and_plain_forms_of_each_function_agree() {
    let values = [-7.0, -0.5, 0.25, 2.0, 9.0];
    let ops = "Abs Neg Square Sqrt Rsqrt Reciprocal Exp Log Erf Erfc Tanh Sigmoid Relu Relu6 LeakyRelu Elu Selu Softplus";
    for op in ops.split(' ') {
        let plain = run(op, &[], &[vector(&values.map(f64::from))]).unwrap();
        let want: Vec<f32> = plain[0]
            .values::<f64>()
            .unwrap()
            .iter()
            .map(|&x| x as f32)
            .collect();
        check(op, &[vector::<f32>(&values)], vector(&want));
    }
    check(
        "Selu",
        &[vector(&[-1f32, 1.0])],
        vector(&[-1.1113f32, 1.0507]),
    );
}

#[test]
fn both_inputs_broadcast() {
    let want = [9.0, 8.0, 7.0, 19.0, 18.0, 17.0];
    check(
        "Sub",
        &[floats(&[2, 1], &[10.0, 20.0]), vector(&[1f32, 2.0, 3.0])],
        floats(&[2, 3], &want),
    );
    let column = Tensor::from_slice(&[2, 1], &[1i64, 3]).unwrap();
    check(
        "Less",
        &[column, vector(&[2i64, 4])],
        bools(&[2, 2], &[true, true, false, true]),
    );
    check(
        "Mul",
        &[floats(&[0, 1], &[]), vector(&[1f32, 2.0])],
        floats(&[0, 2], &[]),
    );
    refused(
        "AddV2",
        &[vector(&[1, 2]), vector(&[1, 2, 3])],
        "[2] vs. [3]",
    );
}

#[test]
fn a_dying_input_may_hold_the_result_on_either_side() {
    let mut net = Net::new();
    let (x, one) = (
        net.feed(vector(&[2f32, 3.0])),
        net.feed(floats(&[1, 1], &[1.0])),
    );
    let square = net.op("Square", &[], &[x]);
    let difference = net.op("Sub", &[], &[one, square]);
    let ratio = net.op("RealDiv", &[], &[difference, x]);
    let sum = net.op("AddN", &[], &[ratio, ratio, ratio]);
    let (results, _) = net.run_with(&[sum, x], &[]).unwrap();
    assert_close(&results[0], &floats(&[1, 2], &[-4.5, -8.0]));
    assert_close(&results[1], &vector(&[2f32, 3.0]));
}

#[test]
fn narrow_types_wrap_and_round() {
    check(
        "AddV2",
        &[vector(&[200u8]), vector(&[100u8])],
        vector(&[44u8]),
    );
    check("Abs", &[vector(&[-128i8, -3])], vector(&[-128i8, 3]));
    let half = |value| vector(&[f16::from_f32(value)]);
    check("AddV2", &[half(2048.0), half(1.0)], half(2048.0));
}

#[test]
fn integer_division_rounds_as_named_and_never_traps() {
    let inputs = [vector(&[7, -7, 7, i32::MIN]), vector(&[2, 2, -2, -1])];
    check("Div", &inputs, vector(&[3, -3, -3, i32::MIN]));
    check("FloorDiv", &inputs, vector(&[3, -4, -4, i32::MIN]));
    check("FloorMod", &inputs, vector(&[1, 1, -1, 0]));
    refused(
        "FloorMod",
        &[vector(&[1u8]), vector(&[0u8])],
        "division by zero",
    );
}

#[test]
fn powers() {
    let bases = vector(&[-2f32, 4.0]);
    check(
        "Pow",
        &[bases.clone(), floats(&[], &[3.0])],
        vector(&[-8f32, 64.0]),
    );
    check(
        "Pow",
        &[bases.clone(), floats(&[1, 1], &[-1.0])],
        floats(&[1, 2], &[-0.5, 0.25]),
    );
    check(
        "Pow",
        &[bases, floats(&[], &[0.5])],
        vector(&[f32::NAN, 2.0]),
    );
    check(
        "Pow",
        &[vector(&[3, 2]), vector(&[4, 32])],
        vector(&[81, 0]),
    );
    refused("Pow", &[vector(&[3]), vector(&[-1])], "negative");
}

#[test]
fn strings_join_and_compare() {
    let strings =
        |texts: [&str; 2]| vector(&texts.map(|text| TString::new(text.as_bytes()).unwrap()));
    let inputs = [strings(["a", "b"]), Tensor::string("b").unwrap()];
    check("Add", &inputs, strings(["ab", "bb"]));
    check("Equal", &inputs, bools(&[2], &[false, true]));
    check(
        "SelectV2",
        &[
            bools(&[2], &[true, false]),
            strings(["x", "y"]),
            inputs[1].clone(),
        ],
        strings(["x", "b"]),
    );
}

#[test]
fn a_lenient_comparison_answers_for_shapes_that_do_not_fit() {
    let lenient = [("incompatible_shape_error", false.into())];
    let outputs = run("NotEqual", &lenient, &[vector(&[1, 2]), vector(&[1, 2, 3])]).unwrap();
    assert_close(&outputs[0], &bools(&[], &[true]));
}

#[test]
fn a_vector_condition_picks_rows_in_select_and_columns_in_its_successor() {
    let inputs = [
        bools(&[2], &[true, false]),
        floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]),
        floats(&[2, 2], &[0.0; 4]),
    ];
    check("Select", &inputs, floats(&[2, 2], &[1.0, 2.0, 0.0, 0.0]));
    check("SelectV2", &inputs, floats(&[2, 2], &[1.0, 0.0, 3.0, 0.0]));
    refused(
        "Select",
        &[bools(&[1], &[true]), inputs[1].clone(), inputs[2].clone()],
        "fits neither",
    );
}

#[test]
fn biases_follow_the_data_format() {
    let inputs = [
        floats(&[1, 2, 2], &[1.0, 2.0, 3.0, 4.0]),
        vector(&[10f32, 20.0]),
    ];
    let first = [("data_format", "NCHW".into())];
    check(
        "BiasAdd",
        &inputs,
        floats(&[1, 2, 2], &[11.0, 22.0, 13.0, 24.0]),
    );
    assert_close(
        &run("BiasAdd", &first, &inputs).unwrap()[0],
        &floats(&[1, 2, 2], &[11.0, 12.0, 23.0, 24.0]),
    );
    check("BiasAddGrad", &inputs[..1], vector(&[4f32, 6.0]));
    assert_close(
        &run("BiasAddGrad", &first, &inputs[..1]).unwrap()[0],
        &vector(&[3f32, 7.0]),
    );
}
