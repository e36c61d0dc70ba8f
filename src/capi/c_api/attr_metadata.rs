//! Which attributes an operation has, and their types and sizes.

use std::ffi::{c_char, c_int, c_uchar};

use millrace_graph::{AttrKind, AttrValue, Node};
use millrace_tensor::{Result, ResultExt, bail, error};

use super::graph::{TF_Operation, position};
use super::tensor_shape::c_rank;
use crate::boundary::{guard, text, write_items};
use crate::tf_attrtype::TF_AttrType;
use crate::tf_status::TF_Status;

/// What a caller must know to read an attribute.
#[repr(C)]
pub struct TF_AttrMetadata {
    /// 1 if the value is a list, otherwise 0.
    pub is_list: c_uchar,
    /// The length of a list, otherwise -1.
    pub list_size: i64,
    /// The type of the value, or of a list's items.
    pub r#type: TF_AttrType,
    /// The bytes of a string, or the rank of a shape (-1 if unknown). For a list of either that is not
    /// empty, the sum over its items. Otherwise -1.
    pub total_size: i64,
}

impl From<AttrKind> for TF_AttrType {
    fn from(kind: AttrKind) -> Self {
        match kind {
            AttrKind::String => Self::TF_ATTR_STRING,
            AttrKind::Int => Self::TF_ATTR_INT,
            AttrKind::Float => Self::TF_ATTR_FLOAT,
            AttrKind::Bool => Self::TF_ATTR_BOOL,
            AttrKind::DType => Self::TF_ATTR_TYPE,
            AttrKind::Shape => Self::TF_ATTR_SHAPE,
            AttrKind::Tensor => Self::TF_ATTR_TENSOR,
            AttrKind::Function => Self::TF_ATTR_FUNC,
        }
    }
}

pub(crate) fn total_size_of(value: &AttrValue) -> i64 {
    match value {
        AttrValue::String(string) => string.len() as i64,
        AttrValue::Strings(strings) => strings.iter().map(|string| string.len() as i64).sum(),
        AttrValue::Shape(shape) => c_rank(shape).into(),
        AttrValue::Shapes(shapes) => shapes
            .iter()
            .map(|shape| i64::from(c_rank(shape).max(0)))
            .sum(),
        _ => -1,
    }
}

fn metadata(node: &Node, name: &str) -> Result<TF_AttrMetadata> {
    let value = node.attrs().require(name)?;
    let declared = || node.signature().attr(name).map(|attr| attr.r#type.kind);
    let r#type = match (value, value.kind().or_else(declared)) {
        (AttrValue::Placeholder(_), _) => TF_AttrType::TF_ATTR_PLACEHOLDER,
        (AttrValue::Invalid(_), _) => bail!(InvalidArgument, "attr '{name}' has {value}"),
        (_, Some(kind)) => kind.into(),
        // An empty list that the op does not define is a list of any type.
        (_, None) => TF_AttrType::TF_ATTR_STRING,
    };
    Ok(TF_AttrMetadata {
        is_list: value.list_len().is_some().into(),
        list_size: value.list_len().map_or(-1, |length| length as i64),
        r#type,
        total_size: total_size_of(value),
    })
}

fn name_at(node: &Node, i: c_int) -> Result<&str> {
    let entry = node.attrs().iter().nth(position(i)?);
    entry.map(|(name, _)| name).ok_or_else(|| {
        error!(
            OutOfRange,
            "operation '{}' has no attr number {i}",
            node.name()
        )
    })
}

/// The type and size of an attribute.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrMetadata(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> TF_AttrMetadata {
    // SAFETY: the caller passes an operation and a name.
    guard(status, || unsafe {
        let name = text(attr_name, "attr_name")?;
        TF_Operation::read(oper, |_, _, node| {
            metadata(node, name).within(|| format!("operation '{}'", node.name()))
        })
    })
    .unwrap_or(TF_AttrMetadata {
        is_list: 0,
        list_size: -1,
        r#type: TF_AttrType::TF_ATTR_STRING,
        total_size: -1,
    })
}

/// The number of attributes, including those that have their default values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetNumAttrs(oper: *mut TF_Operation) -> c_int {
    // SAFETY: the caller passes an operation.
    guard(None, || unsafe {
        TF_Operation::read(oper, |_, _, node| Ok(node.attrs().iter().len() as c_int))
    })
    .unwrap_or_default()
}

/// The length of the name of attribute number `i`, or -1 if there is none. Names are in sorted order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrNameLength(oper: *mut TF_Operation, i: c_int) -> c_int {
    // SAFETY: the caller passes an operation.
    guard(None, || unsafe {
        TF_Operation::read(oper, |_, _, node| Ok(name_at(node, i)?.len() as c_int))
    })
    .unwrap_or(-1)
}

/// Copies the name of attribute number `i` to `output`, and adds no NUL. `output` needs room for
/// `TF_OperationGetAttrNameLength` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrName(
    oper: *mut TF_Operation,
    i: c_int,
    output: *mut c_char,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, and room for the name.
    guard(status, || unsafe {
        TF_Operation::read(oper, |_, _, node| {
            let name = name_at(node, i)?;
            write_items(output.cast(), name.len(), "output", name.bytes())
        })
    });
}
