//! What shape rules keep of a partly known shape, and what the planner removes or shares.

use millrace_exec::{Callable, RunControl, Runtime, RuntimeOptions, Workspace};
use millrace_tensor::{DType, PartialShape, Result, Tensor};

use super::{contents, counting, ints, scalar, vector};
use crate::testing::{AttrList, Net, run};

/// The inferred shape of `op` applied to a `[?,4,6]` tensor and constants.
fn inferred(op: &str, attrs: AttrList<'_>, operands: &[Tensor]) -> String {
    let mut net = Net::new();
    let shape = PartialShape::from_i64(&[-1, 4, 6]).unwrap();
    let declared = [("dtype", DType::I32.into()), ("shape", shape.into())];
    let mut inputs = vec![net.op("Placeholder", &declared, &[])];
    inputs.extend(operands.iter().map(|value| net.constant(value.clone())));
    let output = net.op(op, attrs, &inputs);
    net.graph.shape(output).to_string()
}

#[test]
fn an_unknown_batch_size_hides_nothing_else() {
    let margins = |rows, amounts| ints(&[rows, 2], amounts);
    let cases: [(&str, &[Tensor], &str); 8] = [
        ("Reshape", &[vector(&[-1, 24])], "[?,24]"),
        ("Transpose", &[vector(&[2, 0, 1])], "[6,?,4]"),
        ("Tile", &[vector(&[2, 1, 2])], "[?,4,12]"),
        ("Pad", &[margins(3, &[0, 0, 1, 2, 0, 0])], "[?,7,6]"),
        ("ConcatV2", &[counting(&[5, 1, 6]), scalar(1)], "[5,5,6]"),
        (
            "Slice",
            &[vector(&[0, 1, 0]), vector(&[2, -1, 3])],
            "[2,3,3]",
        ),
        ("GatherV2", &[counting(&[1, 2]), scalar(1)], "[?,1,2,6]"),
        (
            "SpaceToBatchND",
            &[vector(&[2]), margins(1, &[1, 1])],
            "[?,3,6]",
        ),
    ];
    for (op, operands, expected) in cases {
        assert_eq!(inferred(op, &[], operands), expected, "{op}");
    }
    let first = [vector(&[0, 1]), vector(&[1, 3]), vector(&[1, 1])];
    let index = [("shrink_axis_mask", 1i64.into())];
    assert_eq!(inferred("StridedSlice", &index, &first), "[2,6]");
}

/// The steps left of a chain of ops on a fed `[2,3]` tensor, each with constant operands.
fn steps(chain: &[(&str, &[Tensor])]) -> Vec<String> {
    let mut net = Net::new();
    let mut value = net.feed(counting(&[2, 3]));
    for (op, operands) in chain {
        let mut inputs = vec![value];
        inputs.extend(operands.iter().map(|value| net.constant(value.clone())));
        value = net.op(op, &[], &inputs);
    }
    net.run_with(&[value], &[]).unwrap().1
}

#[test]
fn ops_that_change_nothing_or_need_only_a_shape_are_removed() {
    let cases: [(&str, &[Tensor]); 13] = [
        ("Shape", &[]),
        ("Size", &[]),
        ("Rank", &[]),
        ("ZerosLike", &[]),
        ("OnesLike", &[]),
        ("Reshape", &[vector(&[-1, 3])]),
        ("Transpose", &[vector(&[0, 1])]),
        ("Tile", &[vector(&[1, 1])]),
        ("BroadcastTo", &[vector(&[2, 3])]),
        ("Pad", &[ints(&[2, 2], &[0; 4])]),
        ("Slice", &[vector(&[0, 0]), vector(&[-1, 3])]),
        ("StridedSlice", &[vector(&[0]), vector(&[9]), vector(&[1])]),
        ("ConcatV2", &[counting(&[2, 0]), scalar(1)]),
    ];
    for case in cases {
        assert_eq!(steps(&[case]), [""; 0], "{}", case.0);
    }
    let reversed = [vector(&[9]), vector(&[-9]), vector(&[-1])];
    assert_eq!(steps(&[("StridedSlice", &reversed)]), ["StridedSlice"]);
}

#[test]
fn a_chain_of_reshapes_is_at_most_one() {
    let (expand, squeeze): (_, (_, &[Tensor])) = ([scalar(0)], ("Squeeze", &[]));
    assert_eq!(steps(&[("ExpandDims", &expand), squeeze]), [""; 0]);
    let chain = [("Reshape", &[vector(&[6, 1])][..]), squeeze];
    assert_eq!(steps(&chain), ["Reshape"]);
}

#[test]
fn a_contiguous_result_shares_its_input() {
    let x = counting(&[4, 1, 3]);
    let offset = |op, operands: &[Tensor]| {
        let outputs = run(op, &[], &[std::slice::from_ref(&x), operands].concat()).unwrap();
        outputs[0].address().addr().wrapping_sub(x.address().addr())
    };
    assert_eq!(offset("Reshape", &[vector(&[12])]), 0);
    assert_eq!(offset("Transpose", &[vector(&[1, 0, 2])]), 0);
    let rows = [vector(&[1, 0, 0]), vector(&[2, 1, 3])];
    assert_eq!(offset("Slice", &rows), 3 * size_of::<i32>());
}

#[test]
fn a_variable_is_read_in_each_run_only_if_it_is_written() -> Result<()> {
    let mut net = Net::new();
    let dtype = [("dtype", DType::I32.into())];
    let shape = ("shape", PartialShape::unknown().into());
    let handle = net.op("VarHandleOp", &[dtype[0].clone(), shape], &[]);
    let (table, picks) = (net.constant(counting(&[3, 2])), vector(&[2, 0]));
    let indices = net.feed(picks.clone());
    let assign = net.node("AssignVariableOp", &[], &[handle, table])?;
    let options = RuntimeOptions {
        threads: 1,
        optimize: true,
    };
    let runtime = Runtime::new(crate::testing::registry().clone(), options);
    let mut steps_after = |controls: &[_]| -> Result<Vec<String>> {
        let rows = net.node_after(controls, "ResourceGather", &dtype, &[handle, indices])?;
        let size = net.node_after(controls, "VariableShape", &[], &[handle])?;
        let fetches = [rows.output(0), size.output(0)];
        let callable = Callable::from_graph(&runtime, &net.graph, &[indices], &fetches, &[])?;
        let (mut control, mut results) = (RunControl::default(), Vec::new());
        control.start_profile();
        let workspace = &mut Workspace::default();
        callable.run(&runtime, &control, workspace, &[&picks], &mut results)?;
        assert_eq!(contents(&results[0]), (&[2, 2][..], &[4, 5, 0, 1][..]));
        assert_eq!(contents(&results[1]), (&[2][..], &[3, 2][..]));
        let records = control.profile().unwrap().records();
        Ok(records.iter().map(|record| record.op.clone()).collect())
    };
    assert!(steps_after(&[assign])?.contains(&"ResourceGather".into()));
    assert_eq!(steps_after(&[])?, ["GatherV2"]);
    Ok(())
}
