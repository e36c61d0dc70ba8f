//! Collective ops, in which a group of devices reduces, gathers, broadcasts or exchanges tensors.
//!
//! An op joins its group and its instance at a leader's [`Hub`], and then trades parts of its tensor
//! with a few other members. The steps, and the keys of the parts, are TensorFlow's, so that either
//! can be a member. Other tasks are reached through a [`Network`].

#![forbid(unsafe_code)]

mod broadcast;
mod exchange;
mod futures;
mod hub;
mod mail;
mod membership;
mod merge;
mod network;
mod ops;
mod parcel;
mod ring;
mod run;

pub use hub::{Collectives, Hub};
pub use mail::Receipt;
pub use membership::{Instance, Kind, Member};
pub use network::{Delivery, Later, Network, Transfer};
pub use ops::register;
pub use parcel::Parcel;
