//! One member's part in one collective.

use std::ops::Range;
use std::sync::Arc;

use millrace_tensor::{Result, Tensor, bail};
use parking_lot::Mutex;

use crate::futures::all;
use crate::{Hub, Instance, Later, Member, Parcel, Transfer};

pub(crate) struct Exchange<'a> {
    hub: &'a Arc<Hub>,
    step: i64,
    group_key: i32,
    /// How every key begins. TensorFlow ends it with a loop's frame and iteration.
    prefix: String,
    pub(crate) members: &'a [Member],
    pub(crate) rank: usize,
    element_size: usize,
    output: Mutex<Tensor>,
    /// What has to end before the op may, although nothing else waits for it.
    loose_ends: Mutex<Vec<Later<'a, Result<()>>>>,
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(
        hub: &'a Arc<Hub>,
        step: i64,
        instance: &Instance,
        (members, rank): (&'a [Member], usize),
        output: Tensor,
    ) -> Self {
        Self {
            hub,
            step,
            group_key: instance.group_key,
            prefix: format!("{}:{}:0:0", instance.group_key, instance.key),
            members,
            rank,
            element_size: instance.dtype.size().unwrap_or_default(),
            output: output.into(),
            loose_ends: Mutex::default(),
        }
    }

    /// The ranks of each task's members.
    pub(crate) fn tasks(&self) -> Vec<Range<usize>> {
        let mut start = 0;
        let span = |members: &[Member]| {
            start += members.len();
            start - members.len()..start
        };
        (self.members.chunk_by(|a, b| a.task == b.task).map(span)).collect()
    }

    pub(crate) fn send(&self, to: usize, suffix: &str, parcel: Parcel) {
        let transfer = Transfer {
            step: self.step,
            group_key: self.group_key,
            key: &format!("{}{suffix}", self.prefix),
            from: &self.members[self.rank],
            to: &self.members[to],
            len: parcel.byte_len(),
        };
        let delivered = self.hub.post(transfer, parcel);
        self.loose_ends.lock().push(delivered);
    }

    /// Waits for a part that has `count` elements.
    pub(crate) async fn receive(&self, from: usize, suffix: &str, count: usize) -> Result<Parcel> {
        let (key, len) = (
            format!("{}{suffix}", self.prefix),
            count * self.element_size,
        );
        let (from, to) = (&self.members[from], &self.members[self.rank]);
        let parcel = match self.hub.network_to(from) {
            None => self.hub.take(&key, from, to).await?.0,
            Some(network) => {
                let (step, group_key, key) = (self.step, self.group_key, &key[..]);
                let transfer = Transfer {
                    step,
                    group_key,
                    key,
                    from,
                    to,
                    len,
                };
                let delivery = network.pull(transfer).await?;
                self.loose_ends.lock().push(delivery.acknowledged);
                delivery.parcel
            }
        };
        if parcel.byte_len() != len {
            let sent = parcel.byte_len();
            bail!(
                Internal,
                "{from} sent {sent} bytes where {len} were expected"
            );
        }
        Ok(parcel)
    }

    /// Copies a part into these elements of the output.
    pub(crate) fn store(&self, elements: Range<usize>, mut parcel: Parcel) -> Result<()> {
        let bytes = elements.start * self.element_size..elements.end * self.element_size;
        parcel.pour(&mut self.output.lock().bytes_mut()?[bytes]);
        Ok(())
    }

    /// Sends each row of `input` to the member of that rank. The row that comes from a member goes
    /// to the output's row that `places` has for it.
    pub(crate) async fn all_to_all(&self, input: &Tensor, places: &[usize]) -> Result<()> {
        let (me, width) = (self.rank, input.len() / self.members.len());
        let mut arrivals: Vec<Later<'_, _>> = Vec::new();
        for (other, &place) in places.iter().enumerate() {
            let row = Parcel::of(input.view(other * width, &[width])?);
            self.send(other, &format!("{me}{other}"), row);
            arrivals.push(Box::pin(async move {
                let row = self.receive(other, &format!("{other}{me}"), width).await?;
                self.store(place * width..(place + 1) * width, row)
            }));
        }
        all(arrivals).await
    }

    /// Waits until the others have all that was sent, and returns the output.
    pub(crate) async fn finish(self) -> Result<Tensor> {
        all(self.loose_ends.into_inner()).await?;
        Ok(self.output.into_inner())
    }
}
