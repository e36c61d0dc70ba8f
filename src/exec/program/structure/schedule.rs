//! An order for each frame in which every loop is one item.

use rustc_hash::{FxHashMap, FxHashSet};

use super::regions::{Part, ROOT, RegionId, Regions};
use crate::{Flow, NodeId, Program, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Work {
    Node(NodeId),
    /// The frame with this number.
    Loop(usize),
}

/// A step, a join or a loop.
pub(super) struct Item {
    pub(super) work: Work,
    pub(super) region: RegionId,
    /// Its place in the order of its frame.
    pub(super) position: usize,
    /// All the values of its frame that it needs, predicates included.
    pub(super) reads: Vec<Value>,
}

pub(super) struct Schedule {
    /// By frame.
    pub(super) items: Vec<Vec<Item>>,
    /// The position of each value's last reader.
    last_reads: FxHashMap<Value, usize>,
}

impl Schedule {
    pub(super) fn new(program: &Program, regions: &Regions<'_>) -> Option<Self> {
        let frame_of = |id| Some(regions.region(regions.home(id)?).frame);
        let mut members = vec![Vec::new(); regions.frames.len()];
        let mut owners = FxHashMap::default();
        for (number, frame) in regions.frames.iter().enumerate() {
            owners.extend(frame.exits.iter().map(|&exit| (exit, Work::Loop(number))));
        }
        let work_of = |id| owners.get(&id).copied().unwrap_or(Work::Node(id));
        for (id, _) in program.nodes() {
            members[frame_of(id)?].push(work_of(id));
        }
        let sources = |work| -> Vec<Work> {
            let nodes = match &work {
                Work::Loop(frame) => &regions.frames[*frame].enters[..],
                // What these read belongs to another frame or iteration.
                Work::Node(id) if starts_iteration(program, regions, *id) => &[],
                Work::Node(id) => std::slice::from_ref(id),
            };
            let sources = nodes.iter().map(|&id| program.node(id)).flat_map(|node| {
                (node.inputs.iter().map(|input| input.node)).chain(node.after.iter().copied())
            });
            sources.map(work_of).collect()
        };

        let mut schedule = Self {
            items: Vec::new(),
            last_reads: <_>::default(),
        };
        for members in members {
            let order = in_order(members, sources)?.into_iter();
            let items = order.filter_map(|work| item(program, regions, work));
            let mut items: Vec<_> = items.collect();
            for (position, item) in items.iter_mut().enumerate() {
                item.position = position;
                (schedule.last_reads).extend(item.reads.iter().map(|&value| (value, position)));
            }
            schedule.items.push(items);
        }
        let loops = regions.frames.iter().skip(ROOT + 1);
        let carried = loops.flat_map(|frame| {
            let next = frame
                .variables
                .iter()
                .map(|&(_, _, next)| program.node(next.node).inputs[0]);
            next.chain(frame.condition.map(|choice| choice.predicate))
        });
        let outliving = carried.chain(program.results().iter().copied());
        (schedule.last_reads).extend(outliving.map(|value| (regions.origin(value), usize::MAX)));
        Some(schedule)
    }

    pub(super) fn is_read_after(&self, value: Value, position: usize) -> bool {
        self.last_reads
            .get(&value)
            .is_some_and(|&last| last > position)
    }
}

fn starts_iteration(program: &Program, regions: &Regions<'_>, id: NodeId) -> bool {
    matches!(program.node(id).flow(), Some(Flow::Enter | Flow::Merge))
        && regions.part(id) == Part::Boundary
}

/// The members in their own order, except that each comes after its sources; `None` for a cycle.
fn in_order(members: Vec<Work>, sources: impl Fn(Work) -> Vec<Work>) -> Option<Vec<Work>> {
    let (mut order, mut open, mut placed) =
        (Vec::new(), FxHashSet::default(), FxHashSet::default());
    let mut stack = vec![(None, members.into_iter())];
    while let Some((work, unseen)) = stack.last_mut() {
        match unseen.find(|source| !placed.contains(source)) {
            Some(source) if !open.insert(source) => return None,
            Some(source) => stack.push((Some(source), sources(source).into_iter())),
            None => {
                placed.extend(*work);
                order.extend(*work);
                stack.pop();
            }
        }
    }
    Some(order)
}

fn item(program: &Program, regions: &Regions<'_>, work: Work) -> Option<Item> {
    let (region, mut reads) = match work {
        Work::Loop(frame) => {
            let frame = &regions.frames[frame];
            let entered = frame.enters.iter().map(|&id| program.node(id).inputs[0]);
            (frame.within?, entered.collect())
        }
        Work::Node(id) => match regions.part(id) {
            Part::Step => (regions.home(id)?, program.node(id).inputs.to_vec()),
            Part::Join(choice, _) => (
                choice.within,
                [&program.node(id).inputs[..], &[choice.predicate]].concat(),
            ),
            Part::Constant | Part::Alias | Part::Boundary => return None,
        },
    };
    reads.extend(regions.path(region).map(|(choice, _)| choice.predicate));
    reads
        .iter_mut()
        .for_each(|value| *value = regions.origin(*value));
    Some(Item {
        work,
        region,
        position: 0,
        reads,
    })
}
