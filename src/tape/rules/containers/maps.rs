//! Tensor maps. A key that a map's gradient lacks stands for zeros.

use crate::Kept::Input;
use crate::rules::array::pass_on;
use crate::{Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("TensorMapLookup", &[Input(1)], |op| {
        op.give(0, || map_of(op.input(1), op.grad(0)));
        Ok(())
    });
    rules.add("TensorMapInsert", &[Input(1)], |op| {
        let [_, key, value] = op.inputs();
        // Adding zeros makes sure that the key is there, without a branch.
        let terms = [op.grad(0), map_of(key, value.zeros_like())];
        let grad = op.call("AddN").list(terms).output();
        let at_key = |name| {
            let call = op.call(name).inputs(&[grad, key]);
            call.attr("value_dtype", value.dtype()).output()
        };
        op.give(2, || at_key("TensorMapLookup"));
        op.give(0, || at_key("TensorMapErase"));
        Ok(())
    });
    rules.add("TensorMapErase", &[], pass_on);
}

fn map_of<'a>(key: Term<'a>, value: Term<'a>) -> Term<'a> {
    let builder = key.builder();
    let empty = builder.apply("EmptyTensorMap", &[]);
    builder.apply("TensorMapInsert", &[empty, key, value])
}
