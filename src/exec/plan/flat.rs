//! The usual executor: a list of steps over numbered slots, run on the caller's thread.

use millrace_tensor::{Result, Tensor};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::step::Step;
use crate::kernel::{Operand, Outcome};
use crate::{Context, Inputs, Program, Runtime, Value};

struct Scheduled {
    step: Step,
    /// The slots that are dead after the step.
    released: SmallVec<[u32; 4]>,
    /// Where each output goes; `None` if nothing reads it.
    outputs: SmallVec<[Option<u32>; 2]>,
}

pub(super) struct Flat {
    arguments: Vec<Option<u32>>,
    steps: Vec<Scheduled>,
    results: Vec<Operand>,
    constants: Vec<Tensor>,
    slot_count: usize,
}

/// Hands out slots, and takes each back at its value's last use.
struct Slots<'a> {
    program: &'a Program,
    /// The slot of each live value, and the uses that it has left.
    live: FxHashMap<Value, (u32, usize)>,
    free: Vec<u32>,
    count: u32,
    constants: Vec<Tensor>,
}

impl Slots<'_> {
    fn define(&mut self, value: Value) -> Option<u32> {
        let uses = self.program.uses(value);
        (uses > 0 && self.program.constant(value).is_none()).then(|| {
            let slot = self.free.pop().unwrap_or_else(|| {
                self.count += 1;
                self.count - 1
            });
            self.live.insert(value, (slot, uses));
            slot
        })
    }

    /// Counts one use. The slot goes into `released` if that was the last.
    fn read(&mut self, value: Value, released: &mut SmallVec<[u32; 4]>) -> Result<Operand> {
        if let Some(constant) = self.program.constant(value) {
            self.constants.push(constant.tensor()?);
            return Ok(Operand::Constant(self.constants.len() as u32 - 1));
        }
        let (slot, uses) = self
            .live
            .get_mut(&value)
            .expect("a value is made before it is read");
        *uses -= 1;
        if *uses == 0 {
            released.push(*slot);
        }
        Ok(Operand::Shared(*slot))
    }
}

/// Lets a step move the inputs that die with it, except one that it reads twice.
fn allow_moves(operands: &mut [Operand], released: &[u32]) {
    let mut readers: FxHashMap<u32, usize> = released.iter().map(|&slot| (slot, 0)).collect();
    for operand in operands.iter() {
        if let Operand::Shared(slot) = operand {
            readers.entry(*slot).and_modify(|count| *count += 1);
        }
    }
    for operand in operands {
        if let Operand::Shared(slot) = *operand
            && readers.get(&slot) == Some(&1)
        {
            *operand = Operand::Last(slot);
        }
    }
}

impl Flat {
    pub(super) fn new(runtime: &Runtime, program: &Program) -> Result<Self> {
        let (live, free, constants) = Default::default();
        let mut slots = Slots {
            program,
            live,
            free,
            count: 0,
            constants,
        };
        let arguments = program
            .arguments()
            .iter()
            .map(|&value| slots.define(value))
            .collect();
        let mut steps = Vec::new();
        for (id, node) in program.nodes().filter(|(_, node)| node.is_step()) {
            let mut released = SmallVec::new();
            let mut step = Step::new(runtime, program, node, |_, v| slots.read(v, &mut released))?;
            allow_moves(&mut step.operands, &released);
            slots.free.extend(&released);
            let outputs = (0..node.outputs().len())
                .map(|i| slots.define(id.output(i)))
                .collect();
            steps.push(Scheduled {
                step,
                released,
                outputs,
            });
        }
        let mut released = SmallVec::new();
        let mut results = (program.results().iter())
            .map(|&result| slots.read(result, &mut released))
            .collect::<Result<Vec<_>>>()?;
        allow_moves(&mut results, &released);
        let (constants, slot_count) = (slots.constants, slots.count as usize);
        Ok(Self {
            arguments,
            steps,
            results,
            constants,
            slot_count,
        })
    }

    #[inline]
    pub(super) fn frame<'a>(&'a self, cx: &'a Context<'a>) -> Frame<'a> {
        let mut slots = cx.workspace.frames.borrow_mut().pop().unwrap_or_default();
        if slots.len() < self.slot_count {
            slots.resize(self.slot_count, None);
        }
        Frame {
            plan: self,
            cx,
            slots,
        }
    }
}

/// The slots of one run.
pub(super) struct Frame<'a> {
    plan: &'a Flat,
    cx: &'a Context<'a>,
    slots: Vec<Option<Tensor>>,
}

impl Frame<'_> {
    #[inline]
    pub(super) fn give(&mut self, argument: usize, value: Tensor) {
        self.store(self.plan.arguments[argument], value);
    }

    #[inline]
    pub(super) fn lend(&mut self, argument: usize, value: &Tensor) {
        if let Some(slot) = self.plan.arguments[argument] {
            self.slots[slot as usize] = Some(value.clone());
        }
    }

    pub(super) fn run(&mut self, results: &mut Vec<Tensor>) -> Result<()> {
        let Flat {
            steps, constants, ..
        } = self.plan;
        // Also without steps, since even a loop that does nothing must make way for a fork.
        millrace_compute::host::pause();
        for Scheduled {
            step,
            released,
            outputs,
        } in steps
        {
            let made = step.run(self.cx, &mut self.slots, constants)?;
            released
                .iter()
                .for_each(|&slot| self.release(slot as usize));
            match made.0 {
                Outcome::One(output) => self.store(outputs[0], output),
                Outcome::Many(made) => {
                    outputs
                        .iter()
                        .zip(made)
                        .for_each(|(&slot, output)| self.store(slot, output));
                }
                Outcome::Only(..) | Outcome::Pending(_) => return Err(step.not_flat()),
            }
            millrace_compute::host::pause();
        }
        let mut values = Inputs {
            operands: &self.plan.results,
            slots: &mut self.slots,
            constants,
        };
        results.extend((0..values.count()).map(|index| values.take(index)));
        Ok(())
    }

    #[inline]
    fn store(&mut self, slot: Option<u32>, value: Tensor) {
        match slot {
            Some(slot) => self.slots[slot as usize] = Some(value),
            None => self.cx.recycle(value),
        }
    }

    #[inline]
    fn release(&mut self, slot: usize) {
        if let Some(value) = self.slots[slot].take() {
            self.cx.recycle(value);
        }
    }
}

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        (0..self.plan.slot_count).for_each(|slot| self.release(slot));
        self.cx
            .workspace
            .frames
            .borrow_mut()
            .push(std::mem::take(&mut self.slots));
    }
}
