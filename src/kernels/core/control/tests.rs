use std::sync::Arc;

use millrace_graph::{AttrValue, FunctionRef, FunctionSpec, Output};
use millrace_tensor::{Bool, Code, DType, Result, Tensor};

use crate::testing::{Net, floats};

/// Adds a function to `net`. Its body may call the functions that were added before.
fn function(
    net: &mut Net,
    name: &str,
    types: &[DType],
    body: impl FnOnce(&mut Net, &[Output]) -> Vec<Output>,
) -> Result<AttrValue> {
    let mut inner = Net::new();
    net.graph
        .functions()
        .iter()
        .try_for_each(|known| inner.graph.add_function(known, None))?;
    let inputs: Vec<_> = types
        .iter()
        .map(|&t| inner.op("Placeholder", &[("dtype", t.into())], &[]))
        .collect();
    let outputs = body(&mut inner, &inputs);
    let spec = FunctionSpec {
        name: name.into(),
        inputs,
        outputs,
        ..Default::default()
    };
    net.graph
        .add_function(&Arc::new(inner.graph.to_function(&spec)?), None)?;
    Ok(FunctionRef::new(name).into())
}

fn int(net: &mut Net, value: i32) -> Output {
    net.constant(Tensor::scalar(value).unwrap())
}

fn call(net: &mut Net, name: &str, argument: Output) -> Output {
    let attrs = [
        ("f", FunctionRef::new(name).into()),
        ("Tout", vec![DType::I32].into()),
    ];
    net.op("PartitionedCall", &attrs, &[argument])
}

/// `n == 0 ? 0 : n + sum(n - 1)`, which never ends for a negative `n`.
fn recursive_sum(n: i32) -> Result<i32> {
    let mut net = Net::new();
    let done = function(&mut net, "done", &[DType::I32], |_, n| vec![n[0]])?;
    let more = function(&mut net, "more", &[DType::I32], |net, n| {
        let one = int(net, 1);
        let less = net.op("Sub", &[], &[n[0], one]);
        let rest = call(net, "sum", less);
        vec![net.op("AddV2", &[], &[n[0], rest])]
    })?;
    function(&mut net, "sum", &[DType::I32], |net, n| {
        let attrs = [
            ("then_branch", more),
            ("else_branch", done),
            ("Tout", vec![DType::I32].into()),
        ];
        vec![net.op("StatelessIf", &attrs, &[n[0], n[0]])]
    })?;
    let n = net.feed(Tensor::scalar(n)?);
    let sum = call(&mut net, "sum", n);
    net.run_with(&[sum], &[])?.0[0].item("the sum").copied()
}

#[test]
fn a_function_may_call_itself_but_not_forever() {
    assert_eq!(recursive_sum(20), Ok(210));
    assert_eq!(
        recursive_sum(-1).map_err(|error| error.code()),
        Err(Code::ResourceExhausted)
    );
}

#[test]
fn a_constant_choice_inlines_its_branch() -> Result<()> {
    for (index, want, op) in [(0, -3.0, "Neg"), (1, 9.0, "Square"), (-5, 9.0, "Square")] {
        let mut net = Net::new();
        for op in ["Neg", "Square"] {
            function(&mut net, &op.to_lowercase(), &[DType::F32], |net, x| {
                vec![net.op(op, &[], x)]
            })?;
        }
        let branches = AttrValue::Functions(["neg", "square"].map(FunctionRef::new).into());
        let inputs = [int(&mut net, index), net.feed(floats(&[], &[3.0]))];
        let y = net.op(
            "Case",
            &[("branches", branches), ("Tout", vec![DType::F32].into())],
            &inputs,
        );
        let (results, steps) = net.run_with(&[y], &[])?;
        assert_eq!(
            (results[0].values::<f32>()?, &steps[..]),
            (&[want][..], &[op.to_owned()][..])
        );
    }
    Ok(())
}

/// Adds a loop over `(i, ...)` that runs `body` while `i < count`.
fn counted_loop(
    net: &mut Net,
    count: i32,
    state: &[Output],
    body: impl FnOnce(&mut Net, Output, &[Output]) -> Vec<Output>,
) -> Result<Vec<Output>> {
    let state: Vec<_> = [int(net, 0)]
        .into_iter()
        .chain(state.iter().copied())
        .collect();
    let types = state
        .iter()
        .map(|&v| net.graph.output_type(v))
        .collect::<Result<Vec<_>>>()?;
    let cond = function(net, "cond", &types, |net, state| {
        let count = int(net, count);
        vec![net.op("Less", &[], &[state[0], count])]
    })?;
    let body = function(net, "body", &types, |net, state| {
        let one = int(net, 1);
        let next = net.op("AddV2", &[], &[state[0], one]);
        [next]
            .into_iter()
            .chain(body(net, state[0], &state[1..]))
            .collect()
    })?;
    let id = net.node("While", &[("cond", cond), ("body", body)], &state)?;
    Ok((1..state.len()).map(|index| id.output(index)).collect())
}

