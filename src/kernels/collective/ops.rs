//! The ops. Their first version has the group and instance as attributes, the second as inputs,
//! and the third in a communicator.

use std::time::Duration;

use millrace_exec::{
    Context, DeviceSpec, Flow, Handle, Inputs, Kernel, Outputs, Registry, Setup, kernel,
};
use millrace_graph::{Attrs, ShapeContext, ShapeRule};
use millrace_kernels_core::shapes;
use millrace_tensor::{DType, PartialShape, Result, Shape, Tensor, bail, ensure, error};

use crate::merge::Reduction;
use crate::run::{Participant, Work};
use crate::{Instance, Kind};

/// More rings than this only cost time.
const MOST_RINGS: usize = 64;

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    let ops: [(_, ShapeRule); 11] = [
        ("CollectiveReduce", shapes::unchanged),
        ("CollectiveReduceV2", shapes::unchanged),
        ("CollectiveReduceV3", shapes::unchanged),
        ("CollectiveGather", gathered_shape),
        ("CollectiveGatherV2", gathered_shape),
        ("CollectiveBcastSend", shapes::unchanged),
        ("CollectiveBcastSendV2", shapes::unchanged),
        ("CollectiveBcastRecv", |cx| {
            Ok(vec![cx.attrs().shape("shape")?])
        }),
        ("CollectiveBcastRecvV2", received_shape),
        ("CollectiveAllToAllV2", shapes::unchanged),
        ("CollectiveAllToAllV3", shapes::unchanged),
    ];
    for (op, shape) in ops {
        let mut entry = registry.op(op);
        entry.flow(Flow::Irregular).spares_variables();
        entry.shape(shape).kernel(Collective::prepare);
    }
    registry
        .op("CollectiveInitializeCommunicator")
        .flow(Flow::Irregular)
        .shape(shapes::scalars)
        .kernel(initialize);
    registry
        .op("CollectiveAssignGroupV2")
        .shape(shapes::scalars)
        .kernel(|_| kernel(assign_group));
}

fn gathered_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let Some([first, rest @ ..]) = cx.shape(0).dims() else {
        return Ok(vec![PartialShape::unknown()]);
    };
    let members = match cx.input_count() {
        1 => cx.attrs().int("group_size").ok(),
        _ => cx.constant(1).and_then(|size| size.int("group_size").ok()),
    };
    let first = first
        .zip(members)
        .and_then(|(n, m)| n.checked_mul(m.try_into().ok()?));
    Ok(vec![PartialShape::new(
        [first].into_iter().chain(rest.iter().copied()),
    )])
}

fn received_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![match cx.constant(3) {
        Some(sizes) => (&shape_in(&sizes)?).into(),
        None => PartialShape::unknown(),
    }])
}

fn shape_in(sizes: &Tensor) -> Result<Shape> {
    sizes.dims::<1>("shape")?;
    Shape::from_i64(&sizes.ints()?)
}

fn scalar(tensor: &Tensor, what: &str) -> Result<i32> {
    tensor.dims::<0>(what)?;
    tensor.item(what).copied()
}

fn narrow(value: i64, what: &str) -> Result<i32> {
    (value.try_into()).map_err(|_| error!(InvalidArgument, "{what} does not fit 32 bits: {value}"))
}

fn group_size(size: i32) -> Result<usize> {
    ensure!(
        size > 0,
        "group_size must be positive integer but got {size}"
    );
    Ok(size as usize)
}

fn timeout(attrs: &Attrs) -> Result<Option<Duration>> {
    let seconds = attrs.float("timeout_seconds")?;
    Ok((Duration::try_from_secs_f32(seconds).ok()).filter(|_| seconds > 0.0))
}

fn cpu_of(setup: &Setup<'_>) -> Result<Option<u32>> {
    Ok(DeviceSpec::parse(setup.device())?.id())
}

/// What `CollectiveInitializeCommunicator` gives.
struct Communicator {
    key: i32,
    size: usize,
    cpu: u32,
    timeout: Option<Duration>,
}

