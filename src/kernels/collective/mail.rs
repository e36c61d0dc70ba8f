//! The parts that this task's members have posted, until their receivers have them.

use std::collections::VecDeque;
use std::sync::Arc;

use millrace_tensor::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::futures::{OnDrop, either};
use crate::{Hub, Later, Member, Parcel, Transfer};

/// A part's key, the number of the CPU that sends it, and the receiver's task and CPU. The step
/// does not count, so that members need not agree on it: parts of one address go in order.
type Address = (String, u32, Arc<str>, u32);

fn address(key: &str, from: &Member, to: &Member) -> Address {
    (key.to_owned(), from.cpu, to.task.clone(), to.cpu)
}

#[derive(Default)]
pub(crate) struct Mail {
    /// Each part has a number. No queue is empty.
    posted: FxHashMap<Address, VecDeque<(u64, Parcel)>>,
    /// The numbers of the parts that have not arrived yet, whether or not they have been taken.
    undelivered: FxHashSet<u64>,
}

impl Mail {
    fn remove(&mut self, address: &Address, fits: impl Fn(u64) -> bool) -> Option<(u64, Parcel)> {
        let queue = self.posted.get_mut(address)?;
        let part = queue.remove(queue.iter().position(|part| fits(part.0))?);
        if queue.is_empty() {
            self.posted.remove(address);
        }
        part
    }
}

/// Dropping it tells the sender of a part that the receiver has it.
pub struct Receipt {
    hub: Arc<Hub>,
    number: u64,
}

impl Drop for Receipt {
    fn drop(&mut self) {
        (self.hub).change(|state| state.mail.undelivered.remove(&self.number));
    }
}

impl Hub {
    /// Posts a part at once. The future ends when the receiver has it; dropping it takes it back.
    pub(crate) fn post(&self, transfer: Transfer<'_>, parcel: Parcel) -> Later<'_, Result<()>> {
        let Transfer {
            step,
            group_key,
            key,
            from,
            to,
            ..
        } = transfer;
        let (address, number) = (address(key, from, to), self.new_number());
        self.change(|state| {
            let queue = state.mail.posted.entry(address.clone()).or_default();
            queue.push_back((number, parcel));
            state.mail.undelivered.insert(number);
        });
        let withdraw = move || {
            let mut part = None;
            if self.read(|state| state.mail.undelivered.contains(&number)) {
                self.change(|state| {
                    state.mail.undelivered.remove(&number);
                    part = state.mail.remove(&address, |other| other == number);
                });
            }
            part.is_some()
        };
        let on_drop = withdraw.clone();
        let (posted, to) = (OnDrop(move || _ = on_drop()), to.clone());
        Box::pin(async move {
            let _posted = posted;
            let delivered =
                self.until(|state| (!state.mail.undelivered.contains(&number)).then_some(()));
            let Some(network) = self.network_to(&to) else {
                return delivered.await;
            };
            let lost = async {
                let cause = network.loss_of(&to, group_key, step).await;
                // A receiver that has taken the part may be done, and have gone without a word.
                if withdraw() { Err(cause) } else { Ok(()) }
            };
            either(delivered, lost).await
        })
    }

    /// Waits for a part that a member of this task posts.
    pub async fn take(
        self: &Arc<Self>,
        key: &str,
        from: &Member,
        to: &Member,
    ) -> Result<(Parcel, Receipt)> {
        let address = address(key, from, to);
        let (number, parcel) = (self.until(|state| state.mail.remove(&address, |_| true))).await?;
        let hub = self.clone();
        Ok((parcel, Receipt { hub, number }))
    }
}
