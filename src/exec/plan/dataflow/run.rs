//! One run of a dataflow plan. A loop finishes each iteration before it starts the next, so a
//! vertex has the inputs of one iteration only, and those have fixed places.

use std::collections::VecDeque;

use millrace_tensor::{Result, Tensor, bail, error};

use super::waiting::Waiting;
use super::{Dataflow, Edge, Role};
use crate::kernel::Outcome;
use crate::{Context, Iteration, Outputs};

const ROOT: usize = 0;

/// What one vertex has had in its latest iteration.
#[derive(Clone, Copy, Default)]
struct Arrivals {
    /// The other fields are stale unless this is the frame's.
    iteration: u64,
    missing_inputs: usize,
    missing_controls: usize,
    any_live: bool,
    any_dead: bool,
    started: bool,
    is_queued: bool,
}

/// One execution of one loop, or the run itself.
#[derive(Default)]
struct Frame {
    /// The enclosing frame and the loop's id.
    parent: Option<(usize, usize)>,
    /// A number that no other iteration of the run has.
    iteration: u64,
    /// The same, as kernels are told it.
    place: Iteration,
    /// The id and the frame of each loop that is running inside it.
    children: Vec<(usize, usize)>,
    /// Started vertices, inner frames and entries that the iteration still waits for.
    unfinished: usize,
    invariants: Vec<(usize, Option<Tensor>)>,
    next: Vec<(usize, Tensor)>,
    /// The exits that have been dead in this iteration, and those that have ever been live.
    dead_exits: Vec<usize>,
    live_exits: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Task {
    frame: usize,
    vertex: usize,
    is_live: bool,
}

struct Run<'a> {
    plan: &'a Dataflow,
    cx: &'a Context<'a>,
    slots: Vec<Option<Tensor>>,
    arrivals: Vec<Arrivals>,
    frames: Vec<Frame>,
    spare_frames: Vec<usize>,
    iterations: u64,
    ready: VecDeque<Task>,
    waiting: Waiting<(usize, usize)>,
    results: Vec<Option<Tensor>>,
}

pub(super) fn run(
    plan: &Dataflow,
    cx: &Context<'_>,
    arguments: Vec<Tensor>,
) -> Result<Vec<Tensor>> {
    let mut run = Run {
        plan,
        cx,
        slots: vec![None; plan.slot_count],
        arrivals: vec![Arrivals::default(); plan.vertices.len()],
        frames: vec![Frame::default()],
        spare_frames: Vec::new(),
        iterations: 0,
        ready: VecDeque::new(),
        waiting: Waiting::new(),
        results: vec![None; plan.result_count],
    };
    run.begin_iteration(ROOT);
    run.frames[ROOT].place = cx.iteration();
    for (vertex, source) in plan.vertices.iter().enumerate() {
        if source.arriving + source.control_inputs == 0 {
            run.start(Task {
                frame: ROOT,
                vertex,
                is_live: true,
            });
        }
    }
    for (edges, argument) in plan.arguments.iter().zip(arguments) {
        run.send(ROOT, edges, Some(argument));
    }
    loop {
        if let Some(task) = run.ready.pop_front() {
            millrace_compute::host::pause();
            run.perform(task)?;
        } else if let Some(((frame, vertex), outputs)) = run.waiting.next(cx)? {
            let outputs = plan.vertices[vertex].step.accept(outputs)?;
            run.finish(frame, vertex, Some(outputs))?;
        } else {
            break;
        }
    }
    let absent = |index| error!(InvalidArgument, "Retval[{index}] does not have value");
    run.results
        .into_iter()
        .enumerate()
        .map(|(i, result)| result.ok_or_else(|| absent(i)))
        .collect()
}

