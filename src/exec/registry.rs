//! What each op means: its kernel, its shape rule, and how the planner may treat it.

use std::sync::{Arc, OnceLock};

use millrace_graph::{Attrs, OpRegistry, ShapeRule};
use millrace_tensor::{DType, Result};
use rustc_hash::FxHashMap;

use crate::evaluator::Evaluator;
use crate::plugin::PluginKernels;
use crate::{Kernel, Origin, PluginKernel, Rewrite, Rule, Setup};

/// The first phase of an op: checks the attributes, packs or chooses, and returns the kernel.
pub type Prepare = fn(&mut Setup<'_>) -> Result<Box<dyn Kernel>>;

/// Why an op cannot be a step in a flat list. A plan with such an op runs as dataflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Its outputs may be [pending](crate::Outputs::pending) or [dead](crate::Outputs::only).
    Irregular,
    /// It runs even if it is dead, and then has no input.
    Send,
    /// Its second input chooses which of two outputs is live.
    Switch,
    /// It runs once its control inputs have, even if they are dead.
    Trigger,
    /// It runs as soon as one input is live.
    Merge,
    /// Its output goes into the loop named by `frame_name`; into every iteration if `is_constant`.
    Enter,
    /// Its output goes out of the loop.
    Exit,
    /// Its output goes to the loop's next iteration.
    NextIteration,
}

/// All that is registered for one op.
#[derive(Clone, Default)]
pub(crate) struct Definition {
    pub(crate) prepare: Option<Prepare>,
    pub(crate) shape: Option<ShapeRule>,
    pub(crate) simplify: Option<Rule>,
    pub(crate) flow: Option<Flow>,
    pub(crate) callee: Option<&'static str>,
    pub(crate) bodies: &'static [&'static str],
    pub(crate) only_reads: bool,
    pub(crate) spares_variables: bool,
    pub(crate) reads_files: bool,
    pub(crate) constraints: Vec<(&'static str, &'static [DType])>,
    /// The plugin's kernel that was chosen for one node, in a definition of that node's own.
    pub(crate) plugin: Option<(Arc<PluginKernel>, Origin)>,
    /// Why no plugin's kernel was chosen for the node, as words that follow the op's name.
    pub(crate) refusal: Option<String>,
}

impl Definition {
    /// The kernel for these attributes, if there is one.
    pub(crate) fn kernel_for(&self, attrs: &Attrs) -> Option<Prepare> {
        self.prepare.filter(|_| self.refused_type(attrs).is_none())
    }

    /// If there is no kernel for these attributes, the words that follow the op's name to say why.
    pub(crate) fn why_no_kernel(&self, attrs: &Attrs) -> Option<String> {
        if let Some((attr, dtype)) = self.refused_type(attrs) {
            return Some(format!(" with {attr}={dtype}"));
        }
        (self.prepare.is_none() && self.plugin.is_none())
            .then(|| self.refusal.clone().unwrap_or_default())
    }

    /// The first type attribute whose value the kernel does not take.
    fn refused_type(&self, attrs: &Attrs) -> Option<(&'static str, DType)> {
        self.constraints.iter().find_map(|&(attr, allowed)| {
            let dtype = attrs.dtype(attr).ok()?;
            (!allowed.contains(&dtype)).then_some((attr, dtype))
        })
    }
}

/// The ops and rewrites that a runtime knows.
#[derive(Default)]
pub struct Registry {
    /// Made from `definitions` on first use.
    ops: OnceLock<Arc<OpRegistry>>,
    definitions: FxHashMap<&'static str, Arc<Definition>>,
    rewrites: Vec<Rewrite>,
    pub(crate) plugins: Arc<PluginKernels>,
}

