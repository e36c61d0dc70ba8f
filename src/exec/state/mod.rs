//! State that outlives a step: constants, variables and other resources, and the signals of a run.

mod cancellation;
mod constant;
mod rendezvous;
mod resources;
mod variable;

pub use cancellation::Cancellation;
pub use constant::{Constant, Packed};
pub use rendezvous::{Courier, Delivery, Parcel, Rendezvous};
pub use resources::{Handle, Resources, resource_name};
pub use variable::{HeldVariable, Variable};
