//! Cutting a function into parts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millrace_exec::{Callable, DeviceSpec};
use millrace_graph::{
    COLOCATION_ATTR, COLOCATION_PREFIX, Function, FunctionBody, FunctionSpec, Graph, Node, NodeId,
    Output,
};
use millrace_tensor::{DType, PartialShape, Result, ResultExt, bail, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Key, PART_INFIX};
use crate::eager::library::Closure;
use crate::eager::member::{Call, Run};
use crate::eager::view::TaskId;

/// Nodes of one task that run as one function.
pub(super) struct Part {
    pub(super) task: TaskId,
    pub(super) function: Arc<Function>,
    pub(super) closure: Closure,
    pub(super) call: Call,
    /// If the task is this one.
    pub(super) planned: Mutex<Option<Arc<Callable>>>,
}

pub(super) enum Work {
    Part(Part),
    /// A node that spans tasks itself, or whose resources are found only when it runs.
    Single(Call),
    /// An `IdentityN`, which may hold resources of several tasks.
    PassOn,
}

pub(super) struct Step {
    pub(super) work: Work,
    pub(super) inputs: Vec<usize>,
    /// The slot of its first output. The others follow.
    pub(super) first_output: usize,
}

/// Steps that need nothing of each other.
#[derive(Default)]
pub(super) struct Stage {
    pub(super) steps: Vec<Step>,
    /// The slots that nothing later reads.
    pub(super) spent: Vec<usize>,
}

/// The steps of a function, over numbered slots of which the first hold the arguments.
pub(super) struct Plan {
    pub(super) argument_types: Vec<DType>,
    pub(super) stages: Vec<Stage>,
    pub(super) results: Vec<usize>,
    pub(super) slot_count: usize,
}

/// What a node runs with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Company {
    Argument,
    /// The other nodes of its stage on this task.
    Task(TaskId),
    Alone(NodeId),
}

#[derive(Clone, Copy)]
struct Spot {
    stage: usize,
    company: Company,
    /// Where it is called. For an argument, where its resource is.
    task: TaskId,
}

impl Spot {
    fn group(&self) -> (usize, Company) {
        (self.stage, self.company)
    }
}

impl Plan {
    pub(super) fn new(run: &Run<'_>, (function, home, resources): &Key) -> Result<Self> {
        let (library, ops) = (run.runtime.library(), run.runtime.registry().ops());
        let name = &function.name;
        let body = library
            .require(name)?
            .instantiate(&function.attrs, ops, &library)?;
        let unknown = vec![(PartialShape::unknown(), Vec::new()); resources.len()];
        let mut planner = Planner {
            run,
            name,
            graph: Graph::from_function(ops.clone(), library, &body, &unknown)?,
            body: &body,
            home: *home,
            spots: FxHashMap::default(),
        };
        for (&id, resource) in body.arguments.iter().zip(resources) {
            let (stage, company, task) = (0, Company::Argument, resource.unwrap_or(*home));
            planner.spots.insert(
                id,
                Spot {
                    stage,
                    company,
                    task,
                },
            );
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for node in needed(&body)? {
            let spot = (planner.place(node)).within(|| format!("node '{}'", node.name()))?;
            planner.spots.insert(node.id(), spot);
            groups.entry(spot.group()).or_default().push(node);
        }
        planner.check_collectives()?;
        planner.finish(groups)
    }
}

/// The nodes that a call runs, each after its inputs, and otherwise as they were defined.
fn needed(body: &FunctionBody) -> Result<Vec<&Node>> {
    let routes = |node: &&Node| {
        matches!(
            node.op().trim_start_matches("Ref"),
            "Switch" | "Merge" | "Enter" | "_SwitchN"
        )
    };
    if let Some(node) = body.nodes.iter().find(routes) {
        bail!(
            Unimplemented,
            "a function that spans tasks cannot hold the {} '{}'; use If and While",
            node.op(),
            node.name()
        );
    }
    let stateful = (body.nodes.iter()).filter(|node| node.signature().is_stateful);
    let mut roots: Vec<_> = (body.results.iter().map(|result| result.node))
        .chain(body.control_results.iter().copied())
        .chain(stateful.map(Node::id))
        .collect();
    roots.sort_unstable_by(|a, b| b.cmp(a));
    let mut is_seen = vec![false; body.nodes.len()];
    is_seen[..body.arguments.len()].fill(true);
    let mut pending: Vec<_> = roots.into_iter().map(|id| (id, false)).collect();
    let mut order = Vec::new();
    while let Some((id, is_ready)) = pending.pop() {
        let node = &body.nodes[id.index()];
        if is_ready {
            order.push(node);
        } else if !std::mem::replace(&mut is_seen[id.index()], true) {
            pending.push((id, true));
            pending.extend(node.sources().map(|source| (source, false)));
        }
    }
    Ok(order)
}

struct Planner<'a> {
    run: &'a Run<'a>,
    name: &'a str,
    body: &'a FunctionBody,
    /// The body again, to be cut up.
    graph: Graph,
    home: TaskId,
    spots: FxHashMap<NodeId, Spot>,
}

