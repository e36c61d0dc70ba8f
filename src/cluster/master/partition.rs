//! Cutting a step into one graph for each task.
//!
//! An edge between tasks becomes a `_Send` and a `_Recv`, which also carry deadness. Inside a loop
//! both must run once in each pass, so their devices get an empty loop of the same name that
//! follows the real one's condition.

use std::collections::BTreeMap;
use std::sync::Arc;

use millrace_exec::{Iteration, Rendezvous};
use millrace_graph::{Attrs, Graph, NodeId, Output};
use millrace_proto::{GraphDef, NodeDef};
use millrace_tensor::{DType, Result, Tensor, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::frames::{Frames, ROOT};
use super::placer::Placement;
use super::team::Team;

/// What a step is given and asked for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Signature {
    /// Sorted, like the other two.
    pub(super) feeds: Vec<Output>,
    pub(super) fetches: Vec<Output>,
    pub(super) targets: Vec<NodeId>,
}

impl Signature {
    pub(super) fn is_fed(&self, output: &Output) -> bool {
        self.feeds.binary_search(output).is_ok()
    }

    /// The nodes that must run for `fetches` and `targets`, in the graph's order, and the feeds
    /// that they read.
    pub(super) fn reach(
        &self,
        graph: &Graph,
        fetches: &[Output],
        targets: &[NodeId],
    ) -> (Vec<NodeId>, Vec<Output>) {
        let (mut outputs, mut nodes) = (fetches.to_vec(), targets.to_vec());
        let (mut needed, mut feeds) = (FxHashSet::default(), Vec::new());
        loop {
            for output in outputs.drain(..) {
                match self.is_fed(&output) {
                    true => feeds.push(output),
                    false => nodes.push(output.node),
                }
            }
            let Some(id) = nodes.pop() else { break };
            let node = graph.node(id);
            let is_replaced = node.inputs().is_empty() && node.output_types().len() == 1;
            if is_replaced && self.is_fed(&id.output(0)) {
                feeds.push(id.output(0));
            } else if needed.insert(id) {
                outputs.extend(node.inputs());
                nodes.extend(node.control_inputs());
            }
        }
        let mut needed: Vec<_> = needed.into_iter().collect();
        needed.sort_unstable();
        (needed, feeds)
    }
}

/// The key under which the master gives a task a feed, or gets a fetch from it.
pub(super) type End = (Output, Arc<str>);

/// One task's share of a step.
#[derive(Default)]
pub(super) struct Part {
    pub(super) graph: GraphDef,
    pub(super) feeds: Vec<End>,
    pub(super) fetches: Vec<End>,
}

/// What an edge carries: a tensor, or with no index only that its node has run.
type Cargo = (NodeId, Option<usize>);

struct Cutter<'a> {
    graph: &'a Graph,
    team: &'a Team,
    placement: &'a Placement,
    signature: &'a Signature,
    frames: Frames,
    parts: BTreeMap<usize, Part>,
    /// The node that stands for a cargo or a feed on a device.
    arrived: FxHashMap<(Cargo, usize), String>,
    /// The node that fires once in each pass of a frame on a device.
    pivots: FxHashMap<(usize, usize), String>,
    /// The frames and devices whose empty loops still lack their second half.
    unclosed: Vec<(usize, usize)>,
    prefix: String,
    added: usize,
}

/// The parts by the index of their member. No other step of the session may have this `number`:
/// TensorFlow's workers keep one kernel for each name in a session, so added nodes need new names.
pub(super) fn partition(
    number: u64,
    graph: &Graph,
    signature: &Signature,
    needed: &[NodeId],
    placement: &Placement,
    team: &Team,
) -> Result<BTreeMap<usize, Part>> {
    let mut cutter = Cutter {
        graph,
        team,
        placement,
        signature,
        frames: Frames::new(graph, needed, &|output| signature.is_fed(output))?,
        parts: BTreeMap::new(),
        arrived: FxHashMap::default(),
        pivots: FxHashMap::default(),
        unclosed: Vec::new(),
        // No client's node has a name that starts with an underscore.
        prefix: format!("_split{number}"),
        added: 0,
    };
    needed.iter().try_for_each(|&id| cutter.copy(id))?;
    (signature.fetches.iter()).try_for_each(|&fetch| cutter.fetch(fetch))?;
    while let Some((frame, site)) = cutter.unclosed.pop() {
        cutter.close_loop(frame, site)?;
    }
    let library = graph.functions().to_proto();
    for part in cutter.parts.values_mut() {
        part.graph.library = Some(library.clone());
        part.graph.versions = Some(graph.versions());
    }
    Ok(cutter.parts)
}

