//! Any tree of element-wise ops on floats, as one pass over memory.

use millrace_compute::Activation;
use millrace_compute::broadcast::Broadcast;
use millrace_compute::elementwise::{Binary, Chain, Operand, Step, Unary};
use millrace_exec::{Editor, Kernel, Operation, Program, Setup, Value, kernel};
use millrace_tensor::{DType, Result, Tensor, error};
use smallvec::{SmallVec, smallvec};

use super::pattern::{addition, float_output, made_by, scalar};
use crate::elementwise::{binary_function, power_function, spread, unary_function};

/// The most nodes in one formula.
const MOST_NODES: usize = 24;

/// Up to this rank, [`Broadcast`] can describe every operand.
const HIGHEST_RANK: usize = 8;

type Values = SmallVec<[Value; Chain::MAX_INPUTS]>;

/// Element-wise steps over operands that broadcast against each other.
#[derive(Clone)]
pub(super) struct Formula {
    steps: Vec<Step>,
    pub(super) chain: Chain,
}

/// One node as a step, with values in place of the step's numbers.
#[derive(Clone, Copy)]
pub(super) enum Term {
    Unary(Unary, Value),
    Binary(Binary, [Value; 2]),
}

impl Term {
    pub(super) fn of(program: &Program, value: Value) -> Option<Self> {
        let node = program.node(value.node);
        if let Some(activation) = node.fused::<Formula>().and_then(Formula::activation) {
            return Some(Self::Unary(Unary::Activation(activation), node.inputs()[0]));
        }
        if let Some(operands) = addition(program, value) {
            return Some(Self::Binary(Binary::Add, operands));
        }
        match *made_by(program, value, &[node.op()])?.inputs() {
            [x] => Some(Self::Unary(unary_function(node.op(), node.attrs())?, x)),
            [x, y] if node.op() == "Pow" => {
                Some(Self::Unary(power_function(scalar(program, y)?)?, x))
            }
            [x, y] => Some(Self::Binary(binary_function(node.op())?, [x, y])),
            _ => None,
        }
    }

    fn operands(&self) -> &[Value] {
        match self {
            Self::Unary(_, operand) => std::slice::from_ref(operand),
            Self::Binary(_, operands) => operands,
        }
    }
}

impl Formula {
    pub(super) fn of_activation(activation: Activation) -> Result<Self> {
        Self::new(1, vec![Step::Unary(Unary::Activation(activation), 0)])
            .ok_or_else(|| error!(Internal, "one step is not a chain"))
    }

    /// The activation, if that is all that the formula does.
    fn activation(&self) -> Option<Activation> {
        match self.steps[..] {
            [Step::Unary(Unary::Activation(activation), _)] => Some(activation),
            _ => None,
        }
    }

    /// The largest formula that ends at `root`, with its inputs and the number of nodes in it.
    pub(super) fn gather(program: &Program, root: Value) -> Option<(Self, Values, usize)> {
        program
            .shape(root)
            .rank()
            .filter(|&rank| rank <= HIGHEST_RANK)?;
        let mut members = vec![(root, Term::of(program, root)?)];
        while members.len() < MOST_NODES {
            let Some(member) = next_member(program, &members) else {
                break;
            };
            members.push(member);
        }
        // A member joins after all its users, so any prefix is a formula too.
        (1..=members.len()).rev().find_map(|count| {
            let (formula, inputs) = Self::compile(program, &members[..count])?;
            Some((formula, inputs, count))
        })
    }

    fn new(inputs: usize, steps: Vec<Step>) -> Option<Self> {
        Some(Self {
            chain: Chain::new(inputs, &steps)?,
            steps,
        })
    }

