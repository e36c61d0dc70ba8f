//! One attribute's value, and its type.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;
use millrace_tensor::{DType, PartialShape, Result, Tensor};

use super::{Attrs, TensorAttr};

/// The value of an attribute. It is cheap to clone, and floats compare by their bits.
///
/// Build lists with `From`, which makes any empty one an [`AttrValue::EmptyList`].
#[derive(Clone, Debug)]
pub enum AttrValue {
    /// Any bytes.
    String(Bytes),
    /// An integer.
    Int(i64),
    /// A real number.
    Float(f32),
    /// A truth value.
    Bool(bool),
    /// A data type.
    DType(DType),
    /// A shape, which may be partly unknown.
    Shape(PartialShape),
    /// A tensor.
    Tensor(TensorAttr),
    /// A function with values for its own attributes.
    Function(FunctionRef),
    /// A list of any type: the wire format does not tell which.
    EmptyList,
    /// A list of strings.
    Strings(Arc<[Bytes]>),
    /// A list of integers.
    Ints(Arc<[i64]>),
    /// A list of real numbers.
    Floats(Arc<[f32]>),
    /// A list of truth values.
    Bools(Arc<[bool]>),
    /// A list of data types.
    DTypes(Arc<[DType]>),
    /// A list of shapes.
    Shapes(Arc<[PartialShape]>),
    /// A list of tensors.
    Tensors(Arc<[TensorAttr]>),
    /// A list of functions.
    Functions(Arc<[FunctionRef]>),
    /// In a function's body, the value of the function's attribute of this name.
    Placeholder(Arc<str>),
    /// An encoded message with no valid value: it is unset, or has an unknown data type, an
    /// impossible shape or a mixed list. No op accepts it, but it survives import and export.
    Invalid(Bytes),
}

/// Names a function, and gives values to its attributes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FunctionRef {
    /// The function's name in the library.
    pub name: Arc<str>,
    /// The values for the function's attributes.
    pub attrs: Attrs,
}

/// What a single value, or each item of a list, is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum AttrKind {
    String,
    Int,
    Float,
    Bool,
    DType,
    Shape,
    Tensor,
    Function,
}

const KIND_NAMES: [(AttrKind, &str); 8] = [
    (AttrKind::String, "string"),
    (AttrKind::Int, "int"),
    (AttrKind::Float, "float"),
    (AttrKind::Bool, "bool"),
    (AttrKind::DType, "type"),
    (AttrKind::Shape, "shape"),
    (AttrKind::Tensor, "tensor"),
    (AttrKind::Function, "func"),
];

/// The type of an attribute, which an op's definition spells like `int` or `list(shape)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttrType {
    /// What the value, or each of its items, is.
    pub kind: AttrKind,
    /// Whether the value is a list.
    pub is_list: bool,
}

impl AttrType {
    /// Reads that spelling.
    pub fn parse(text: &str) -> Option<AttrType> {
        let item = text
            .strip_prefix("list(")
            .and_then(|rest| rest.strip_suffix(')'));
        let (kind, _) = KIND_NAMES
            .iter()
            .find(|(_, name)| *name == item.unwrap_or(text))?;
        Some(AttrType {
            kind: *kind,
            is_list: item.is_some(),
        })
    }
}

impl fmt::Display for AttrType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = KIND_NAMES[self.kind as usize].1;
        if self.is_list {
            write!(f, "list({name})")
        } else {
            f.write_str(name)
        }
    }
}

impl FunctionRef {
    /// Refers to the function `name`, with no attributes.
    pub fn new(name: &str) -> FunctionRef {
        FunctionRef {
            name: name.into(),
            attrs: Attrs::default(),
        }
    }

    fn substitute(&self, bindings: &Attrs) -> Result<FunctionRef> {
        Ok(FunctionRef {
            name: self.name.clone(),
            attrs: self.attrs.substitute(bindings)?,
        })
    }
}

impl AttrValue {
    /// What the value or its items are, unless it is an empty list, a placeholder or invalid.
    pub fn kind(&self) -> Option<AttrKind> {
        Some(match self {
            Self::String(_) | Self::Strings(_) => AttrKind::String,
            Self::Int(_) | Self::Ints(_) => AttrKind::Int,
            Self::Float(_) | Self::Floats(_) => AttrKind::Float,
            Self::Bool(_) | Self::Bools(_) => AttrKind::Bool,
            Self::DType(_) | Self::DTypes(_) => AttrKind::DType,
            Self::Shape(_) | Self::Shapes(_) => AttrKind::Shape,
            Self::Tensor(_) | Self::Tensors(_) => AttrKind::Tensor,
            Self::Function(_) | Self::Functions(_) => AttrKind::Function,
            Self::EmptyList | Self::Placeholder(_) | Self::Invalid(_) => return None,
        })
    }

    /// The number of items, if the value is a list.
    pub fn list_len(&self) -> Option<usize> {
        Some(match self {
            Self::EmptyList => 0,
            Self::Strings(items) => items.len(),
            Self::Ints(items) => items.len(),
            Self::Floats(items) => items.len(),
            Self::Bools(items) => items.len(),
            Self::DTypes(items) => items.len(),
            Self::Shapes(items) => items.len(),
            Self::Tensors(items) => items.len(),
            Self::Functions(items) => items.len(),
            _ => return None,
        })
    }

    /// Whether the value is of type `expected`.
    pub fn has_type(&self, expected: AttrType) -> bool {
        self.list_len().is_some() == expected.is_list
            && (matches!(self, Self::EmptyList) || self.kind() == Some(expected.kind))
    }

