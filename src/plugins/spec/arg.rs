//! `name: type` or `name: length * type`, perhaps with `Ref(...)` round what follows the colon.

use millrace_proto::op_def::{ArgDef, AttrDef};
use millrace_tensor::{Result, bail, ensure, error};

use super::text::{Text, dtype_named};

/// Also gives a minimum of one to the attribute that sets a list's length, if it has none.
pub(super) fn parse(spec: &str, attrs: &mut [AttrDef]) -> Result<ArgDef> {
    let (mut text, mut arg) = (Text::new(spec), ArgDef::default());
    arg.name = text.word("a name")?.into();
    ensure!(
        !arg.name.contains(|c: char| c.is_ascii_uppercase()),
        "the name must be in lower case"
    );
    text.expect(":")?;
    arg.is_ref = text.open("Ref");
    let mut r#type = text.word("a type")?;
    if text.skip("*") {
        let length = find(attrs, r#type)?;
        ensure!(length.r#type == "int", "the length '{type}' is no int");
        bound_length(length)?;
        arg.number_attr = r#type.into();
        r#type = text.word("a type")?;
    }
    if arg.is_ref {
        text.expect(")")?;
    }
    text.finish()?;

    if let Some(dtype) = dtype_named(r#type) {
        arg.r#type = dtype.number();
        return Ok(arg);
    }
    let attr = find(attrs, r#type)?;
    match &*attr.r#type {
        "type" => arg.type_attr = r#type.into(),
        "list(type)" if arg.number_attr.is_empty() => {
            bound_length(attr)?;
            arg.type_list_attr = r#type.into();
        }
        other => bail!(
            InvalidArgument,
            "attr '{type}' is a {other}, so it cannot give the type here"
        ),
    }
    Ok(arg)
}

fn find<'a>(attrs: &'a mut [AttrDef], name: &str) -> Result<&'a mut AttrDef> {
    (attrs.iter_mut().find(|attr| attr.name == name))
        .ok_or_else(|| error!(InvalidArgument, "there is no type or attr '{name}'"))
}

fn bound_length(attr: &mut AttrDef) -> Result<()> {
    if !attr.has_minimum {
        (attr.has_minimum, attr.minimum) = (true, 1);
    }
    ensure!(attr.minimum >= 0, "a length cannot be {}", attr.minimum);
    Ok(())
}
