//! When each node of a dataflow program is live.
//!
//! A frame is the run itself, or a loop. Its regions form a tree: the root is live in every
//! iteration, and each choice by a predicate has a region for each side. A loop's body is the true
//! side of the choice that its condition makes, and its exits are on the false side.

use rustc_hash::FxHashMap;

use crate::{Flow, Node, NodeId, Program, Value};

/// How deep loops and choices may nest, which bounds the native stack of every pass.
pub(super) const MAX_DEPTH: usize = 16;

pub(super) type RegionId = usize;

/// The root region of the run itself, and its frame.
pub(super) const ROOT: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Choice {
    pub(super) within: RegionId,
    pub(super) predicate: Value,
}

#[derive(Clone, Copy)]
pub(super) struct Region {
    pub(super) frame: usize,
    /// `None` for the root of a frame.
    pub(super) side_of: Option<(Choice, bool)>,
    /// How many choices of its frame lead to it.
    depth: usize,
}

#[derive(Default)]
pub(super) struct Frame {
    pub(super) root: RegionId,
    /// Where the loop as a whole is.
    pub(super) within: Option<RegionId>,
    pub(super) enters: Vec<NodeId>,
    /// The merge of each loop variable, and its first and next values.
    pub(super) variables: Vec<(NodeId, Value, Value)>,
    pub(super) exits: Vec<NodeId>,
    pub(super) condition: Option<Choice>,
}

/// What a node becomes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    /// Itself.
    Step,
    /// Itself, wherever in its frame it is needed.
    Constant,
    /// An output of a branch: its first input if the predicate has this value, or else its second.
    Join(Choice, bool),
    /// Its first input.
    Alias,
    /// An argument or a result of a loop or of the program, or nothing at all.
    Boundary,
}

pub(super) struct Regions<'a> {
    program: &'a Program,
    regions: Vec<Region>,
    pub(super) frames: Vec<Frame>,
    sides: FxHashMap<Choice, [RegionId; 2]>,
    loops: FxHashMap<(usize, &'a str), usize>,
    /// By node. That of an enter is inside its loop, and that of an exit outside.
    homes: Vec<Option<RegionId>>,
    parts: Vec<Part>,
    /// The regions of each switch's outputs.
    switches: FxHashMap<NodeId, [RegionId; 2]>,
    /// What each alias stands for.
    origins: FxHashMap<NodeId, Value>,
}

impl<'a> Regions<'a> {
    pub(super) fn new(program: &'a Program) -> Option<Self> {
        let root = Region {
            frame: ROOT,
            side_of: None,
            depth: 0,
        };
        let mut all = Self {
            program,
            regions: vec![root],
            frames: vec![Frame::default()],
            sides: <_>::default(),
            loops: <_>::default(),
            homes: vec![None; program.id_limit()],
            parts: vec![Part::Boundary; program.id_limit()],
            switches: <_>::default(),
            origins: <_>::default(),
        };
        for (id, node) in program.nodes() {
            let (home, part) = all.place(id, node)?;
            (all.homes[id.index()], all.parts[id.index()]) = (Some(home), part);
            if part == Part::Alias {
                all.origins.insert(id, all.origin(node.inputs[0]));
            }
        }
        let is_certain = |&result: &Value| all.of_value(result) == Some(ROOT);
        let is_valid = program.results().iter().all(is_certain)
            && all.frames[1..]
                .iter()
                .all(|frame| all.check_loop(frame).is_some());
        is_valid.then_some(all)
    }

    pub(super) fn region(&self, id: RegionId) -> Region {
        self.regions[id]
    }

    pub(super) fn home(&self, node: NodeId) -> Option<RegionId> {
        self.homes[node.index()]
    }

    pub(super) fn part(&self, node: NodeId) -> Part {
        self.parts[node.index()]
    }

    /// The false and the true side.
    pub(super) fn sides(&self, choice: Choice) -> [RegionId; 2] {
        self.sides[&choice]
    }

    /// The value that `value` is a copy of, within its frame.
    pub(super) fn origin(&self, value: Value) -> Value {
        self.origins.get(&value.node).copied().unwrap_or(value)
    }

    /// The choices that lead to a region, innermost first.
    pub(super) fn path(&self, region: RegionId) -> impl Iterator<Item = (Choice, bool)> {
        let first = self.regions[region].side_of;
        std::iter::successors(first, |(choice, _)| self.regions[choice.within].side_of)
    }

    fn of_value(&self, value: Value) -> Option<RegionId> {
        match self.switches.get(&value.node) {
            Some(sides) => sides.get(value.index()).copied(),
            None => self.home(value.node),
        }
    }

    fn encloses(&self, outer: RegionId, inner: RegionId) -> bool {
        outer == inner || self.path(inner).any(|(choice, _)| choice.within == outer)
    }

    fn flow(&self, node: NodeId) -> Option<Flow> {
        self.program.node(node).flow()
    }

    /// Whether a node enters a loop variable, and so is live in the first iteration only.
    pub(super) fn enters_once(&self, node: NodeId) -> bool {
        self.flow(node) == Some(Flow::Enter)
            && self.program.node(node).attrs.bool("is_constant") != Ok(true)
    }

    /// The region in which all of a node's inputs are live.
    fn innermost(&self, node: &Node) -> Option<RegionId> {
        // A trigger is live before what it waits for, so only the end of an iteration may follow it.
        let may_wait = |source| match self.flow(source) {
            Some(Flow::Trigger) => {
                self.home(source) == Some(ROOT) || node.flow() == Some(Flow::NextIteration)
            }
            Some(Flow::NextIteration) => false,
            _ => !self.enters_once(source),
        };
        let data = node
            .inputs
            .iter()
            .map(|&input| (input.node, self.of_value(input)));
        let mut innermost = None;
        for (source, region) in data.chain(node.after.iter().map(|&id| (id, self.home(id)))) {
            let region = region.filter(|_| may_wait(source))?;
            innermost = match innermost {
                Some(known) if self.encloses(region, known) => Some(known),
                Some(known) if !self.encloses(known, region) => return None,
                _ => Some(region),
            };
        }
        Some(innermost.unwrap_or(ROOT))
    }