/// Where an op finds its group's size and key, and its instance's key.
enum Keys {
    Fixed([i32; 3]),
    /// In three inputs, from this one on.
    Inputs(usize),
    Communicator,
}

enum Action {
    /// With the most rings for each CPU of a task; zero for one ring in all.
    Reduce(Reduction, usize),
    Gather,
    /// With the shape that it must have, as far as that is declared.
    Send(PartialShape),
    /// With its shape, unless that is an input.
    Receive(Option<Shape>),
    AllToAll,
}

struct Collective {
    keys: Keys,
    action: Action,
    dtype: DType,
    ring_offsets: Vec<i32>,
    cpu: Option<u32>,
    timeout: Option<Duration>,
}

impl Collective {
    fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let (attrs, op) = (setup.attrs(), setup.op().trim_start_matches("Collective"));
        let fixed = |name| narrow(attrs.int(name)?, name);
        let (name, keys) = match op.split_once('V') {
            None => {
                let keys = [
                    fixed("group_size")?,
                    fixed("group_key")?,
                    fixed("instance_key")?,
                ];
                (op, Keys::Fixed(keys))
            }
            Some((name, "2")) => (name, Keys::Inputs((name != "BcastRecv").into())),
            Some((name, _)) => (name, Keys::Communicator),
        };
        let declared = attrs.shape("shape").ok();
        let action = match name {
            "Reduce" => {
                let merge_op = attrs.string("merge_op").or(attrs.string("reduction"))?;
                let final_op = attrs.string("final_op").unwrap_or("Id");
                let most_rings = match attrs.int("max_subdivs_per_device").unwrap_or(-1) {
                    -1 => 0,
                    ..=0 => 2,
                    most => most as usize,
                };
                Action::Reduce(Reduction::new(merge_op, final_op)?, most_rings)
            }
            "Gather" => Action::Gather,
            "BcastSend" => Action::Send(declared.unwrap_or_else(PartialShape::unknown)),
            "BcastRecv" => {
                let whole = |shape: PartialShape| {
                    let vague = || error!(InvalidArgument, "the shape {shape} must be fully known");
                    shape.to_shape().ok_or_else(vague)
                };
                Action::Receive(declared.map(whole).transpose()?)
            }
            _ => Action::AllToAll,
        };
        let offsets = attrs.ints("subdiv_offsets").unwrap_or_default();
        ensure!(
            offsets.len() <= MOST_RINGS,
            "there can be up to {MOST_RINGS} subdiv_offsets"
        );
        let offsets = offsets.iter().map(|&it| narrow(it, "a subdiv offset"));
        Ok(Box::new(Self {
            keys,
            action,
            dtype: attrs.dtype("T")?,
            ring_offsets: offsets.collect::<Result<_>>()?,
            cpu: cpu_of(setup)?,
            timeout: timeout(attrs)?,
        }))
    }

    /// The op's kind, the shape of its output, and what it contributes.
    fn work(&self, inputs: &Inputs<'_>, members: usize) -> Result<(Kind, Shape, Work)> {
        if let Action::Receive(declared) = &self.action {
            let shape = declared.clone().map_or_else(|| shape_in(&inputs[3]), Ok)?;
            return Ok((Kind::Broadcast, shape, Work::Broadcast(None)));
        }
        // The deallocator of lent memory must not run on another member's thread.
        let input = match inputs[0].is_lent() {
            true => inputs[0].copy()?,
            false => inputs[0].clone(),
        };
        let shape = input.shape().clone();
        Ok(match &self.action {
            &Action::Reduce(reduction, most_rings) => (
                Kind::Reduce,
                shape,
                Work::Reduce(input, reduction, most_rings),
            ),
            Action::Gather => {
                ensure!(shape.rank() > 0, "the input of a gather must have rank > 0");
                let mut dims = shape.to_vec();
                dims[0] = dims[0].saturating_mul(members);
                (Kind::Gather, Shape::new(&dims)?, Work::Gather(input))
            }
            Action::Send(declared) if !declared.accepts(&shape) => bail!(
                Internal,
                "Declared shape {declared} does not match shape of input, {shape}"
            ),
            Action::Send(_) | Action::Receive(_) => {
                (Kind::Broadcast, shape, Work::Broadcast(Some(input)))
            }
            Action::AllToAll => {
                ensure!(
                    shape.first() == Some(&members),
                    "the first dimension of an all-to-all's input, {shape}, must be the same as \
                     the group size ({members})"
                );
                let has_communicator = matches!(self.keys, Keys::Communicator);
                (
                    Kind::AllToAll,
                    shape,
                    Work::AllToAll(input, has_communicator),
                )
            }
        })
    }
}

