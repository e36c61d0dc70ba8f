//! Which ops have kernels, and for which types.

use std::collections::BTreeSet;
use std::sync::Arc;

use millrace_graph::{AttrKind, AttrValue, Attrs};
use millrace_proto::attr_value::{ListValue, Value};
use millrace_proto::{KernelDef, kernel_def};
use millrace_tensor::{DType, Result, bail};

use crate::{PluginKernel, Registry};

/// The one kind of device that kernels run on.
pub(crate) const DEVICE_TYPE: &str = "CPU";

impl Registry {
    /// Each type attribute of `op` that cannot have every type, with those that both its signature
    /// and its kernel take. `None` if the op has no kernel.
    pub fn kernel_types(&self, op: &str) -> Option<Vec<(String, Vec<DType>)>> {
        let definition = self.definition(op).filter(|op| op.prepare.is_some())?;
        let signature = self.ops().signature(op).ok()?;
        let type_attrs =
            (signature.attrs.iter()).filter(|attr| attr.r#type.kind == AttrKind::DType);
        let limited = type_attrs.filter_map(|attr| {
            let mut types = match &attr.allowed {
                Some(AttrValue::DTypes(allowed)) => allowed.to_vec(),
                _ => DType::ALL.to_vec(),
            };
            for (_, taken) in
                (definition.constraints.iter()).filter(|(name, _)| *name == &*attr.name)
            {
                types.retain(|dtype| taken.contains(dtype));
            }
            types.sort_unstable();
            types.dedup();
            (types.len() < DType::ALL.len()).then(|| (attr.name.to_string(), types))
        });
        Some(limited.collect())
    }

    /// The kernels of `op` as TensorFlow describes them, the built-in one first.
    pub fn kernel_defs(&self, op: &str) -> Vec<KernelDef> {
        let by_op = self.plugins.by_op.read_recursive();
        let plugged = (by_op.get(op).into_iter().flatten()).map(|k| k.definition.clone());
        self.built_in_def(op).into_iter().chain(plugged).collect()
    }

    /// Every kernel, in the order of the ops' names.
    pub fn all_kernel_defs(&self) -> Vec<KernelDef> {
        let mut ops: BTreeSet<String> = self.kernel_names().map(String::from).collect();
        ops.extend(self.plugins.by_op.read_recursive().keys().cloned());
        ops.iter().flat_map(|op| self.kernel_defs(op)).collect()
    }

    fn built_in_def(&self, op: &str) -> Option<KernelDef> {
        let constraint = |(name, types): (String, Vec<DType>)| {
            let r#type = types.into_iter().map(DType::number).collect();
            let value = Some(Value::List(ListValue {
                r#type,
                ..ListValue::default()
            }));
            kernel_def::AttrConstraint {
                name,
                allowed_values: Some(millrace_proto::AttrValue { value }),
            }
        };
        Some(KernelDef {
            op: op.to_owned(),
            device_type: DEVICE_TYPE.to_owned(),
            constraint: self.kernel_types(op)?.into_iter().map(constraint).collect(),
            ..KernelDef::default()
        })
    }

    /// Fails with `NotFound` unless `op` has a kernel for this kind of device and the types in `attrs`.
    pub fn check_kernel(&self, op: &str, device_type: &str, attrs: &Attrs) -> Result<()> {
        let serves = |kernel: &Arc<PluginKernel>| {
            kernel.definition.device_type == device_type && kernel.takes(attrs)
        };
        if (self.plugins.by_op.read_recursive().get(op)).is_some_and(|all| all.iter().any(serves)) {
            return Ok(());
        }
        let Some(limits) = self.kernel_types(op).filter(|_| device_type == DEVICE_TYPE) else {
            bail!(
                NotFound,
                "No registered '{op}' OpKernel for {device_type} devices"
            );
        };
        for (attr, taken) in limits {
            let given = attrs
                .dtype(&attr)
                .into_iter()
                .chain(attrs.dtypes(&attr).unwrap_or_default().iter().copied());
            if let Some(dtype) = given.into_iter().find(|dtype| !taken.contains(dtype)) {
                bail!(NotFound, "No registered '{op}' OpKernel for {attr}={dtype}");
            }
        }
        Ok(())
    }
}