    fn compile(program: &Program, members: &[(Value, Term)]) -> Option<(Self, Values)> {
        let term_of = |value| {
            members
                .iter()
                .find(|member| member.0 == value)
                .map(|member| member.1)
        };
        let mut inputs = Values::new();
        for &operand in members.iter().flat_map(|(_, term)| term.operands()) {
            if term_of(operand).is_none() && !inputs.contains(&operand) {
                inputs.push(operand);
            }
        }
        // A product that only a sum reads is computed with it.
        let product = |term: &Term| match *term {
            Term::Binary(Binary::Add, [a, b]) => {
                [(a, b), (b, a)].into_iter().find_map(|(p, addend)| {
                    let Term::Binary(Binary::Mul, factors) = term_of(p)? else {
                        return None;
                    };
                    (program.uses(p) == 1).then_some((p, factors, addend))
                })
            }
            _ => None,
        };
        let merged: Values = members
            .iter()
            .filter_map(|(_, term)| Some(product(term)?.0))
            .collect();

        let (mut numbered, mut steps) = (inputs.to_vec(), Vec::new());
        for (value, term) in members
            .iter()
            .rev()
            .filter(|member| !merged.contains(&member.0))
        {
            let number = |value| numbered.iter().position(|&known| known == value);
            steps.push(match (*term, product(term)) {
                (_, Some((_, [a, b], c))) => Step::MulAdd(number(a)?, number(b)?, number(c)?),
                (Term::Unary(op, a), _) => Step::Unary(op, number(a)?),
                (Term::Binary(op, [a, b]), _) => Step::Binary(op, number(a)?, number(b)?),
            });
            numbered.push(*value);
        }
        Some((Self::new(inputs.len(), steps)?, inputs))
    }
}

/// An element-wise node that only members use. One of a smaller shape stays out, since it would
/// be computed again for every element that it is broadcast to.
fn next_member(program: &Program, members: &[(Value, Term)]) -> Option<(Value, Term)> {
    let operands = || {
        members
            .iter()
            .flat_map(|(_, term)| term.operands())
            .copied()
    };
    operands().find_map(|value| {
        let joins = members.iter().all(|member| member.0 != value)
            && program.uses(value) == operands().filter(|&other| other == value).count()
            && !program.node(value.node).must_run()
            && program.shape(value) == program.shape(members[0].0);
        Some((value, joins.then(|| Term::of(program, value))??))
    })
}

/// Fuses the largest formula that ends at the current node.
pub(super) fn fuse(editor: &mut Editor<'_>) -> Result<()> {
    if let Some(root) = float_output(editor)
        && let Some((formula, inputs, 2..)) = Formula::gather(editor, root)
    {
        editor.fuse(formula, &inputs);
    }
    Ok(())
}

impl Operation for Formula {
    fn name(&self) -> String {
        let names = self.steps.iter().map(|step| match step {
            Step::Unary(Unary::Activation(activation), _) => activation.name().into(),
            Step::Unary(op, _) => format!("{op:?}"),
            Step::Binary(op, ..) => format!("{op:?}"),
            Step::MulAdd(..) => "Mul+Add".into(),
        });
        names.collect::<Vec<String>>().join("+")
    }

    fn prepare(&self, _: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let chain = self.chain.clone();
        kernel(move |cx, inputs| {
            let mut spreads: SmallVec<[_; Chain::MAX_INPUTS]> =
                smallvec![Broadcast::SAME; inputs.count()];
            let shapes: SmallVec<[_; Chain::MAX_INPUTS]> =
                inputs.iter().map(Tensor::shape).collect();
            let shape = spread(&shapes, &mut spreads)?;
            drop(shapes);
            let reused = (0..inputs.count())
                .find_map(|i| (*inputs[i].shape() == shape).then(|| inputs.take_unique(i))?);
            let mut output = reused.map_or_else(|| cx.alloc(DType::F32, &shape), Ok)?;
            let mut operands = SmallVec::<[Operand<'_>; Chain::MAX_INPUTS]>::new();
            for (index, spread) in spreads.iter().enumerate() {
                operands.push(match inputs.get(index) {
                    Some(input) => Operand::Array(input.values()?, spread),
                    None => Operand::Output,
                });
            }
            chain.run(cx.pool(), &operands, output.values_mut()?);
            Ok(output.into())
        })
    }
}
