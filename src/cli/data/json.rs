//! Tensors as nested JSON lists, spelled as TensorFlow Serving spells them.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use millrace_session::Port;
use millrace_tensor::{DType, Tensor};
use serde_json::{Map, Value, json};

use super::scalar::{Scalar, element, shortest, tensor_of};
use super::{Given, Wanted};

/// The only key of an object that stands for bytes which are not text.
const BYTES: &str = "b64";

/// Reads one input's value, an object of inputs by name, or a list of such objects for a batch.
pub fn read<'a>(text: &str, wanted: &Wanted<'a>) -> Result<Given<'a>> {
    let mut value: Value = serde_json::from_str(text).context(
        match text.contains("NaN") || text.contains("Infinity") {
            true => "it is not valid JSON, in which NaN and Infinity need quotes",
            false => "it is not valid JSON",
        },
    )?;
    // The wrappers of a request to TensorFlow Serving.
    for wrapper in ["instances", "inputs"] {
        if wanted.0.iter().all(|port| port.name != wrapper)
            && let Some(inner) = value.get_mut(wrapper)
        {
            value = inner.take();
            break;
        }
    }
    let is_record = |value: &Value| value.is_object() && value.get(BYTES).is_none();
    let values = match value {
        Value::Object(object) if is_record(&value) => wanted.pick(object.into_iter().collect())?,
        Value::Array(records) if records.first().is_some_and(is_record) => {
            columns(records, wanted)?
        }
        value => vec![(wanted.only()?, value)],
    };
    let tensors = values.into_iter().map(|(port, value)| {
        Ok((
            port,
            tensor(&value, port.dtype).with_context(|| format!("the input '{}'", port.name))?,
        ))
    });
    tensors.collect()
}

fn columns<'a>(mut records: Vec<Value>, wanted: &Wanted<'a>) -> Result<Vec<(&'a Port, Value)>> {
    let keys = records
        .iter()
        .filter_map(Value::as_object)
        .flat_map(Map::keys);
    let keys = std::collections::BTreeSet::from_iter(keys.cloned());
    let keys = wanted.pick(keys.into_iter().map(|key| (key.clone(), key)).collect())?;
    let columns = keys.into_iter().map(|(port, key)| {
        let column = records.iter_mut().enumerate().map(|(index, record)| {
            let value = record.get_mut(&key).map(Value::take);
            value.with_context(|| format!("record {} has no '{key}'", index + 1))
        });
        Ok((port, column.collect::<Result<Value>>()?))
    });
    columns.collect()
}

/// Goes down the lists one level at a time.
fn tensor(value: &Value, dtype: DType) -> Result<Tensor> {
    let (mut level, mut dims) = (vec![value], Vec::new());
    while let Some(Value::Array(first)) = level.first() {
        let mut below = Vec::new();
        for (index, value) in level.iter().enumerate() {
            match value.as_array().filter(|list| list.len() == first.len()) {
                Some(list) => below.extend(list),
                None => bail!(
                    "{} is not a list of {} like the first. Pad the lists to one length",
                    element(&dims, index),
                    first.len()
                ),
            }
        }
        dims.push(first.len());
        level = below;
    }
    let place = |index| element(&dims, index);
    let values = level
        .iter()
        .enumerate()
        .map(|(index, value)| scalar(value, dtype).with_context(|| place(index)));
    tensor_of(
        dtype,
        &dims,
        values.collect::<Result<Vec<_>>>()?.into_iter(),
        &place,
    )
}

fn scalar(value: &Value, dtype: DType) -> Result<Scalar> {
    Ok(match value {
        Value::Bool(value) => Scalar::Bool(*value),
        Value::Number(number) => (number.as_i128().map(Scalar::Int))
            .or(number.as_f64().map(Scalar::Float))
            .context("it is not a number")?,
        Value::String(text) if dtype == DType::String => Scalar::Bytes(text.clone().into()),
        // JSON has no other way to write "NaN", "Infinity" or, for JavaScript, a large integer.
        Value::String(text) => {
            Scalar::parse(text).with_context(|| format!("{text:?} is not a number"))?
        }
        Value::Object(object) => {
            let encoded = object.get(BYTES).and_then(Value::as_str);
            let encoded = encoded.context("it is an object, where a number or text is expected")?;
            Scalar::Bytes(
                BASE64_STANDARD
                    .decode(encoded)
                    .context("it is not base64")?,
            )
        }
        Value::Array(_) => bail!("it is a list, unlike the first. Nest all lists equally deep"),
        Value::Null => bail!("it is null. Give a value, or \"NaN\" for a float"),
    })
}

/// An object with each tensor's nested lists under its name.
pub fn write(outputs: &[(&str, &Tensor)]) -> Result<Value> {
    let entries = outputs
        .iter()
        .map(|&(name, tensor)| Ok((name, nested(tensor)?)));
    entries.collect()
}

fn nested(tensor: &Tensor) -> Result<Value> {
    /// An empty tensor's shape can ask for any number of empty lists.
    const MOST_EMPTY_LISTS: usize = 1 << 24;
    let mut level: Vec<_> = shortest(tensor)?.map(leaf).collect();
    let dims = tensor.shape();
    for axis in (0..dims.len()).rev() {
        let lists = dims[..axis].iter().product();
        ensure!(
            !tensor.is_empty() || lists <= MOST_EMPTY_LISTS,
            "the shape {dims} is too large for JSON"
        );
        let mut items = level.into_iter();
        level = (0..lists)
            .map(|_| items.by_ref().take(dims[axis]).collect())
            .collect();
    }
    Ok(level.pop().unwrap_or_default())
}

fn leaf(scalar: Scalar) -> Value {
    let float = |value: f64| match value {
        f64::INFINITY => json!("Infinity"),
        f64::NEG_INFINITY => json!("-Infinity"),
        _ if value.is_nan() => json!("NaN"),
        _ => json!(value),
    };
    match scalar {
        Scalar::Bool(value) => json!(value),
        Scalar::Int(value) => json!(value),
        Scalar::Float(value) => float(value),
        Scalar::Complex(real, imaginary) => json!([float(real), float(imaginary)]),
        Scalar::Bytes(bytes) => match String::from_utf8(bytes) {
            Ok(text) => json!(text),
            Err(error) => json!({BYTES: BASE64_STANDARD.encode(error.as_bytes())}),
        },
    }
}
