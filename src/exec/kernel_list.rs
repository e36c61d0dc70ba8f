//! Which ops have kernels, and for which types.

use millrace_graph::{AttrKind, AttrValue, Attrs};
use millrace_proto::attr_value::{ListValue, Value};
use millrace_proto::{KernelDef, kernel_def};
use millrace_tensor::{DType, Result, bail};

use crate::Registry;

/// The one kind of device that kernels run on.
const DEVICE_TYPE: &str = "CPU";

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

    /// The kernel of `op` as TensorFlow describes one.
    pub fn kernel_def(&self, op: &str) -> Option<KernelDef> {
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
