//! Choosing a device for each node.
//!
//! Nodes that must be together form groups, and a group takes the first device that fits all that
//! its nodes ask for. Where they disagree, a resource stays where it is and its users come to it.

use millrace_exec::DeviceSpec;
use millrace_graph::{COLOCATION_ATTR, COLOCATION_PREFIX, Graph, Node, NodeId};
use millrace_tensor::{DType, Error, Result, ResultExt, bail, error};
use rustc_hash::FxHashMap;

use super::team::Site;

/// The index of a [`Site`] for some nodes.
pub(super) type Placement = FxHashMap<NodeId, usize>;

#[derive(Clone, Default)]
struct Group {
    spec: DeviceSpec,
    /// Whether a resource, or state from an earlier run, is at `spec`.
    is_anchored: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Bond {
    /// The edge cannot pass between tasks.
    Needed,
    /// The graph asks for it.
    Asked,
    /// A variant may not be able to travel.
    Prudent,
}

struct Placer<'a> {
    sites: &'a [Site],
    is_soft: bool,
    /// A forest, whose roots hold their groups.
    parents: Vec<usize>,
    groups: Vec<Group>,
    /// Why a node cannot be placed, which matters only if it runs.
    faults: FxHashMap<NodeId, Error>,
}

/// Places the `needed` nodes, with an eye on the whole graph. `settled` has the nodes that hold
/// state and have been placed before, and gains those that are placed now.
pub(super) fn place(
    graph: &Graph,
    needed: &[NodeId],
    sites: &[Site],
    is_soft: bool,
    settled: &mut Placement,
) -> Result<Placement> {
    let mut placer = Placer {
        sites,
        is_soft,
        parents: (0..graph.nodes().len()).collect(),
        groups: Vec::new(),
        faults: FxHashMap::default(),
    };
    for node in graph.nodes() {
        placer.add(node, settled.get(&node.id()).copied());
    }
    for node in graph.nodes() {
        placer.bind(graph, node);
    }
    placer.spare_transfers(graph, needed);

    let mut placement = Placement::default();
    for &id in needed {
        let name = graph.node(id).name();
        let site =
            (placer.site(id)).within(|| format!("Cannot assign a device for operation {name}"));
        placement.insert(id, site?);
    }
    let holds_state = |id: &&NodeId| graph.node(**id).signature().is_stateful;
    for id in needed.iter().filter(holds_state) {
        settled.insert(*id, placement[id]);
    }
    Ok(placement)
}

fn takes_handle(node: &Node, input: usize) -> bool {
    node.input_is_ref(input) || node.input_types()[input] == DType::Resource
}

fn makes_handle(node: &Node) -> bool {
    let mut outputs = node.output_types().iter().enumerate();
    outputs.any(|(index, &dtype)| dtype == DType::Resource || node.output_is_ref(index))
        && !(0..node.inputs().len()).any(|input| takes_handle(node, input))
}

/// Whether its output exists in only some passes of a loop, so that a receiver would wait in vain.
fn skips_passes(node: &Node) -> bool {
    match node.op() {
        "NextIteration" | "RefNextIteration" => true,
        "Enter" | "RefEnter" => node.attrs().bool("is_constant") != Ok(true),
        _ => false,
    }
}

