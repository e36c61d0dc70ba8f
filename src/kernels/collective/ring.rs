//! Reducing and gathering round a ring. The tensor is cut into a chunk for each member, and chunk
//! `c` starts at position `c`, so a member sends less than twice the tensor whatever their number.

use std::ops::Range;

use millrace_tensor::{Result, Tensor};

use crate::exchange::Exchange;
use crate::futures::all;
use crate::merge::Reduction;
use crate::{Later, Parcel};

/// A reduction's chunks are multiples of this many bytes, as in TensorFlow's releases.
const ALIGNMENT: usize = 64;

/// Rings are added until a chunk has at most this many bytes, as far as the op allows them.
const LARGEST_CHUNK: usize = 4 << 20;

/// The members in one order, from the view of one of them.
struct Ring<'a, 'b> {
    exchange: &'a Exchange<'b>,
    ranks: Vec<usize>,
    position: usize,
}

impl<'a, 'b> Ring<'a, 'b> {
    /// Each task's members stay together, turned by `offset`, and reversed if that is negative.
    fn new(exchange: &'a Exchange<'b>, offset: i32) -> Self {
        let mut ranks = Vec::new();
        for task in exchange.tasks() {
            let mut turned = Vec::from_iter(task.clone());
            if offset < 0 {
                turned.reverse();
            }
            turned.rotate_left(offset.unsigned_abs() as usize % task.len());
            ranks.extend(turned);
        }
        let position = ranks.iter().position(|&rank| rank == exchange.rank);
        Self {
            exchange,
            position: position.unwrap_or_default(),
            ranks,
        }
    }

    /// How many steps along the ring this member is from `position`.
    fn distance_from(&self, position: usize) -> usize {
        (self.position + self.ranks.len() - position) % self.ranks.len()
    }

    fn is_last(&self, distance: usize) -> bool {
        distance + 1 == self.ranks.len()
    }

    fn send(&self, pass: u8, field: usize, parcel: Parcel) {
        let next = self.ranks[(self.position + 1) % self.ranks.len()];
        let suffix = format!(":{pass}:{field}:{}", self.position);
        self.exchange.send(next, &suffix, parcel);
    }

    async fn receive(&self, pass: u8, field: usize, count: usize) -> Result<Parcel> {
        let before = self.distance_from(1 % self.ranks.len());
        let suffix = format!(":{pass}:{field}:{before}");
        (self.exchange.receive(self.ranks[before], &suffix, count)).await
    }

    /// Hands a finished chunk round from the member that has it, and puts it in the output.
    async fn spread(
        &self,
        (pass, field): (u8, usize),
        distance: usize,
        own: Option<Tensor>,
        elements: Range<usize>,
    ) -> Result<()> {
        let parcel = match own {
            Some(chunk) => Parcel::of(chunk),
            None => self.receive(pass, field, elements.len()).await?,
        };
        if !self.is_last(distance) {
            self.send(pass, field, parcel.clone());
        }
        self.exchange.store(elements, parcel)
    }

    /// One chunk goes round once to be combined, and again to be shared.
    async fn reduce(
        &self,
        input: &Tensor,
        reduction: Reduction,
        (start, field): (usize, usize),
        elements: Range<usize>,
    ) -> Result<()> {
        let (size, distance) = (self.ranks.len(), self.distance_from(start));
        let mut chunk = input.view(elements.start, &[elements.len()])?;
        if distance > 0 {
            let received = self.receive(0, field, elements.len()).await?;
            chunk = reduction.merge(&chunk, received, self.is_last(distance).then_some(size))?;
        }
        let whole = if self.is_last(distance) {
            Some(chunk)
        } else {
            self.send(0, field, Parcel::of(chunk));
            None
        };
        (self.spread((1, field), (distance + 1) % size, whole, elements)).await
    }
}

/// The number of elements in each of a reduction's chunks but the last.
fn chunk_len(input: &Tensor, chunks: usize) -> usize {
    let unit = ALIGNMENT / input.dtype().size().unwrap_or(1);
    // TensorFlow adds a whole unit to a size that is already a multiple.
    (input.len().div_ceil(chunks) / unit + 1) * unit
}

/// The offsets of the rings for a tensor of this size, with up to `most_per_cpu` for each of a
/// task's CPUs.
pub(crate) fn offsets(exchange: &Exchange<'_>, bytes: usize, most_per_cpu: usize) -> Vec<i32> {
    let members = exchange.members.len();
    let cpus = members / exchange.tasks().len();
    let most = most_per_cpu.saturating_mul(cpus).max(1);
    let suffice = |rings: &usize| bytes / (members * rings) <= LARGEST_CHUNK;
    let rings = (1..most).find(suffice).unwrap_or(most);
    let stride = (cpus / rings).max(1) as i32;
    let offset = |ring: i32| stride * if ring % 2 == 0 { ring } else { -ring };
    (0..rings as i32).map(offset).collect()
}

/// Combines the members' inputs. Each offset makes a ring, and each ring takes an equal share.
pub(crate) async fn reduce(
    exchange: &Exchange<'_>,
    input: &Tensor,
    reduction: Reduction,
    offsets: &[i32],
) -> Result<()> {
    let rings: Vec<_> = (offsets.iter().map(|&offset| Ring::new(exchange, offset))).collect();
    let len = chunk_len(input, exchange.members.len() * rings.len());
    let fields = (0..input.len()).step_by(len).enumerate();
    let flows = fields.map(|(field, first)| {
        let (ring, start) = (&rings[field % rings.len()], field / rings.len());
        let elements = first..input.len().min(first + len);
        Box::pin(ring.reduce(input, reduction, (start, field), elements)) as Later<'_, _>
    });
    all(flows.collect()).await
}

/// Joins the members' inputs, in the order of their ranks.
pub(crate) async fn gather(exchange: &Exchange<'_>, input: &Tensor) -> Result<()> {
    let (ring, len) = (Ring::new(exchange, 0), input.len());
    let ranks = (0..exchange.members.len()).filter(|_| len > 0);
    let flows = ranks.map(|rank| {
        let own = (rank == exchange.rank).then(|| input.clone());
        let (distance, elements) = (ring.distance_from(rank), rank * len..(rank + 1) * len);
        Box::pin(ring.spread((0, rank), distance, own, elements)) as Later<'_, _>
    });
    all(flows.collect()).await
}
