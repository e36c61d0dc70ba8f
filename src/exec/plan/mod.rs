//! Programs with their kernels prepared, ready to run.

mod dataflow;
mod direct;
mod flat;
mod step;

use std::collections::BTreeMap;

use dataflow::Dataflow;
pub(crate) use direct::Direct;
use flat::Flat;
use millrace_tensor::{DType, Result, Tensor, bail, ensure};
pub(crate) use step::evaluate;

use crate::{Context, Program, Runtime};

enum Schedule {
    Flat(Flat),
    Dataflow(Dataflow),
}

/// A prepared program. Many threads may run it at once.
pub struct Plan {
    argument_types: Vec<DType>,
    schedule: Schedule,
}

impl Plan {
    pub(crate) fn new(runtime: &Runtime, program: &Program) -> Result<Self> {
        require_kernels(program)?;
        let schedule = match program.is_dataflow {
            true => Schedule::Dataflow(Dataflow::new(runtime, program)?),
            false => Schedule::Flat(Flat::new(runtime, program)?),
        };
        let argument_types = program
            .arguments()
            .iter()
            .map(|&a| program.dtype(a))
            .collect();
        Ok(Self {
            argument_types,
            schedule,
        })
    }

    /// Consumes the arguments in `values` and leaves the results there. Arguments that nothing
    /// else holds can be overwritten in place.
    pub fn run(&self, cx: &Context<'_>, values: &mut Vec<Tensor>) -> Result<()> {
        self.check(values.iter())?;
        match &self.schedule {
            Schedule::Flat(flat) => {
                let mut frame = flat.frame(cx);
                values
                    .drain(..)
                    .enumerate()
                    .for_each(|(index, value)| frame.give(index, value));
                frame.run(values)
            }
            Schedule::Dataflow(dataflow) => dataflow.run(cx, std::mem::take(values), values),
        }
    }

    /// Runs on arguments that the caller keeps, and appends to `results`.
    pub fn run_on<'a>(
        &self,
        cx: &Context<'_>,
        arguments: impl ExactSizeIterator<Item = &'a Tensor> + Clone,
        results: &mut Vec<Tensor>,
    ) -> Result<()> {
        self.check(arguments.clone())?;
        match &self.schedule {
            Schedule::Flat(flat) => {
                let mut frame = flat.frame(cx);
                arguments
                    .enumerate()
                    .for_each(|(index, value)| frame.lend(index, value));
                frame.run(results)
            }
            Schedule::Dataflow(dataflow) => dataflow.run(cx, arguments.cloned().collect(), results),
        }
    }

    fn check<'a>(&self, arguments: impl Iterator<Item = &'a Tensor> + Clone) -> Result<()> {
        let types = arguments.map(Tensor::dtype);
        ensure!(
            types.clone().eq(self.argument_types.iter().copied()),
            "expected arguments of types {:?}, but got {:?}",
            self.argument_types
                .iter()
                .map(|dtype| dtype.name())
                .collect::<Vec<_>>(),
            types.map(DType::name).collect::<Vec<_>>()
        );
        Ok(())
    }
}

/// Reports every missing kernel at once, so that the user need not find them one by one.
pub(crate) fn require_kernels(program: &Program) -> Result<()> {
    let mut missing = BTreeMap::new();
    let mut programs = vec![program];
    while let Some(program) = programs.pop() {
        for (_, node) in program.nodes() {
            programs.extend(node.bodies());
            if let Some(op) = node.missing_kernel() {
                missing.entry(op).or_insert(node.name());
            }
        }
    }
    if !missing.is_empty() {
        let described = (missing.iter()).map(|(op, node)| format!("{op}, used by node '{node}'"));
        let list: Vec<_> = described.collect();
        bail!(
            InvalidArgument,
            "No OpKernel was registered to support {}",
            list.join("; ")
        );
    }
    Ok(())
}
