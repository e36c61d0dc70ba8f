//! The attributes that follow from an op's inputs.

use std::collections::BTreeMap;

use millrace_graph::{ArgSignature, ArgType, AttrValue, Attrs, OpSignature};
use millrace_tensor::{DType, Result};

use super::{Argument, Op};

/// Attributes of which each keeps its first value, as in TensorFlow.
#[derive(Default)]
pub(super) struct Known<'a>(BTreeMap<&'a str, AttrValue>);

impl<'a> Known<'a> {
    /// Goes through the calls that described `op`, in their order, so that an input decides an
    /// attribute only if it came first.
    pub(super) fn replay(op: &'a Op, signature: &'a OpSignature) -> Result<Self> {
        let mut known = Self::default();
        let mut entries = op.record.entries()?.into_iter().peekable();
        let mut types = &op.types[..];
        for (index, (&argument, arg)) in op.arguments.iter().zip(&signature.inputs).enumerate() {
            // Once a list is added one tensor at a time, nothing tells where it ends.
            if arg.is_list() == (argument == Argument::One) {
                break;
            }
            while let Some(entry) = entries.next_if(|entry| entry.after <= index) {
                known.offer(entry.name, entry.value);
            }
            let (its, rest) = types.split_at(argument.len());
            known.infer(arg, its);
            types = rest;
        }
        entries.for_each(|entry| known.offer(entry.name, entry.value));
        Ok(known)
    }

    /// Infers what is still missing, now that all inputs are there. That takes the length of every
    /// list, so at most one attribute may leave lengths open.
    pub(super) fn finish(&mut self, signature: &'a OpSignature, mut types: &[DType]) {
        let attrs = self.attrs();
        let lengths: Vec<_> = (signature.inputs.iter())
            .map(|arg| arg.tensor_count(&attrs).ok())
            .collect();
        let open: Vec<_> = (signature.inputs.iter().zip(&lengths))
            .filter(|(_, length)| length.is_none())
            .map(|(arg, _)| length_attr(arg))
            .collect();
        let Some(left) = types.len().checked_sub(lengths.iter().flatten().sum()) else {
            return;
        };
        if open.iter().any(|&attr| attr != open[0]) {
            return;
        }
        for (arg, length) in signature.inputs.iter().zip(lengths) {
            let (its, rest) = types.split_at(length.unwrap_or_else(|| left / open.len()));
            self.infer(arg, its);
            types = rest;
        }
    }

    pub(super) fn add_defaults(&mut self, signature: &'a OpSignature) {
        for attr in &signature.attrs {
            if let Some(default) = &attr.default {
                self.offer(&attr.name, default.clone());
            }
        }
    }

    pub(super) fn attrs(&self) -> Attrs {
        let entries = self.0.iter();
        entries
            .map(|(&name, value)| (name, value.clone()))
            .collect()
    }

    fn offer(&mut self, name: &'a str, value: AttrValue) {
        self.0.entry(name).or_insert(value);
    }

    fn infer(&mut self, arg: &'a ArgSignature, types: &[DType]) {
        if let Some(name) = &arg.length_attr {
            self.offer(name, AttrValue::Int(types.len() as i64));
        }
        match (&arg.dtype, types.first()) {
            (ArgType::ListAttr(name), _) => self.offer(name, types.to_vec().into()),
            (ArgType::Attr(name), Some(&first)) => self.offer(name, first.into()),
            _ => {}
        }
    }
}

/// The attribute that gives a list's length.
fn length_attr(arg: &ArgSignature) -> Option<&String> {
    match &arg.dtype {
        ArgType::ListAttr(name) => Some(name),
        _ => arg.length_attr.as_ref(),
    }
}