    /// The functions that the value names: none, one or a list.
    pub fn function_refs(&self) -> &[FunctionRef] {
        match self {
            Self::Function(function) => std::slice::from_ref(function),
            Self::Functions(functions) => functions,
            _ => &[],
        }
    }

    pub(super) fn has_placeholder(&self) -> bool {
        matches!(self, Self::Placeholder(_))
            || self
                .function_refs()
                .iter()
                .any(|function| function.attrs.has_placeholder())
    }

    pub(super) fn substitute(&self, bindings: &Attrs) -> Result<AttrValue> {
        Ok(match self {
            Self::Placeholder(name) => bindings.require(name)?.clone(),
            Self::Function(function) => Self::Function(function.substitute(bindings)?),
            Self::Functions(functions) => Self::Functions(
                functions
                    .iter()
                    .map(|each| each.substitute(bindings))
                    .collect::<Result<_>>()?,
            ),
            other => other.clone(),
        })
    }
}

impl PartialEq for AttrValue {
    fn eq(&self, other: &AttrValue) -> bool {
        match (self, other) {
            (Self::String(a), Self::String(b)) | (Self::Invalid(a), Self::Invalid(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::DType(a), Self::DType(b)) => a == b,
            (Self::Shape(a), Self::Shape(b)) => a == b,
            (Self::Tensor(a), Self::Tensor(b)) => a == b,
            (Self::Function(a), Self::Function(b)) => a == b,
            (Self::EmptyList, Self::EmptyList) => true,
            (Self::Strings(a), Self::Strings(b)) => a == b,
            (Self::Ints(a), Self::Ints(b)) => a == b,
            (Self::Floats(a), Self::Floats(b)) => bits(a).eq(bits(b)),
            (Self::Bools(a), Self::Bools(b)) => a == b,
            (Self::DTypes(a), Self::DTypes(b)) => a == b,
            (Self::Shapes(a), Self::Shapes(b)) => a == b,
            (Self::Tensors(a), Self::Tensors(b)) => a == b,
            (Self::Functions(a), Self::Functions(b)) => a == b,
            (Self::Placeholder(a), Self::Placeholder(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for AttrValue {}

impl Hash for AttrValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::String(value) | Self::Invalid(value) => value.hash(state),
            Self::Int(value) => value.hash(state),
            Self::Float(value) => value.to_bits().hash(state),
            Self::Bool(value) => value.hash(state),
            Self::DType(value) => value.hash(state),
            Self::Shape(value) => value.hash(state),
            Self::Tensor(value) => value.hash(state),
            Self::Function(value) => value.hash(state),
            Self::EmptyList => {}
            Self::Strings(items) => items.hash(state),
            Self::Ints(items) => items.hash(state),
            Self::Floats(items) => bits(items).for_each(|item| item.hash(state)),
            Self::Bools(items) => items.hash(state),
            Self::DTypes(items) => items.hash(state),
            Self::Shapes(items) => items.hash(state),
            Self::Tensors(items) => items.hash(state),
            Self::Functions(items) => items.hash(state),
            Self::Placeholder(name) => name.hash(state),
        }
    }
}

fn bits(values: &[f32]) -> impl Iterator<Item = u32> {
    values.iter().map(|value| value.to_bits())
}

/// Converts a single value, and a `Vec` of them.
macro_rules! from {
    ($($type:ty => $one:ident, $list:ident;)*) => {$(
        impl From<$type> for AttrValue {
            fn from(value: $type) -> AttrValue {
                AttrValue::$one(value.into())
            }
        }

        impl From<Vec<$type>> for AttrValue {
            fn from(items: Vec<$type>) -> AttrValue {
                if items.is_empty() {
                    return AttrValue::EmptyList;
                }
                AttrValue::$list(items.into_iter().map(Into::into).collect())
            }
        }
    )*};
}

from! {
    Bytes => String, Strings;
    String => String, Strings;
    i64 => Int, Ints;
    f32 => Float, Floats;
    bool => Bool, Bools;
    DType => DType, DTypes;
    PartialShape => Shape, Shapes;
    Tensor => Tensor, Tensors;
    TensorAttr => Tensor, Tensors;
    FunctionRef => Function, Functions;
}

impl From<&str> for AttrValue {
    fn from(text: &str) -> AttrValue {
        text.to_owned().into()
    }
}

impl fmt::Display for FunctionRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.attrs)
    }
}

impl fmt::Display for AttrValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |bytes: &Bytes| format!("\"{}\"", bytes.escape_ascii());
        match self {
            Self::String(value) => f.write_str(&quoted(value)),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::DType(value) => write!(f, "{value}"),
            Self::Shape(value) => write!(f, "{value}"),
            Self::Tensor(_) => f.write_str("a tensor"),
            Self::Function(value) => write!(f, "{value}"),
            Self::EmptyList => f.write_str("[]"),
            Self::Strings(items) => write_list(f, items.iter().map(quoted)),
            Self::Ints(items) => write!(f, "{items:?}"),
            Self::Floats(items) => write!(f, "{items:?}"),
            Self::Bools(items) => write!(f, "{items:?}"),
            Self::DTypes(items) => write_list(f, items.iter()),
            Self::Shapes(items) => write_list(f, items.iter()),
            Self::Tensors(items) => write!(f, "{} tensors", items.len()),
            Self::Functions(items) => write_list(f, items.iter()),
            Self::Placeholder(name) => write!(f, "${name}"),
            Self::Invalid(_) => f.write_str("an unset or invalid value"),
        }
    }
}

pub(super) fn write_list(
    f: &mut fmt::Formatter<'_>,
    items: impl Iterator<Item = impl fmt::Display>,
) -> fmt::Result {
    let items: Vec<String> = items.map(|item| item.to_string()).collect();
    write!(f, "[{}]", items.join(", "))
}
