//! Drops what loops and branches save for a gradient, in runs that do not compute that gradient.

use millrace_exec::{Editor, Program, Value};
use millrace_tensor::Result;

pub(super) fn drop_unread(editor: &mut Editor<'_>) -> Result<()> {
    let node = editor.current();
    let count = node.outputs().len();
    let fits = |body: &Program| !body.is_dataflow() && body.results().len() == count;
    let takes_all = |body: &Program| body.arguments().len() == count;
    match (node.op(), node.bodies()) {
        ("While" | "StatelessWhile", [condition, body])
            if fits(body) && takes_all(condition) && takes_all(body) =>
        {
            let results = without_unread_pushes(editor, condition, body);
            if results != body.results() {
                let mut bodies = editor.take_bodies();
                bodies[1].set_results(results);
                replace(editor, bodies, &Vec::from_iter(0..count));
            }
        }
        ("If" | "StatelessIf" | "Case" | "StatelessCase", branches)
            if branches.iter().all(fits) =>
        {
            let read = Vec::from_iter((0..count).filter(|&i| editor.uses(editor.output(i)) > 0));
            if read.len() < count {
                let mut branches = editor.take_bodies();
                for branch in &mut branches {
                    branch.set_results(read.iter().map(|&i| branch.results()[i]).collect());
                }
                replace(editor, branches, &read);
            }
        }
        _ => {}
    }
    Ok(())
}

/// The results of a loop's body, with each list that only grows and that nobody reads left as it is.
fn without_unread_pushes(editor: &Editor<'_>, condition: &Program, body: &Program) -> Vec<Value> {
    let result = |index: usize| {
        let (list, next) = (body.arguments()[index], body.results()[index]);
        let tested = condition.arguments()[index];
        let push = body.node(next.node);
        let is_unread = push.op() == "TensorListPushBack"
            && push.inputs()[0] == list
            && (body.uses(list), body.uses(next), condition.uses(tested)) == (1, 1, 0)
            && editor.uses(editor.output(index)) == 0;
        if is_unread { list } else { next }
    };
    (0..body.results().len()).map(result).collect()
}

/// Replaces the current node with one that has `bodies`, and only the outputs `kept`.
fn replace(editor: &mut Editor<'_>, bodies: Vec<Program>, kept: &[usize]) {
    let node = editor.current();
    let facts: Vec<_> = kept.iter().map(|&i| node.outputs()[i].clone()).collect();
    let inputs = node.inputs().to_vec();
    // Nobody reads the others, so any value will do for them.
    let mut outputs = vec![inputs[0]; node.outputs().len()];
    let id = editor.add_with_bodies(&inputs, bodies, &facts);
    for (new, &old) in kept.iter().enumerate() {
        outputs[old] = id.output(new);
    }
    editor.replace(&outputs);
}
