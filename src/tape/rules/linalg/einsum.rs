//! `Einsum`. An operand's gradient is the same sum with its subscripts and the result's exchanged.

use millrace_tensor::{Result, ensure, error};

use crate::Kept::Inputs;
use crate::{Backward, Rules, Term};

/// Stands for the three periods of an ellipsis, so that a label is always one character.
const ELLIPSIS: char = '.';

pub(super) fn register(rules: &mut Rules) {
    rules.add("Einsum", &[Inputs], |op| {
        let (equation, grad) = (Equation::of(op)?, op.grad(0));
        for i in 0..op.input_count() {
            op.give(i, || equation.gradient(op, i, grad));
        }
        Ok(())
    });
}

struct Equation {
    inputs: Vec<String>,
    output: String,
}

impl Equation {
    fn of(op: &Backward<'_>) -> Result<Self> {
        let text = op.attrs().string("equation")?;
        let short = text.replace("...", ".");
        let (inputs, output) = (short.split_once("->"))
            .ok_or_else(|| error!(InvalidArgument, "the equation '{text}' has no '->'"))?;
        let mut equation = Self {
            inputs: inputs.split(',').map(str::to_owned).collect(),
            output: output.to_owned(),
        };
        let count = op.input_count();
        ensure!(
            equation.inputs.len() == count && count <= 2,
            "the equation '{text}' does not fit {count} operands"
        );
        if let Some(labels) = equation.name_ellipsis(op, text) {
            for subscripts in equation.inputs.iter_mut().chain([&mut equation.output]) {
                *subscripts = subscripts.replace(ELLIPSIS, &labels);
            }
        }
        Ok(equation)
    }

    /// Unused labels for the axes of the ellipsis, if their number is known and none broadcasts.
    /// Named axes are summed within the product, rather than after it.
    fn name_ellipsis(&self, op: &Backward<'_>, taken: &str) -> Option<String> {
        let has_ellipsis = |&i: &usize| self.inputs[i].contains(ELLIPSIS);
        let mut owners = (0..self.inputs.len()).filter(has_ellipsis);
        let Some(owner) = owners.next().filter(|_| self.output.contains(ELLIPSIS)) else {
            return Some(String::new());
        };
        let rank = op.input(owner).static_shape().rank()?;
        let count = (rank + 1).checked_sub(self.inputs[owner].chars().count())?;
        let unused = (('a'..='z').chain('A'..='Z')).filter(|&label| !taken.contains(label));
        let labels: String = unused.take(count).collect();
        (owners.next().is_none() && labels.len() == count).then_some(labels)
    }

    fn gradient<'a>(&self, op: &Backward<'a>, i: usize, grad: Term<'a>) -> Term<'a> {
        let (x, mut own) = (op.input(i), self.inputs[i].clone());
        let mut operands = vec![(self.output.as_str(), grad)];
        let is_pair = self.inputs.len() == 2;
        if is_pair {
            operands.push((&self.inputs[1 - i], op.input(1 - i).conj()));
        }
        let is_shared = |label| operands.iter().any(|operand| operand.0.contains(label));
        let (shared, summed): (String, String) = distinct(&own).partition(|&l| is_shared(l));
        let sizes: Vec<_> = summed.chars().map(|l| x.size(axis(&own, l))).collect();

        let has_ellipsis = self.output.contains(ELLIPSIS);
        let added = match has_ellipsis && !own.contains(ELLIPSIS) {
            true => ".",
            false => "",
        };
        own.insert_str(0, added);
        let wide = if summed.is_empty() {
            einsum(&operands, &own)
        } else {
            // The gradient is the same all along the axes that only this operand has.
            let shared = format!("{added}{shared}");
            let ones = op.builder().pack(&sizes).with("Fill", x.number(1.0));
            einsum(
                &[(&shared, einsum(&operands, &shared)), (&summed, ones)],
                &own,
            )
        };
        match own.chars().position(|label| label == ELLIPSIS) {
            Some(start) if is_pair => unbroadcast_from(wide, x, start as i32),
            _ => wide,
        }
    }
}

/// Each label once, in the order of first use.
fn distinct(subscripts: &str) -> impl Iterator<Item = char> {
    let is_first = |&(at, label): &(usize, char)| subscripts.find(label) == Some(at);
    subscripts.char_indices().filter(is_first).map(|(_, l)| l)
}

/// The axis of a label, counted from the end if it follows the ellipsis.
fn axis(subscripts: &str, label: char) -> i32 {
    let before = subscripts.chars().take_while(|&other| other != label);
    match before.clone().any(|other| other == ELLIPSIS) {
        true => before.count() as i32 - subscripts.chars().count() as i32,
        false => before.count() as i32,
    }
}

fn einsum<'a>(operands: &[(&str, Term<'a>)], output: &str) -> Term<'a> {
    let (inputs, terms): (Vec<_>, Vec<_>) = operands.iter().copied().unzip();
    let equation = format!("{}->{output}", inputs.join(",")).replace(ELLIPSIS, "...");
    let call = terms[0].builder().call("Einsum").list(terms);
    call.attr("equation", equation).output()
}

/// Like [`Term::unbroadcast`], where any new axes stand at `start` instead of at the front.
fn unbroadcast_from<'a>(wide: Term<'a>, source: Term<'a>, start: i32) -> Term<'a> {
    let rank = source.static_shape().rank();
    if start == 0 || (rank.is_some() && rank == wide.static_shape().rank()) {
        return wide.unbroadcast(source);
    }
    let (start, shape) = (wide.builder().int(start), source.shape());
    let [narrow_tail, wide_tail] = [shape, wide.shape()].map(|s| s.span(Some(start), None));
    let axes = narrow_tail.with("BroadcastGradientArgs", wide_tail);
    wide.sum(axes + start).reshape(shape)
}