impl Run<'_> {
    fn begin_iteration(&mut self, frame: usize) {
        self.iterations += 1;
        self.frames[frame].iteration = self.iterations;
    }

    fn start(&mut self, task: Task) {
        self.frames[task.frame].unfinished += 1;
        self.ready.push_back(task);
    }

    fn perform(
        &mut self,
        Task {
            frame,
            vertex,
            is_live,
        }: Task,
    ) -> Result<()> {
        let (source, cx) = (
            &self.plan.vertices[vertex],
            &self.cx.in_iteration(self.frames[frame].place),
        );
        let inputs = &mut self.slots[source.slots.clone()];
        cx.check_cancelled()?;
        if !is_live && source.role == Role::Send {
            inputs.fill(None);
            source.step.run(cx, inputs, &[])?;
        }
        let outputs = is_live
            .then(|| source.step.run(cx, inputs, &[]))
            .transpose()?;
        (inputs.iter_mut().filter_map(Option::take)).for_each(|input| cx.recycle(input));
        self.arrivals[vertex].is_queued = false;
        self.finish(frame, vertex, outputs)
    }

    /// Routes the outputs of a vertex, which has none if it is dead.
    fn finish(&mut self, frame: usize, vertex: usize, outputs: Option<Outputs>) -> Result<()> {
        let outcome = match outputs.map(|outputs| outputs.0) {
            Some(Outcome::Pending(later)) => {
                self.waiting.add((frame, vertex), later);
                return Ok(());
            }
            outcome => outcome,
        };
        let only = |outcome| match outcome {
            Some(Outcome::One(output)) => Some(output),
            Some(Outcome::Many(mut outputs)) => outputs.pop(),
            _ => None,
        };
        match (self.plan.vertices[vertex].role, self.frames[frame].parent) {
            (Role::Plain | Role::Send | Role::Merge | Role::Trigger, _) => {
                self.spread(frame, vertex, outcome)
            }
            (
                Role::Enter {
                    loop_id,
                    is_constant,
                },
                _,
            ) => {
                let (inner, output) = (self.inner_frame(frame, loop_id), only(outcome));
                if is_constant {
                    self.frames[inner].invariants.push((vertex, output.clone()));
                }
                self.spread(inner, vertex, output.map(Outcome::One));
                self.settle(inner);
            }
            (Role::Exit, Some(_)) if outcome.is_none() => {
                self.frames[frame].dead_exits.push(vertex)
            }
            (Role::Exit, Some((outer, _))) => {
                if !self.frames[frame].live_exits.contains(&vertex) {
                    self.frames[frame].live_exits.push(vertex);
                }
                self.spread(outer, vertex, outcome);
            }
            (Role::NextIteration, Some(_)) => {
                (self.frames[frame].next).extend(only(outcome).map(|output| (vertex, output)));
            }
            (_, None) => bail!(
                InvalidArgument,
                "a loop is left or continued without being entered"
            ),
        }
        self.settle(frame);
        Ok(())
    }

    fn inner_frame(&mut self, outer: usize, loop_id: usize) -> usize {
        let mut children = self.frames[outer].children.iter();
        if let Some(&(_, inner)) = children.find(|child| child.0 == loop_id) {
            return inner;
        }
        let inner = self.spare_frames.pop().unwrap_or_else(|| {
            self.frames.push(Frame::default());
            self.frames.len() - 1
        });
        self.begin_iteration(inner);
        let (name, entries) = self.plan.entries[loop_id];
        self.frames[inner].place = self.frames[outer].place.enter(name);
        self.frames[inner].parent = Some((outer, loop_id));
        self.frames[inner].unfinished = entries;
        self.frames[outer].children.push((loop_id, inner));
        self.frames[outer].unfinished += 1;
        inner
    }

    /// Counts one piece of a frame's work as done. After the last, the loop goes round or ends,
    /// which is in turn a piece of the enclosing frame's work.
    fn settle(&mut self, mut id: usize) {
        loop {
            let frame = &mut self.frames[id];
            frame.unfinished -= 1;
            let Some((outer, _)) = frame.parent.filter(|_| frame.unfinished == 0) else {
                return;
            };
            if frame.next.is_empty() {
                self.leave(id, outer);
                id = outer;
            } else {
                self.go_round(id);
            }
        }
    }

    fn leave(&mut self, id: usize, outer: usize) {
        while let Some(exit) = self.frames[id].dead_exits.pop() {
            if !self.frames[id].live_exits.contains(&exit) {
                self.spread(outer, exit, None);
            }
        }
        self.frames[id].live_exits.clear();
        self.frames[id].invariants.clear();
        self.frames[outer].children.retain(|child| child.1 != id);
        self.spare_frames.push(id);
    }

    /// Starts the next iteration, with one piece of work for the caller to settle.
    fn go_round(&mut self, id: usize) {
        self.begin_iteration(id);
        self.frames[id].place.index += 1;
        self.frames[id].unfinished = 1;
        self.frames[id].dead_exits.clear();
        while let Some((vertex, value)) = self.frames[id].next.pop() {
            self.spread(id, vertex, Some(Outcome::One(value)));
        }
        for index in 0..self.frames[id].invariants.len() {
            let (vertex, value) = self.frames[id].invariants[index].clone();
            self.spread(id, vertex, value.map(Outcome::One));
        }
    }

    fn spread(&mut self, frame: usize, vertex: usize, outcome: Option<Outcome>) {
        let (source, is_live) = (&self.plan.vertices[vertex], outcome.is_some());
        let (live, mut only) = match outcome {
            Some(Outcome::One(output)) => (0, Some(output)),
            Some(Outcome::Only(live, output)) => (live, Some(output)),
            Some(Outcome::Many(outputs)) => {
                for (edges, output) in source.outputs.iter().zip(outputs) {
                    self.send(frame, edges, Some(output));
                }
                return self.signal(frame, &source.controlled, true);
            }
            Some(Outcome::Pending(_)) | None => (0, None),
        };
        for (index, edges) in source.outputs.iter().enumerate() {
            self.send(frame, edges, only.take_if(|_| index == live));
        }
        self.signal(frame, &source.controlled, is_live);
    }

    fn signal(&mut self, frame: usize, edges: &[Edge], is_live: bool) {
        edges
            .iter()
            .for_each(|&edge| self.deliver(frame, edge, is_live, None));
    }

    /// The last edge gets the tensor itself, so that a sole reader may overwrite it.
    fn send(&mut self, frame: usize, edges: &[Edge], value: Option<Tensor>) {
        match (value, edges.split_last()) {
            (None, _) => self.signal(frame, edges, false),
            (Some(value), None) => self.cx.recycle(value),
            (Some(value), Some((&last, others))) => {
                for &edge in others {
                    self.deliver(frame, edge, true, Some(value.clone()));
                }
                self.deliver(frame, last, true, Some(value));
            }
        }
    }

    fn deliver(&mut self, frame: usize, edge: Edge, is_live: bool, value: Option<Tensor>) {
        let vertex = match edge {
            Edge::Input { vertex, .. } | Edge::Control { vertex } => vertex,
            Edge::Result(index) => {
                if frame == ROOT {
                    self.results[index] = value;
                }
                return;
            }
        };
        let (target, arrivals) = (&self.plan.vertices[vertex], &mut self.arrivals[vertex]);
        let (slots, iteration) = (
            &mut self.slots[target.slots.clone()],
            self.frames[frame].iteration,
        );
        // A queued vertex keeps its inputs, even if a faulty graph feeds it from two frames.
        if arrivals.iteration != iteration && !arrivals.is_queued {
            if !arrivals.started {
                slots.fill(None);
            }
            *arrivals = Arrivals {
                iteration,
                missing_inputs: target.arriving,
                missing_controls: target.control_inputs,
                ..Arrivals::default()
            };
        }
        if arrivals.started {
            return;
        }
        arrivals.any_dead |= !is_live;
        if let Edge::Input { position, .. } = edge {
            // An input that comes twice must not stand in for another.
            let is_repeated = std::mem::replace(&mut slots[position], value).is_some();
            arrivals.any_live |= is_live;
            arrivals.missing_inputs = arrivals
                .missing_inputs
                .saturating_sub((!is_repeated).into());
        } else {
            arrivals.missing_controls = arrivals.missing_controls.saturating_sub(1);
        }
        let (has_inputs, is_live) = match target.role {
            Role::Merge => (
                arrivals.any_live || arrivals.missing_inputs == 0,
                arrivals.any_live,
            ),
            Role::Trigger => (true, true),
            _ => (arrivals.missing_inputs == 0, !arrivals.any_dead),
        };
        if has_inputs && arrivals.missing_controls == 0 {
            (arrivals.started, arrivals.is_queued) = (true, true);
            self.start(Task {
                frame,
                vertex,
                is_live,
            });
        }
    }
}
