//! What collectives need of other tasks.

use std::pin::Pin;

use millrace_tensor::{Error, Result};

use crate::{Instance, Member, Parcel};

/// A future that any executor can poll. Dropping it stops its work.
pub type Later<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// One part of a tensor on its way between two members.
#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    /// The step that a master runs, or zero.
    pub step: i64,
    /// The key of the members' group.
    pub group_key: i32,
    /// Tells the part from all others between the two.
    pub key: &'a str,
    /// The sender.
    pub from: &'a Member,
    /// The receiver.
    pub to: &'a Member,
    /// The size in bytes.
    pub len: usize,
}

/// A part that has come from another task.
pub struct Delivery {
    /// The bytes.
    pub parcel: Parcel,
    /// Ends once the sender has been told, and so may go away.
    pub acknowledged: Later<'static, Result<()>>,
}

/// The other tasks, as one task's collectives see them.
pub trait Network: Send + Sync {
    /// Whether this task is the one at which groups form.
    fn is_leader(&self) -> bool;

    /// Has the leader do [`Hub::form_group`](crate::Hub::form_group).
    fn form_group(&self, key: i32, size: usize, me: &Member)
    -> Later<'static, Result<Vec<Member>>>;

    /// Has the leader do [`Hub::agree`](crate::Hub::agree).
    fn agree(&self, instance: &Instance, me: &Member) -> Later<'static, Result<Option<usize>>>;

    /// Waits for a part that a member of another task posts.
    fn pull(&self, transfer: Transfer<'_>) -> Later<'static, Result<Delivery>>;

    /// Ends if a member's task is lost or restarted, or has aborted or forgotten its collectives.
    fn loss_of(&self, member: &Member, group_key: i32, step: i64) -> Later<'static, Error>;
}