impl Kernel for Collective {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let (mut cpu, mut timeout) = (self.cpu, self.timeout);
        let (group_size, group_key, key) = match self.keys {
            Keys::Fixed([size, group, key]) => (group_size(size)?, group, Some(key)),
            Keys::Inputs(first) => (
                group_size(scalar(&inputs[first], "group_size")?)?,
                scalar(&inputs[first + 1], "group_key")?,
                Some(scalar(&inputs[first + 2], "instance_key")?),
            ),
            Keys::Communicator => {
                let communicator: &Communicator = Handle::resolve(&inputs[1])?;
                if !inputs[2].is_empty() {
                    bail!(Unimplemented, "Group assignments are not supported");
                }
                (cpu, timeout) = (Some(communicator.cpu), timeout.or(communicator.timeout));
                (communicator.size, communicator.key, None)
            }
        };
        let (kind, shape, work) = self.work(inputs, group_size)?;
        let participant = Participant::new(cx, cpu)?;
        let next = || (participant.hub).next_instance(group_key, participant.me.cpu);
        let instance = Instance {
            group_key,
            group_size,
            key: key.map_or_else(next, Ok)?,
            kind,
            dtype: self.dtype,
            shape,
            is_source: matches!(self.action, Action::Send(_)),
            ring_offsets: self.ring_offsets.clone(),
        };
        participant.start(cx, instance, work, timeout)
    }
}

fn initialize(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (cpu, timeout) = (cpu_of(setup)?, timeout(setup.attrs())?);
    kernel(move |cx, inputs| {
        let (key, rank) = (
            scalar(&inputs[0], "group_key")?,
            scalar(&inputs[1], "rank")?,
        );
        let size = group_size(scalar(&inputs[2], "group_size")?)?;
        let Some(rank) = usize::try_from(rank).ok().filter(|&rank| rank < size) else {
            bail!(InvalidArgument, "the rank {rank} is not in [0, {size})");
        };
        let participant = Participant::new(cx, cpu)?;
        let communicator = Communicator {
            key,
            size,
            cpu: participant.me.cpu,
            timeout,
        };
        let handle = Handle::anonymous("communicator", communicator).into_tensor()?;
        Ok(participant.initialize((key, size, rank), handle, timeout))
    })
}

/// Each row of the assignment is a group, whose key is the base key plus the row's number.
fn assign_group(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let [_, size] = inputs[0].dims("group_assignment")?;
    let (device, base) = (
        scalar(&inputs[1], "device_index")?,
        scalar(&inputs[2], "base_key")?,
    );
    let assignment = inputs[0].values::<i32>()?;
    for (position, &index) in assignment.iter().enumerate() {
        let key = base.wrapping_add((position / size) as i32);
        ensure!(
            key != 0,
            "group_key 0 is reserved, and base_key {base} leads to it"
        );
        ensure!(
            usize::try_from(index).is_ok_and(|index| index < assignment.len()),
            "group_assignment holds {index}, which is not within [0, number of devices)"
        );
        if index == device {
            return Ok([cx.tensor(&[], &[size as i32])?, cx.tensor(&[], &[key])?].into());
        }
    }
    bail!(
        InvalidArgument,
        "device_index {device} is not found in group_assignment"
    )
}