#[test]
fn a_loop_variable_may_change_its_shape() -> Result<()> {
    let mut net = Net::new();
    let state = [
        net.feed(floats(&[1], &[1.0])),
        net.constant(floats(&[1], &[2.0])),
    ];
    let outputs = counted_loop(&mut net, 3, &state, |net, _, state| {
        let size = net.op("Size", &[], &[state[0]]);
        let size = net.op("Cast", &[("DstT", DType::F32.into())], &[size]);
        let (next, axis) = (net.op("Mul", &[], &[state[1], size]), int(net, 0));
        vec![net.op("ConcatV2", &[], &[state[0], next, axis]), state[1]]
    })?;
    let (results, _) = net.run_with(&outputs, &[])?;
    assert_eq!(results[0].values::<f32>()?, [1.0, 2.0, 4.0, 6.0]);
    assert_eq!(results[1].values::<f32>()?, [2.0]);
    Ok(())
}

#[test]
fn a_recurrent_layers_input_product_leaves_the_loop() -> Result<()> {
    let mut net = Net::new();
    let sequence = net.feed(floats(&[3, 1, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
    let any_shape = int(&mut net, -1);
    let state = [
        net.op("TensorListFromTensor", &[], &[sequence, any_shape]),
        net.constant(floats(&[2, 1], &[10.0, 1.0])),
        net.constant(floats(&[1, 1], &[0.0])),
    ];
    let outputs = counted_loop(&mut net, 3, &state, |net, i, state| {
        let any_shape = int(net, -1);
        let attrs = [("element_dtype", DType::F32.into())];
        let x = net.op("TensorListGetItem", &attrs, &[state[0], i, any_shape]);
        let product = net.op("MatMul", &[], &[x, state[1]]);
        vec![state[0], state[1], net.op("Sub", &[], &[product, state[2]])]
    })?;
    let (results, steps) = net.run_with(&outputs[2..], &[])?;
    assert_eq!(results[0].values::<f32>()?, [56.0 - (34.0 - 12.0)]);
    assert_eq!(
        steps.iter().filter(|step| step.contains("MatMul")).count(),
        1,
        "{steps:?}"
    );
    Ok(())
}

#[test]
fn the_shape_of_a_list_that_a_loop_fills_is_known() -> Result<()> {
    let mut net = Net::new();
    let (any_shape, len) = (int(&mut net, -1), int(&mut net, 3));
    let attrs = [("element_dtype", DType::F32.into())];
    let state = [
        net.op("TensorListReserve", &attrs, &[any_shape, len]),
        net.feed(floats(&[2], &[1.0, 2.0])),
    ];
    let outputs = counted_loop(&mut net, 2, &state, |net, i, state| {
        vec![
            net.op("TensorListSetItem", &[], &[state[0], i, state[1]]),
            net.op("Neg", &[], &state[1..]),
        ]
    })?;
    let stacked = net.op("TensorListStack", &attrs, &[outputs[0], any_shape]);
    let shape = net.op("Shape", &[], &[stacked]);
    let (results, steps) = net.run_with(&[stacked, shape], &[])?;
    assert_eq!(
        results[0].values::<f32>()?,
        [1.0, 2.0, -1.0, -2.0, 0.0, 0.0]
    );
    assert_eq!(results[1].values::<i32>()?, [3, 2]);
    assert!(!steps.contains(&"Shape".into()), "{steps:?}");
    Ok(())
}

#[test]
fn only_the_taken_side_of_a_switch_runs() -> Result<()> {
    for (taken, want) in [(false, -3.0), (true, 9.0)] {
        let mut net = Net::new();
        let inputs = [
            net.feed(floats(&[], &[3.0])),
            net.feed(Tensor::scalar(Bool::from(taken))?),
        ];
        let switch = net.node("Switch", &[], &inputs)?;
        let sides = [("Neg", 0), ("Square", 1)].map(|(op, i)| net.op(op, &[], &[switch.output(i)]));
        let merge = net.node("Merge", &[], &sides)?;
        let (results, steps) = net.run_with(&[merge.output(0), merge.output(1)], &[])?;
        assert_eq!(results[0].values::<f32>()?, [want]);
        assert_eq!(results[1].values::<i32>()?, [i32::from(taken)]);
        assert_eq!(steps.len(), 2, "{steps:?}");
        let dead = net.run_with(&[sides[usize::from(!taken)]], &[]);
        assert_eq!(dead.unwrap_err().code(), Code::InvalidArgument);
    }
    Ok(())
}

#[test]
fn a_receive_waits_for_a_later_send_on_the_same_thread() -> Result<()> {
    let mut net = Net::new();
    let channel = [
        ("tensor_name", "x".into()),
        ("send_device", "cpu".into()),
        ("recv_device", "cpu".into()),
        ("send_device_incarnation", 1i64.into()),
        ("tensor_type", DType::F32.into()),
    ];
    let received = net.op("Recv", &channel, &[]);
    let x = net.feed(floats(&[], &[3.0]));
    let negated = net.op("Neg", &[], &[x]);
    let send = net.node("Send", &channel[..4], &[negated])?;
    let (results, steps) = net.run_with(&[received], &[send])?;
    assert_eq!(results[0].values::<f32>()?, [-3.0]);
    assert_eq!(steps, ["Recv", "Neg", "Send"]);
    Ok(())
}