impl Placer<'_> {
    fn add(&mut self, node: &Node, settled: Option<usize>) {
        let spec = match settled {
            Some(site) => self.sites[site].spec.clone(),
            None => DeviceSpec::parse(node.device()).unwrap_or_else(|fault| {
                self.faults.insert(node.id(), fault);
                DeviceSpec::default()
            }),
        };
        let is_anchored =
            spec != DeviceSpec::default() && (settled.is_some() || makes_handle(node));
        self.groups.push(Group { spec, is_anchored });
    }

    fn root(&mut self, id: NodeId) -> usize {
        let mut index = id.index();
        while self.parents[index] != index {
            self.parents[index] = self.parents[self.parents[index]];
            index = self.parents[index];
        }
        index
    }

    fn bind(&mut self, graph: &Graph, node: &Node) {
        for (index, input) in node.inputs().iter().enumerate() {
            if takes_handle(node, index) {
                self.join(input.node, node.id(), Bond::Needed);
            } else if node.input_types()[index] == DType::Variant {
                self.join(input.node, node.id(), Bond::Prudent);
            }
        }
        for source in node.sources().filter(|&id| skips_passes(graph.node(id))) {
            self.join(source, node.id(), Bond::Needed);
        }
        for class in node.attrs().strings(COLOCATION_ATTR).unwrap_or_default() {
            let name = class.strip_prefix(COLOCATION_PREFIX);
            if let Some(other) = name.and_then(|name| graph.find(name)) {
                self.join(other, node.id(), Bond::Asked);
            }
        }
    }

    /// Puts `node` into the group of `leader`, or else notes why it cannot be.
    fn join(&mut self, leader: NodeId, node: NodeId, bond: Bond) {
        let (first, second) = (self.root(leader), self.root(node));
        let (a, b) = (&self.groups[first], &self.groups[second]);
        let same_task = a.spec.task().merged(&b.spec.task());
        let spec = match (a.spec.merged(&b.spec), a.is_anchored, b.is_anchored) {
            (Some(spec), ..) => Some(spec),
            // One task's devices share its memory.
            (None, ..) if same_task.is_some() => same_task.and_then(|task| task.merged(&a.spec)),
            (None, true, true) => None,
            (None, false, false) if bond == Bond::Asked && !self.is_soft => None,
            (None, false, true) => Some(b.spec.clone()),
            (None, _, false) => Some(a.spec.clone()),
        };
        match spec {
            Some(spec) => {
                let is_anchored = a.is_anchored || b.is_anchored;
                self.groups[first] = Group { spec, is_anchored };
                self.parents[second] = first;
            }
            None if bond == Bond::Prudent || (bond == Bond::Asked && self.is_soft) => {}
            None => {
                let (a, b) = (&a.spec, &b.spec);
                let fault = error!(InvalidArgument, "it must be both on {a} and on {b}");
                self.faults.insert(node, fault);
            }
        }
    }

    /// Where it makes no other difference, a constant goes to its reader and a shape is taken
    /// where its tensor is.
    fn spare_transfers(&mut self, graph: &Graph, needed: &[NodeId]) {
        for &id in needed {
            let node = graph.node(id);
            let companion = match (node.op(), node.inputs()) {
                ("Shape" | "Size" | "Rank", [input]) => Some(input.node),
                ("Const", _) => (graph.consumers(id.output(0)).map(|reader| reader.node))
                    .find(|reader| needed.binary_search(reader).is_ok()),
                _ => None,
            };
            let root = self.root(id);
            let is_free = root == id.index() && self.groups[root].spec == DeviceSpec::default();
            if let Some(companion) = companion.filter(|_| is_free) {
                self.join(companion, id, Bond::Prudent);
            }
        }
    }

    /// A device of a kind that its task lacks, such as a GPU, falls back to that task's CPU.
    fn site(&mut self, id: NodeId) -> Result<usize> {
        if let Some(fault) = self.faults.get(&id) {
            return Err(fault.clone());
        }
        let root = self.root(id);
        let spec = &self.groups[root].spec;
        let find = |spec: &DeviceSpec| {
            (self.sites.iter()).position(|site| spec.merged(&site.spec).is_some())
        };
        let may_move = self.is_soft || !spec.may_be_cpu();
        if let Some(site) = find(spec).or_else(|| find(&spec.task()).filter(|_| may_move)) {
            return Ok(site);
        }
        let names: Vec<_> = self.sites.iter().map(|s| &*s.attributes.name).collect();
        bail!(
            InvalidArgument,
            "it was explicitly assigned to {spec} but available devices are [ {} ]",
            names.join(", ")
        )
    }
}