impl Planner<'_> {
    fn call(&self, node: &Node, task: TaskId) -> Result<Call> {
        let (attrs, host) = (
            node.attrs().without(COLOCATION_ATTR),
            self.run.view.host(task),
        );
        Call::new(self.run.runtime, node.signature(), attrs, host)
    }

    /// The task of the node that it is colocated with, or else the one that it names.
    fn asked_task(&self, node: &Node) -> Result<TaskId> {
        let groups = node.attrs().strings(COLOCATION_ATTR).unwrap_or_default();
        let mut partners = (groups.iter())
            .filter_map(|group| self.graph.find(group.strip_prefix(COLOCATION_PREFIX)?))
            .filter_map(|partner| self.spots.get(&partner));
        match partners.next() {
            Some(partner) if node.device().is_empty() => Ok(partner.task),
            _ => (self.run.view).place(&DeviceSpec::parse(node.device())?, self.home),
        }
    }

    fn place(&self, node: &Node) -> Result<Spot> {
        let inputs = node.inputs().iter().zip(node.input_types());
        let resources: Vec<_> = (inputs.filter(|&(_, &dtype)| dtype == DType::Resource))
            .map(|(input, _)| self.spots[&input.node])
            .collect();
        let call = self.call(node, self.home)?;
        let task = match resources.first() {
            Some(resource) if !call.calls() => resource.task,
            _ => self.asked_task(node)?,
        };
        let is_astray =
            |each: &Spot| each.task != task || matches!(each.company, Company::Alone(_));
        let is_alone = resources.iter().any(is_astray)
            || (call.calls() && self.run.reaches_beyond(&call, task)?);
        let company = match is_alone {
            true => Company::Alone(node.id()),
            false => Company::Task(task),
        };
        let earliest = |source| match self.spots.get(&source) {
            Some(&Spot {
                company: theirs,
                stage,
                ..
            }) => Ok(stage + usize::from(theirs != company && theirs != Company::Argument)),
            None => Err(error!(InvalidArgument, "it depends on itself")),
        };
        let mut stages = node.sources().map(earliest);
        let stage = stages.try_fold(0, |latest, stage| stage.map(|stage| stage.max(latest)))?;
        Ok(Spot {
            stage,
            company,
            task,
        })
    }

    /// Members of one collective in different stages would wait for each other for ever.
    fn check_collectives(&self) -> Result<()> {
        let mut stages = FxHashMap::<TaskId, BTreeSet<usize>>::default();
        for (id, spot) in &self.spots {
            let op = self.body.nodes[id.index()].op();
            if op.starts_with("Collective") && !op.starts_with("CollectiveAssignGroup") {
                stages.entry(spot.task).or_default().insert(spot.stage);
            }
        }
        let mut each = stages.values();
        if each
            .next()
            .is_some_and(|first| each.any(|other| other != first))
        {
            bail!(
                Unimplemented,
                "its collectives on different tasks would not run at the same time; \
                 call one function on each task instead"
            );
        }
        Ok(())
    }

    fn finish(mut self, groups: BTreeMap<(usize, Company), Vec<&Node>>) -> Result<Plan> {
        let body = self.body;
        let mut shared: BTreeSet<Output> = body.results.iter().copied().collect();
        for (group, nodes) in &groups {
            let inputs = nodes.iter().flat_map(|node| node.inputs());
            shared.extend(inputs.filter(|input| self.spots[&input.node].group() != *group));
        }
        let arguments = body.arguments.iter().map(|id| id.output(0));
        let mut slots: FxHashMap<Output, usize> = arguments.zip(0..).collect();
        let mut last_reads = vec![0; slots.len()];
        let mut stages = Vec::new();
        for (&(stage, company), nodes) in &groups {
            let mut outputs: Vec<_> = (nodes.iter())
                .flat_map(|node| (0..node.output_types().len()).map(|i| node.id().output(i)))
                .collect();
            let (work, inputs) = match company {
                Company::Task(task) => {
                    outputs.retain(|output| shared.contains(output));
                    let (part, inputs) = self.part(task, nodes, &outputs)?;
                    (Work::Part(part), inputs)
                }
                _ => (self.single(nodes[0])?, nodes[0].inputs().to_vec()),
            };
            let inputs: Vec<_> = inputs.iter().map(|input| slots[input]).collect();
            inputs.iter().for_each(|&slot| last_reads[slot] = stage);
            let first_output = slots.len();
            slots.extend(outputs.into_iter().zip(first_output..));
            last_reads.resize(slots.len(), stage);
            stages.resize_with(stage + 1, Stage::default);
            stages[stage].steps.push(Step {
                work,
                inputs,
                first_output,
            });
        }
        let results: Vec<_> = body.results.iter().map(|result| slots[result]).collect();
        results
            .iter()
            .for_each(|&slot| last_reads[slot] = usize::MAX);
        for (slot, &last) in last_reads.iter().enumerate() {
            if let Some(stage) = stages.get_mut(last) {
                stage.spent.push(slot);
            }
        }
        let argument_type = |id: &NodeId| body.nodes[id.index()].output_types()[0];
        Ok(Plan {
            argument_types: body.arguments.iter().map(argument_type).collect(),
            stages,
            results,
            slot_count: slots.len(),
        })
    }

    fn single(&self, node: &Node) -> Result<Work> {
        Ok(match node.op() {
            "Identity" | "IdentityN" => Work::PassOn,
            _ => Work::Single(self.call(node, self.spots[&node.id()].task)?),
        })
    }

    /// The function that has these nodes, and the values that it takes.
    fn part(
        &mut self,
        task: TaskId,
        nodes: &[&Node],
        outputs: &[Output],
    ) -> Result<(Part, Vec<Output>)> {
        let members: BTreeSet<_> = nodes.iter().map(|node| node.id()).collect();
        let (mut inputs, mut must_run) = (BTreeSet::new(), Vec::new());
        for node in nodes {
            inputs.extend(
                node.inputs()
                    .iter()
                    .filter(|each| !members.contains(&each.node)),
            );
            self.detach(node, task, &members)?;
            let is_awaited = self.body.control_results.contains(&node.id());
            if is_awaited || node.signature().is_stateful || node.output_types().is_empty() {
                must_run.push(node.id());
            }
        }
        let inputs: Vec<Output> = inputs.into_iter().collect();
        let function = Arc::new(self.graph.to_function(&FunctionSpec {
            name: format!("{}{PART_INFIX}", self.name),
            append_hash: true,
            body: Some(nodes.iter().map(|node| node.id()).collect()),
            inputs: inputs.clone(),
            outputs: outputs.to_vec(),
            control_outputs: must_run,
            infer_arguments: true,
            ..FunctionSpec::default()
        })?);
        let (runtime, host) = (self.run.runtime, self.run.view.host(task));
        let part = Part {
            task,
            closure: Closure::of(&function, runtime)?,
            call: Call::new(runtime, function.signature()?, <_>::default(), host)?,
            function,
            planned: Mutex::default(),
        };
        Ok((part, inputs))
    }

    /// Frees a node of what ties it to anything outside its part. The stages keep that order.
    fn detach(&mut self, node: &Node, task: TaskId, members: &BTreeSet<NodeId>) -> Result<()> {
        let id = node.id();
        if node
            .control_inputs()
            .iter()
            .any(|each| !members.contains(each))
        {
            self.graph.remove_control_inputs(id)?;
            for &source in node
                .control_inputs()
                .iter()
                .filter(|each| members.contains(each))
            {
                self.graph.add_control_input(id, source)?;
            }
        }
        if node.attrs().get(COLOCATION_ATTR).is_some() {
            self.graph.set_attr(id, COLOCATION_ATTR, None)?;
        }
        let spec = DeviceSpec::parse(node.device())?;
        if !spec.task().matches(self.run.view.host(task)) {
            self.graph.set_device(id, "")?;
        }
        Ok(())
    }
}