    fn add_region(&mut self, region: Region) -> Option<RegionId> {
        self.regions.push(region);
        (region.depth <= MAX_DEPTH).then_some(self.regions.len() - 1)
    }

    fn place(&mut self, id: NodeId, node: &'a Node) -> Option<(RegionId, Part)> {
        Some(match node.flow() {
            _ if !node.is_step() => (ROOT, Part::Boundary),
            None => {
                let copies_control = |input: &Value| {
                    self.flow(input.node).is_some() || self.part(input.node) == Part::Alias
                };
                let part = match node.op() {
                    "Const" => Part::Constant,
                    "LoopCond" => Part::Alias,
                    "Identity" if !node.must_run || node.inputs.iter().all(copies_control) => {
                        Part::Alias
                    }
                    _ => Part::Step,
                };
                (self.innermost(node)?, part)
            }
            Some(Flow::Switch) => (self.place_switch(id, node)?, Part::Alias),
            Some(Flow::Merge) => self.place_merge(id, node)?,
            Some(Flow::Enter) => (self.place_enter(id, node)?, Part::Boundary),
            Some(Flow::Exit) => (self.place_exit(id, node)?, Part::Boundary),
            Some(Flow::NextIteration) => (self.innermost(node)?, Part::Boundary),
            Some(Flow::Trigger) => (self.place_trigger(node)?, Part::Boundary),
            Some(Flow::Irregular | Flow::Send) => return None,
        })
    }

    fn place_switch(&mut self, id: NodeId, node: &Node) -> Option<RegionId> {
        let choice = Choice {
            within: self.innermost(node)?,
            predicate: self.origin(node.inputs[1]),
        };
        if !self.sides.contains_key(&choice) {
            let Region { frame, depth, .. } = self.regions[choice.within];
            let mut add = |side| {
                self.add_region(Region {
                    frame,
                    side_of: Some((choice, side)),
                    depth: depth + 1,
                })
            };
            let sides = [add(false)?, add(true)?];
            self.sides.insert(choice, sides);
        }
        self.switches.insert(id, self.sides(choice));
        Some(choice.within)
    }

    fn place_merge(&mut self, id: NodeId, node: &Node) -> Option<(RegionId, Part)> {
        let &[mut a, mut b] = &node.inputs[..] else {
            return None;
        };
        if self.flow(a.node) == Some(Flow::NextIteration) {
            (a, b) = (b, a);
        }
        let (home, part) = if self.flow(b.node) == Some(Flow::NextIteration) {
            let home = self.home(a.node).filter(|_| self.enters_once(a.node))?;
            self.frames[self.regions[home].frame]
                .variables
                .push((id, a, b));
            (home, Part::Boundary)
        } else {
            let side_of = |value| self.regions[self.of_value(value)?].side_of;
            let ((choice, side), other) = (side_of(a)?, side_of(b)?);
            (other == (choice, !side)).then_some((choice.within, Part::Join(choice, side)))?
        };
        let is_settled = |&source: &NodeId| {
            matches!(part, Part::Join(..))
                && self
                    .home(source)
                    .is_some_and(|region| self.encloses(region, home))
        };
        node.after.iter().all(is_settled).then_some((home, part))
    }

    fn place_enter(&mut self, id: NodeId, node: &'a Node) -> Option<RegionId> {
        let outside = self.innermost(node)?;
        let key = (
            self.regions[outside].frame,
            node.attrs.string("frame_name").ok()?,
        );
        let frame = *self.loops.entry(key).or_insert(self.frames.len());
        if frame == self.frames.len() {
            let root = self.add_region(Region {
                frame,
                side_of: None,
                depth: 0,
            })?;
            self.frames.push(Frame {
                root,
                ..Frame::default()
            });
        }
        if self.enters_once(id) && *self.frames[frame].within.get_or_insert(outside) != outside {
            return None;
        }
        self.frames[frame].enters.push(id);
        Some(self.frames[frame].root)
    }

    fn place_exit(&mut self, id: NodeId, node: &Node) -> Option<RegionId> {
        let region = self.regions[self.innermost(node)?];
        let ((choice, goes_on), frame) = (region.side_of?, &mut self.frames[region.frame]);
        let is_exit = !goes_on
            && choice.within == frame.root
            && *frame.condition.get_or_insert(choice) == choice;
        frame.exits.push(id);
        frame.within.filter(|_| is_exit)
    }

    fn place_trigger(&self, node: &Node) -> Option<RegionId> {
        let mut frames = node
            .after
            .iter()
            .map(|&id| Some(self.regions[self.home(id)?].frame));
        let frame = frames.next().unwrap_or(Some(ROOT))?;
        frames
            .all(|other| other == Some(frame))
            .then_some(self.frames[frame].root)
    }

    /// Checks what can be told only once all of a loop's nodes are placed.
    fn check_loop(&self, frame: &Frame) -> Option<()> {
        let (within, [_, body]) = (frame.within?, self.sides(frame.condition?));
        let is_ready = |&enter: &NodeId| {
            (self.innermost(self.program.node(enter)))
                .is_some_and(|region| self.encloses(region, within))
        };
        let goes_round = |&(_, _, next): &(NodeId, Value, Value)| self.of_value(next) == Some(body);
        (frame.enters.iter().all(is_ready) && frame.variables.iter().all(goes_round)).then_some(())
    }
}
