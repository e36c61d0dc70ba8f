//! Kernels that are registered while the process runs, and the choice among an op's kernels.
//!
//! The built-in table never changes, so it is read without a lock. What plugins add stands beside
//! it, and is consulted only when a node is lowered.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use millrace_graph::{AddedOp, AttrValue, Attrs, GRAPH_DEF_VERSION};
use millrace_proto::attr_value::Value;
use millrace_proto::{KernelDef, kernel_def::AttrConstraint};
use millrace_tensor::{DType, Result, bail};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use crate::kernel_list::DEVICE_TYPE;
use crate::registry::Definition;
use crate::{Flow, Kernel, Registry, Setup};

/// The attribute with which a node asks for the kernel of that label.
const LABEL_ATTR: &str = "_kernel";

/// The device type of a kernel that serves wherever the device has none of its own.
const ANY_DEVICE: &str = "DEFAULT";

/// What [`Prepare`](crate::Prepare) is to a built-in op.
pub type PreparePlugin =
    Box<dyn Fn(&mut Setup<'_>, &Origin) -> Result<Box<dyn Kernel>> + Send + Sync>;

/// A kernel from a plugin.
pub struct PluginKernel {
    /// Its op, and the nodes that it serves.
    pub definition: KernelDef,
    /// Whether its outputs may be [pending](crate::Outputs::pending).
    pub may_wait: bool,
    /// Its first phase.
    pub prepare: PreparePlugin,
}

/// What a plugin may ask about its node, and plans otherwise forget.
#[derive(Clone)]
pub struct Origin {
    /// The inputs, as a `NodeDef` names them.
    pub inputs: Vec<String>,
    /// The device that the node asked for.
    pub device: String,
    /// The producer of its graph.
    pub graph_version: i32,
}

impl Default for Origin {
    fn default() -> Self {
        Self {
            inputs: Vec::new(),
            device: String::new(),
            graph_version: GRAPH_DEF_VERSION,
        }
    }
}

/// Ops and kernels that enter the registries together or not at all.
#[derive(Clone, Default)]
pub struct Additions {
    /// New ops.
    pub ops: Vec<AddedOp>,
    /// Kernels for any op, even one that is not defined yet.
    pub kernels: Vec<Arc<PluginKernel>>,
}

#[derive(Default)]
pub(crate) struct PluginKernels {
    pub(crate) by_op: RwLock<FxHashMap<String, Vec<Arc<PluginKernel>>>>,
    revision: AtomicU64,
}

impl PluginKernel {
    pub(crate) fn takes(&self, attrs: &Attrs) -> bool {
        let label = attrs.bytes(LABEL_ATTR).unwrap_or_default();
        label == self.definition.label.as_bytes()
            && (self.definition.constraint.iter()).all(|constraint| {
                let allowed = |dtype: &DType| allowed_types(constraint).any(|t| t == *dtype);
                match attrs.get(&constraint.name) {
                    Some(AttrValue::DType(dtype)) => allowed(dtype),
                    Some(AttrValue::DTypes(dtypes)) => dtypes.iter().all(allowed),
                    other => matches!(other, Some(AttrValue::EmptyList)),
                }
            })
    }

    /// Orders the kernels that take a node; `None` for one of a device that we lack.
    fn rank(&self) -> Option<(bool, i32)> {
        let KernelDef {
            device_type,
            priority,
            ..
        } = &self.definition;
        [DEVICE_TYPE, ANY_DEVICE]
            .contains(&device_type.as_str())
            .then(|| (device_type == DEVICE_TYPE, *priority))
    }

    fn describe(&self) -> String {
        let mut text = format!("device {}", self.definition.device_type);
        for constraint in &self.definition.constraint {
            let types: Vec<_> = allowed_types(constraint).map(DType::name).collect();
            text += &format!(" {}={}", constraint.name, types.join("|"));
        }
        if !self.definition.label.is_empty() {
            text += &format!(" label '{}'", self.definition.label);
        }
        text
    }
}

fn allowed_types(constraint: &AttrConstraint) -> impl Iterator<Item = DType> {
    let numbers = match constraint.allowed_values.as_ref().map(|v| &v.value) {
        Some(Some(Value::List(list))) => &list.r#type[..],
        _ => &[],
    };
    numbers.iter().filter_map(|&n| DType::from_number(n).ok())
}

impl Registry {
    /// Registers all of `additions`, or fails and changes nothing. Graphs, sessions and eager
    /// contexts that already exist see them too.
    pub fn add(&self, additions: &Additions) -> Result<()> {
        self.check(additions)?;
        // Locked first, so that whoever sees one of the ops finds its kernels.
        let mut by_op = self.plugins.by_op.write();
        self.ops().add(&additions.ops)?;
        for kernel in &additions.kernels {
            let kernels = by_op.entry(kernel.definition.op.clone()).or_default();
            kernels.push(kernel.clone());
            self.plugins.revision.fetch_add(1, Ordering::Release);
        }
        Ok(())
    }

    /// Fails as [`Self::add`] would, but adds nothing.
    pub fn check(&self, additions: &Additions) -> Result<()> {
        for kernel in &additions.kernels {
            let op = &kernel.definition.op;
            let flow = self.definition(op).and_then(|built_in| built_in.flow);
            if kernel.rank().is_some() && flow.is_some_and(|flow| flow != Flow::Irregular) {
                bail!(
                    Unimplemented,
                    "{op} steers the executor, so a plugin cannot replace its kernel"
                );
            }
        }
        self.ops().check(&additions.ops)
    }

    /// Changes whenever a kernel is added, which puts earlier plans out of date.
    #[inline]
    pub fn revision(&self) -> u64 {
        self.plugins.revision.load(Ordering::Acquire)
    }

    /// The definition for a node of `op`, unless that is simply the built-in one. A built-in kernel
    /// has priority 0, loses a tie, and answers to any label.
    pub(crate) fn plugin_definition(&self, op: &str, attrs: &Attrs) -> Option<Definition> {
        let by_op = self.plugins.by_op.read_recursive();
        let kernels = by_op.get(op)?;
        let takers = || (kernels.iter()).filter(|k| k.rank().is_some() && k.takes(attrs));
        let best = takers().max_by_key(|kernel| kernel.rank());
        let yields = |kernel: &Arc<PluginKernel>| {
            kernel.definition.label.is_empty() && kernel.rank() < Some((true, 0))
        };
        let built_in = self.definition(op).and_then(|op| op.kernel_for(attrs));
        if built_in.is_some() && best.is_none_or(yields) {
            return None;
        }
        let refuse = |why: String| Definition {
            refusal: Some(why),
            ..Definition::default()
        };
        Some(match best {
            Some(best) if takers().filter(|k| k.rank() == best.rank()).count() > 1 => {
                let priority = best.definition.priority;
                refuse(format!(
                    " with {attrs}, because multiple kernels match at priority {priority}"
                ))
            }
            Some(best) => Definition {
                flow: best.may_wait.then_some(Flow::Irregular),
                plugin: Some((best.clone(), Origin::default())),
                ..Definition::default()
            },
            None => {
                let offers: Vec<_> = kernels.iter().map(|kernel| kernel.describe()).collect();
                refuse(format!(
                    " with {attrs} on the CPU, which is Millrace's only device (plugins offer: {})",
                    offers.join(", ")
                ))
            }
        })
    }
}