impl Cutter<'_> {
    fn part(&mut self, site: usize) -> &mut Part {
        self.parts.entry(self.team.sites[site].member).or_default()
    }

    fn add(&mut self, site: usize, op: &str, input: Vec<String>, attrs: &Attrs) -> Result<String> {
        self.added += 1;
        let name = format!("{}/{}", self.prefix, self.added);
        self.add_named(name.clone(), site, op, input, attrs)?;
        Ok(name)
    }

    fn add_named(
        &mut self,
        name: String,
        site: usize,
        op: &str,
        input: Vec<String>,
        attrs: &Attrs,
    ) -> Result<()> {
        let node = NodeDef {
            name,
            op: op.into(),
            input,
            device: self.team.sites[site].attributes.name.clone(),
            attr: attrs.encode()?,
            ..NodeDef::default()
        };
        self.part(site).graph.node.push(node);
        Ok(())
    }

    /// An empty tensor that is made once `after` has run.
    fn token(&mut self, site: usize, after: Option<String>) -> Result<String> {
        let attrs = Attrs::default().with("dtype", DType::F32);
        let attrs = attrs.with("value", Tensor::zeros(DType::F32, &[0])?);
        self.add(site, "Const", awaiting(after), &attrs)
    }

    fn copy(&mut self, id: NodeId) -> Result<()> {
        let (node, site) = (self.graph.node(id), self.placement[&id]);
        let mut inputs = Vec::new();
        for &input in node.inputs() {
            inputs.push(self.tensor(input, site)?);
        }
        for &source in node.control_inputs() {
            let name = match self.placement.contains_key(&source) {
                true => self.bring((source, None), site)?,
                false => self.tensor(source.output(0), site)?,
            };
            inputs.push(format!("^{name}"));
        }
        self.add_named(
            node.name().to_string(),
            site,
            node.op(),
            inputs,
            node.attrs(),
        )
    }

    /// The attributes that a `_Send` and its `_Recv` have in common.
    fn route(&self, label: &str, from: usize, to: usize, ends_at_client: bool) -> Attrs {
        let [from, to] = [from, to].map(|site| &self.team.sites[site].attributes);
        Attrs::default()
            .with("tensor_name", label)
            .with("send_device", &*from.name)
            .with("send_device_incarnation", from.incarnation as i64)
            .with("recv_device", &*to.name)
            .with("client_terminated", ends_at_client)
    }

    /// The attributes and the key for a feed or a fetch.
    fn end(&self, role: &str, output: Output, site: usize) -> Result<(Attrs, End)> {
        let label = format!("{role}_{}_{}", output.node.index(), output.index);
        let attrs = self.route(&label, site, site, true);
        let key = Rendezvous::key_of_node(&attrs, Iteration::default())?;
        Ok((attrs, (output, key)))
    }

    fn fetch(&mut self, output: Output) -> Result<()> {
        ensure!(
            self.signature.is_fed(&output) || self.frames.of_outputs(output.node) == ROOT,
            "'{}' is inside a loop, and cannot be fetched",
            self.graph.node(output.node).name()
        );
        let site = self.placement.get(&output.node).copied().unwrap_or(0);
        let (attrs, end) = self.end("fetch", output, site)?;
        let input = vec![self.tensor(output, site)?];
        let attrs = attrs.with("T", self.graph.output_type(output)?);
        self.add(site, "_Send", input, &attrs)?;
        self.part(site).fetches.push(end);
        Ok(())
    }

    /// The name by which a node on `site` reads a tensor. Each task gets its feeds from the master.
    fn tensor(&mut self, output: Output, site: usize) -> Result<String> {
        let cargo = (output.node, Some(output.index));
        if !self.signature.is_fed(&output) {
            return self.bring(cargo, site);
        }
        let site = self.team.host_of(site);
        if let Some(name) = self.arrived.get(&(cargo, site)) {
            return Ok(name.clone());
        }
        let (attrs, end) = self.end("feed", output, site)?;
        let attrs = attrs.with("tensor_type", self.graph.output_type(output)?);
        let name = self.add(site, "_Recv", Vec::new(), &attrs)?;
        self.part(site).feeds.push(end);
        self.arrived.insert((cargo, site), name.clone());
        Ok(name)
    }

    /// The name that stands for `cargo` on `to`. TensorFlow's workers cut edges between their own
    /// devices by themselves, except in loops.
    fn bring(&mut self, cargo @ (source, index): Cargo, mut to: usize) -> Result<String> {
        let (from, frame) = (self.placement[&source], self.frames.of_outputs(source));
        let mut name = self.graph.node(source).name().to_string();
        if let Some(index @ 1..) = index {
            name = format!("{name}:{index}");
        }
        let mut is_there = from == to;
        if frame == ROOT {
            to = self.team.host_of(to);
            is_there = self.team.host_of(from) == to;
        }
        if is_there {
            return Ok(name);
        }
        if let Some(name) = self.arrived.get(&(cargo, to)) {
            return Ok(name.clone());
        }

        let (value, dtype) = match index {
            Some(index) => (name, self.graph.output_type(source.output(index))?),
            None => (self.token(from, Some(name))?, DType::F32),
        };
        self.pivot(frame, from)?;
        let pivot = self.pivot(frame, to)?;
        let route = self.route(&format!("edge_{}", self.added), from, to, false);
        self.add(from, "_Send", vec![value], &route.with("T", dtype))?;
        let attrs = route.with("tensor_type", dtype);
        let mut name = self.add(to, "_Recv", awaiting(pivot), &attrs)?;
        if index.is_none() {
            // A `_Recv` counts as having run even if what it got is dead.
            name = self.add(to, "Identity", vec![name], &of_tokens())?;
        }
        self.arrived.insert((cargo, to), name.clone());
        Ok(name)
    }

    /// Opens the empty loops for `frame` and those around it on `site`.
    fn pivot(&mut self, frame: usize, site: usize) -> Result<Option<String>> {
        let mut missing = Vec::new();
        let mut outer = frame;
        while outer != ROOT && !self.pivots.contains_key(&(outer, site)) {
            missing.push(outer);
            outer = self.frames.get(outer).parent;
        }
        let mut pivot = self.pivots.get(&(outer, site)).cloned();
        for &frame in missing.iter().rev() {
            let token = self.token(site, pivot)?;
            let real = self.graph.node(self.frames.get(frame).entry).attrs();
            let mut attrs = of_tokens().with("is_constant", false);
            for name in ["frame_name", "parallel_iterations"] {
                attrs = attrs.with(name, real.require(name)?.clone());
            }
            let enter = self.add(site, "Enter", vec![token], &attrs)?;
            let inputs = vec![enter, self.back_edge(frame, site)];
            let merge = self.add(site, "Merge", inputs, &of_tokens().with("N", 2i64))?;
            self.pivots.insert((frame, site), merge.clone());
            self.unclosed.push((frame, site));
            pivot = Some(merge);
        }
        Ok(pivot)
    }

    fn back_edge(&self, frame: usize, site: usize) -> String {
        format!("{}/next_{frame}_{site}", self.prefix)
    }

    fn close_loop(&mut self, frame: usize, site: usize) -> Result<()> {
        let condition = self.frames.condition(self.graph, frame)?;
        let goes_on = self.bring((condition, Some(0)), site)?;
        let inputs = vec![self.pivots[&(frame, site)].clone(), goes_on];
        let switch = self.add(site, "Switch", inputs, &of_tokens())?;
        let (name, input) = (self.back_edge(frame, site), vec![format!("{switch}:1")]);
        self.add_named(name, site, "NextIteration", input, &of_tokens())
    }
}

fn awaiting(node: Option<String>) -> Vec<String> {
    node.iter().map(|name| format!("^{name}")).collect()
}

fn of_tokens() -> Attrs {
    Attrs::default().with("T", DType::F32)
}
