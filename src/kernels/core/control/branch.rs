//! `If` and `Case`: the first input chooses the function that gets the others.

use millrace_exec::{Editor, Fact, Kernel, Registry, Setup, kernel};
use millrace_tensor::{Result, Tensor, ensure};

use super::{is_true, outputs_of, same_types};

/// Which of so many branches a tensor chooses.
type Choose = fn(&Tensor, usize) -> Result<usize>;

pub(super) fn register(registry: &mut Registry) {
    for op in ["If", "StatelessIf"] {
        (registry.op(op).bodies(&["then_branch", "else_branch"]))
            .kernel(|setup| branch(setup, by_truth))
            .simplify(|editor| simplify(editor, by_truth));
    }
    for op in ["Case", "StatelessCase"] {
        (registry.op(op).bodies(&["branches"]))
            .kernel(|setup| branch(setup, by_index))
            .simplify(|editor| simplify(editor, by_index));
    }
}

fn by_truth(condition: &Tensor, _: usize) -> Result<usize> {
    Ok(usize::from(!is_true(condition)?))
}

/// An index out of range chooses the last branch.
fn by_index(index: &Tensor, branches: usize) -> Result<usize> {
    ensure!(branches > 0, "there are no branches");
    index.dims::<0>("branch_index")?;
    Ok(usize::try_from(index.int("branch_index")?)
        .unwrap_or(usize::MAX)
        .min(branches - 1))
}

fn branch(setup: &mut Setup<'_>, choose: Choose) -> Result<Box<dyn Kernel>> {
    let branches = setup.bodies()?;
    kernel(move |cx, inputs| {
        let chosen = &branches[choose(&inputs[0], branches.len())?];
        let mut values = (1..inputs.count())
            .map(|index| inputs.take(index))
            .collect();
        chosen.run(cx, &mut values)?;
        Ok(values.into_iter().collect())
    })
}

/// Inlines the branch if the choice is constant. Otherwise tells the branches what is known of
/// their arguments, and moves constants into them.
fn simplify(editor: &mut Editor<'_>, choose: Choose) -> Result<()> {
    let (selector, arguments) = (editor.input(0), editor.current().inputs()[1..].to_vec());
    let outputs: Vec<_> = outputs_of(editor, editor.id()).collect();
    let branches = editor.current().bodies();
    let is_valid = branches.iter().all(|branch| {
        same_types(branch, branch.arguments(), editor, &arguments)
            && same_types(branch, branch.results(), editor, &outputs)
    });
    if !is_valid || branches.is_empty() {
        return Ok(());
    }

    let mut branches = editor.take_bodies();
    if let Some(selector) = editor.constant(selector)
        && let Ok(chosen) = choose(&selector.tensor()?, branches.len())
        && let Some(results) = editor.inline(&branches[chosen], &arguments)?
    {
        editor.replace(&results);
        return Ok(());
    }

    let can_bind = branches.iter().all(|branch| !branch.is_dataflow());
    let is_passed = |index: usize| !can_bind || editor.constant(arguments[index]).is_none();
    for branch in branches.iter_mut().filter(|_| can_bind) {
        for (index, &argument) in arguments.iter().enumerate() {
            branch.assume(
                index,
                editor.shape(argument).clone(),
                editor.constant(argument).cloned(),
            );
        }
        branch.retain_arguments(is_passed);
        editor.simplify(branch)?;
    }
    let facts: Vec<_> = (outputs.iter().enumerate())
        .map(|(index, &output)| {
            let shapes = branches
                .iter()
                .map(|branch| branch.shape(branch.results()[index]).clone());
            let shape = shapes.reduce(|a, b| a.generalize(&b)).unwrap_or_default();
            Fact::new(editor.dtype(output), shape)
        })
        .collect();
    let passed = (0..arguments.len())
        .filter(|&index| is_passed(index))
        .map(|i| arguments[i]);
    let inputs: Vec<_> = [selector].into_iter().chain(passed).collect();
    let id = editor.add_with_bodies(&inputs, branches, &facts);
    editor.replace(&outputs_of(editor, id).collect::<Vec<_>>());
    Ok(())
}
