//! `While`: a condition and a body, both functions of the same loop variables.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use millrace_exec::{Editor, Fact, Kernel, Plan, Program, Registry, Setup, Value, kernel};
use millrace_tensor::{PartialShape, Result, bail, error};

use super::{is_true, outputs_of, same_types};

/// Guessing that shapes stay the same costs a few passes over the body for each level of
/// nesting, so it is tried only this near the innermost one.
const MOST_LEVELS_GUESSED: usize = 3;

pub(super) fn register(registry: &mut Registry) {
    // `parallel_iterations` is an upper bound, and iterations here run one at a time.
    for op in ["While", "StatelessWhile"] {
        registry
            .op(op)
            .bodies(&["cond", "body"])
            .kernel(while_loop)
            .simplify(simplify);
    }
}

fn while_loop(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let [condition, body]: [Plan; 2] =
        (setup.bodies()?.try_into()).map_err(|_| error!(Internal, "a loop needs two bodies"))?;
    let name = BuildHasherDefault::<DefaultHasher>::new().hash_one((setup.scope(), setup.name()));
    kernel(move |cx, inputs| {
        let mut state: Vec<_> = (0..inputs.count())
            .map(|index| inputs.take(index))
            .collect();
        let mut answer = Vec::new();
        let mut iteration = cx.iteration().enter(name);
        loop {
            let cx = &cx.in_iteration(iteration);
            iteration.index += 1;
            cx.check_cancelled()?;
            condition.run_on(cx, state.iter(), &mut answer)?;
            let (Some(goes_on), true) = (answer.pop(), answer.is_empty()) else {
                bail!(
                    InvalidArgument,
                    "the loop's condition must return one tensor"
                );
            };
            if !is_true(&goes_on)? {
                return Ok(state.into_iter().collect());
            }
            cx.recycle(goes_on);
            body.run(cx, &mut state)?;
        }
    })
}

/// Whether the body passes a loop variable on unchanged.
fn is_invariant(body: &Program, index: usize) -> bool {
    body.results()[index] == body.arguments()[index]
}

fn levels(program: &Program) -> usize {
    1 + program
        .nodes()
        .flat_map(|(_, node)| node.bodies())
        .map(levels)
        .max()
        .unwrap_or(0)
}

/// Tells the functions what holds in every iteration, and moves constants into them. That is how
/// a recurrent layer's weights come to be frozen and packed.
fn simplify(editor: &mut Editor<'_>) -> Result<()> {
    let inputs = editor.current().inputs().to_vec();
    let [condition, body] = editor.current().bodies() else {
        return Ok(());
    };
    let is_valid = same_types(condition, condition.arguments(), editor, &inputs)
        && same_types(body, body.arguments(), editor, &inputs)
        && same_types(body, body.results(), editor, &inputs);
    if !is_valid || condition.is_dataflow() || body.is_dataflow() {
        return Ok(());
    }

    let mut bodies = editor.take_bodies();
    settle(editor, &mut bodies[1], &inputs)?;
    let body = &bodies[1];
    let facts: Vec<Fact> = body
        .arguments()
        .iter()
        .map(|&a| body.fact(a).clone())
        .collect();
    let invariant: Vec<bool> = (0..inputs.len())
        .map(|index| is_invariant(body, index))
        .collect();
    let is_carried = |index: usize| facts[index].constant.is_none();
    let carried = || (0..inputs.len()).filter(|&index| is_carried(index));

    let results = carried().map(|index| body.results()[index]).collect();
    bodies[1].set_results(results);
    for (index, fact) in facts.iter().enumerate() {
        bodies[0].assume(index, fact.shape.clone(), fact.constant.clone());
    }
    bodies
        .iter_mut()
        .for_each(|function| function.retain_arguments(is_carried));
    editor.simplify(&mut bodies[0])?;

    let (new_inputs, new_facts): (Vec<_>, Vec<_>) = carried()
        .map(|index| (inputs[index], facts[index].clone()))
        .unzip();
    let id = editor.add_with_bodies(&new_inputs, bodies, &new_facts);
    let mut outputs = inputs.clone();
    for (index, output) in carried().zip(outputs_of(editor, id)) {
        if !invariant[index] {
            outputs[index] = output;
        }
    }
    editor.replace(&outputs);
    Ok(())
}

/// Simplifies the body under the most that is true of its arguments in every iteration: it
/// guesses that they keep their first shapes, and gives up whatever the results then contradict.
fn settle(editor: &Editor<'_>, body: &mut Program, inputs: &[Value]) -> Result<()> {
    let first_shapes = || inputs.iter().map(|&input| editor.shape(input).clone());
    let mut guesses_left = if levels(body) <= MOST_LEVELS_GUESSED {
        3
    } else {
        0
    };
    let mut shapes: Vec<PartialShape> = first_shapes().collect();
    loop {
        let invariant: Vec<bool> = (0..inputs.len()).map(|i| is_invariant(body, i)).collect();
        let mut trial = body.clone();
        for (index, first) in first_shapes().enumerate() {
            if invariant[index] {
                shapes[index] = first;
            } else if guesses_left == 0 {
                shapes[index] = PartialShape::unknown();
            }
            let constant = editor.constant(inputs[index]).filter(|_| invariant[index]);
            trial.assume(index, shapes[index].clone(), constant.cloned());
        }
        editor.simplify(&mut trial)?;

        let next = shapes
            .iter()
            .zip(trial.results())
            .map(|(s, &r)| s.generalize(trial.shape(r)));
        let next: Vec<_> = next.collect();
        if next != shapes {
            (shapes, guesses_left) = (next, guesses_left - 1);
            continue;
        }
        *body = trial;
        if (0..inputs.len()).all(|index| invariant[index] || !is_invariant(body, index)) {
            return Ok(());
        }
    }
}