impl Registry {
    /// Starts or continues the registration of an op.
    pub fn op(&mut self, name: &'static str) -> OpEntry<'_> {
        self.ops.take();
        OpEntry {
            definition: Arc::make_mut(self.definitions.entry(name).or_default()),
        }
    }

    /// Adds a rewrite, which runs after those already added.
    pub fn rewrite(&mut self, rewrite: Rewrite) {
        self.rewrites.push(rewrite);
    }

    /// The signatures and shape rules, which graphs use too.
    pub fn ops(&self) -> &Arc<OpRegistry> {
        self.ops.get_or_init(|| {
            let mut ops = OpRegistry::new();
            for (&name, definition) in &self.definitions {
                if let Some(rule) = definition.shape {
                    ops.set_shape_rule(name, rule);
                }
            }
            let kernels = Self {
                definitions: self.definitions.clone(),
                plugins: self.plugins.clone(),
                ..Self::default()
            };
            ops.set_constant_evaluator(Box::new(Evaluator::new(kernels)));
            Arc::new(ops)
        })
    }

    /// The names of the ops that have a built-in kernel, in no order.
    pub fn kernel_names(&self) -> impl Iterator<Item = &'static str> {
        self.definitions
            .iter()
            .filter_map(|(&name, op)| op.prepare.map(|_| name))
    }

    pub(crate) fn definition(&self, op: &str) -> Option<&Arc<Definition>> {
        self.definitions.get(op)
    }

    /// The definition for a node of `op` with these attributes, which may be a plugin's.
    pub(crate) fn choose(&self, op: &str, attrs: &Attrs) -> Option<Arc<Definition>> {
        (self.plugin_definition(op, attrs).map(Arc::new)).or_else(|| self.definition(op).cloned())
    }

    pub(crate) fn rewrites(&self) -> &[Rewrite] {
        &self.rewrites
    }
}

/// One op's registration, filled in by a chain of calls.
pub struct OpEntry<'a> {
    definition: &'a mut Definition,
}

impl OpEntry<'_> {
    /// The kernel.
    pub fn kernel(&mut self, prepare: Prepare) -> &mut Self {
        self.definition.prepare = Some(prepare);
        self
    }

    /// Limits the kernel to these values of a type attribute.
    pub fn types(&mut self, attr: &'static str, allowed: &'static [DType]) -> &mut Self {
        self.definition.constraints.push((attr, allowed));
        self
    }

    /// The shape rule. The planner trusts it: a size that it gives must be the kernel's whenever
    /// the kernel succeeds.
    pub fn shape(&mut self, rule: ShapeRule) -> &mut Self {
        self.definition.shape = Some(rule);
        self
    }

    /// A rule that may replace the node with something simpler, given the facts about its inputs
    /// and outputs. Folding a node whose inputs are all constant needs none.
    pub fn simplify(&mut self, rule: Rule) -> &mut Self {
        self.definition.simplify = Some(rule);
        self
    }

    /// Declares that the op writes no resource, so variables that it reads can be frozen, and it
    /// need not run when its outputs are unused.
    pub fn only_reads(&mut self) -> &mut Self {
        self.definition.only_reads = true;
        self.spares_variables()
    }

    /// Declares that the resources which the op writes are not variables, so those can be frozen.
    pub fn spares_variables(&mut self) -> &mut Self {
        self.definition.spares_variables = true;
        self
    }

    /// Declares that the outputs depend on files, so that the op is never folded, although its
    /// signature calls it stateless.
    pub fn reads_files(&mut self) -> &mut Self {
        self.definition.reads_files = true;
        self.only_reads()
    }

    /// Declares that the op does nothing but call the function in this attribute, so that it can
    /// be inlined.
    pub fn calls(&mut self, attr: &'static str) -> &mut Self {
        self.definition.callee = Some(attr);
        self
    }

    /// Names the attributes whose functions are planned with the node, as its bodies.
    pub fn bodies(&mut self, attrs: &'static [&'static str]) -> &mut Self {
        self.definition.bodies = attrs;
        self
    }

    /// Declares that the op needs the dataflow executor.
    pub fn flow(&mut self, flow: Flow) -> &mut Self {
        self.definition.flow = Some(flow);
        self
    }
}
