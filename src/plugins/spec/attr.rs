//! `name: type`, which `>= minimum` and then `= default` may follow.

use millrace_graph::{AttrKind, AttrType, AttrValue};
use millrace_proto::op_def::AttrDef;
use millrace_proto::{Bytes, from_text};
use millrace_tensor::DType::{self, *};
use millrace_tensor::{Result, ensure, error};

use super::text::{Text, dtype_named};

const REAL: &[DType] = &[F32, F64, I32, U8, I16, I8, I64, BF16, U16, F16, U32, U64];
const QUANTIZED: &[DType] = &[QI8, QU8, QI32, QI16, QU16];

/// The types that a word such as `numbertype` stands for.
fn family(name: &str) -> Option<Vec<DType>> {
    let mut types = match name {
        "numbertype" | "numerictype" => [REAL, QUANTIZED, &[Complex64, Complex128]].concat(),
        "realnumbertype" | "realnumerictype" => REAL.to_vec(),
        "quantizedtype" => QUANTIZED.to_vec(),
        _ => return None,
    };
    types.sort_unstable();
    Some(types)
}

pub(super) fn parse(spec: &str) -> Result<AttrDef> {
    let mut text = Text::new(spec);
    let name = text.word("a name")?;
    ensure!(dtype_named(name).is_none(), "'{name}' names a data type");
    text.expect(":")?;
    let is_list = text.open("list");
    let (kind, allowed_values) = item(&mut text)?;
    if is_list {
        text.expect(")")?;
    }
    let r#type = AttrType { kind, is_list };
    let has_minimum = (is_list || kind == AttrKind::Int) && text.skip(">=");
    let minimum = if has_minimum { text.integer()? } else { 0 };
    ensure!(!is_list || minimum >= 0, "a length cannot be {minimum}");
    let default_value = text.skip("=").then(|| value(r#type, text.rest()));
    text.finish()?;
    Ok(AttrDef {
        name: name.into(),
        r#type: r#type.to_string(),
        default_value: default_value.transpose()?,
        has_minimum,
        minimum,
        allowed_values,
        ..AttrDef::default()
    })
}

/// The kind of the value or of each of its items, and the encoded list of those allowed.
fn item(text: &mut Text<'_>) -> Result<(AttrKind, Option<Bytes>)> {
    if text.skip("{") {
        return choices(text);
    }
    let word = text.word("a type")?;
    if let Some(types) = family(word) {
        return Ok((AttrKind::DType, Some(AttrValue::from(types).encode()?)));
    }
    let r#type = AttrType::parse(word)
        .ok_or_else(|| error!(InvalidArgument, "an attr cannot have the type '{word}'"))?;
    Ok((r#type.kind, None))
}

/// What stands between braces: strings, or types.
fn choices(text: &mut Text<'_>) -> Result<(AttrKind, Option<Bytes>)> {
    let (mut strings, mut types) = (Vec::new(), Vec::new());
    loop {
        if let Some(string) = text.quoted() {
            strings.push(string);
        } else {
            let word = text.word("a data type or a string")?;
            let named = family(word).or_else(|| Some(vec![dtype_named(word)?]));
            types.extend(named.ok_or_else(|| error!(InvalidArgument, "unknown type '{word}'"))?);
        }
        if !text.skip(",") {
            text.expect("}")?;
            break;
        }
        if text.skip("}") {
            break;
        }
    }
    if strings.is_empty() {
        return Ok((AttrKind::DType, Some(AttrValue::from(types).encode()?)));
    }
    ensure!(types.is_empty(), "the choices mix strings and types");
    let (kind, is_list) = (AttrKind::String, true);
    let list = format!("[{}]", strings.join(","));
    Ok((kind, Some(value(AttrType { kind, is_list }, &list)?)))
}

/// Encodes a value that is written in the text format of protocol buffers.
fn value(r#type: AttrType, text: &str) -> Result<Bytes> {
    let field = match r#type.kind {
        AttrKind::String => "s",
        AttrKind::Int => "i",
        AttrKind::Float => "f",
        AttrKind::Bool => "b",
        AttrKind::DType => "type",
        AttrKind::Shape => "shape",
        AttrKind::Tensor => "tensor",
        AttrKind::Function => "func",
    };
    let mut message = format!("{field}: {text}");
    if r#type.is_list {
        ensure!(
            text.starts_with('[') && text.ends_with(']'),
            "a list must stand in square brackets"
        );
        message = format!("list {{ {message} }}");
    }
    let encoded = from_text("AttrValue", message.as_bytes())?;
    ensure!(
        AttrValue::decode(encoded.clone())?.has_type(r#type),
        "{text} is not a valid {type}"
    );
    Ok(encoded)
}
