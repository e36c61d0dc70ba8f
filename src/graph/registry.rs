//! The ops that graphs may use.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use millrace_proto::{Message, OpList};
use millrace_tensor::{Result, bail, error};
use parking_lot::RwLock;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{AnyShapeRule, ConstantEvaluator, OpSignature, ShapeRule, op_table};

/// An op that is not one of TensorFlow's.
#[derive(Clone)]
pub struct AddedOp {
    /// What it takes and gives.
    pub signature: Arc<OpSignature>,
    /// Its shape rule, which lasts as long as the process, like the plugin that it is from.
    pub shape_rule: Option<&'static AnyShapeRule>,
}

/// Every op's signature, and the shape rules of those that have one.
#[derive(Default)]
pub struct OpRegistry {
    shape_rules: FxHashMap<&'static str, ShapeRule>,
    evaluator: Option<Box<dyn ConstantEvaluator>>,
    /// Searched last, so that finding one of TensorFlow's ops takes no lock.
    added: RwLock<BTreeMap<Arc<str>, AddedOp>>,
}

impl OpRegistry {
    /// All of TensorFlow's ops, with no shape rules yet.
    pub fn new() -> OpRegistry {
        OpRegistry::default()
    }

    /// The signature of the op `name`.
    pub fn signature(&self, name: &str) -> Result<Arc<OpSignature>> {
        match op_table::find(name) {
            Some(op) => op.signature(),
            None => (self.added.read().get(name).map(|op| op.signature.clone()))
                .ok_or_else(|| error!(NotFound, "Op type not registered '{name}'")),
        }
    }

    /// Whether there is an op called `name`.
    pub fn contains(&self, name: &str) -> bool {
        op_table::find(name).is_some() || self.added.read().contains_key(name)
    }

    /// Every op's definition, as an encoded `OpList`: TensorFlow's, and then those that were added.
    pub fn op_list(&self) -> Bytes {
        let added = self.added.read();
        if added.is_empty() {
            return Bytes::from_static(op_table::OP_LIST);
        }
        let op = (added.values().map(|op| op.signature.definition().clone())).collect();
        // Two messages, one after the other, read as one with both lists.
        [op_table::OP_LIST, &OpList { op }.encode_to_vec()]
            .concat()
            .into()
    }

    /// Adds all of `ops`, or none if a name is taken.
    pub fn add(&self, ops: &[AddedOp]) -> Result<()> {
        let mut added = self.added.write();
        check_names(ops, |name| added.contains_key(name))?;
        added.extend(ops.iter().map(|op| (op.signature.name.clone(), op.clone())));
        Ok(())
    }

    /// Fails as [`Self::add`] would, but adds nothing.
    pub fn check(&self, ops: &[AddedOp]) -> Result<()> {
        check_names(ops, |name| self.added.read().contains_key(name))
    }

    /// Sets how the output shapes of `op` follow from its inputs.
    pub fn set_shape_rule(&mut self, op: &'static str, rule: ShapeRule) {
        self.shape_rules.insert(op, rule);
    }

    /// The shape rule of `op`. An op without one has outputs of unknown shape.
    pub fn shape_rule(&self, op: &str) -> Option<&AnyShapeRule> {
        match self.shape_rules.get(op) {
            Some(rule) => Some(rule),
            None => self.added.read().get(op)?.shape_rule,
        }
    }

    /// Lets shape inference see values that are computed from constants.
    pub fn set_constant_evaluator(&mut self, evaluator: Box<dyn ConstantEvaluator>) {
        self.evaluator = Some(evaluator);
    }

    pub(crate) fn constant_evaluator(&self) -> Option<&dyn ConstantEvaluator> {
        self.evaluator.as_deref()
    }
}

fn check_names(ops: &[AddedOp], was_added: impl Fn(&str) -> bool) -> Result<()> {
    let mut names = FxHashSet::default();
    for name in ops.iter().map(|op| &op.signature.name) {
        if op_table::find(name).is_some() || was_added(name) || !names.insert(name) {
            bail!(AlreadyExists, "Op with name {name} is already registered");
        }
    }
    Ok(())
}
