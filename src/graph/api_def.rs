//! The descriptions from which bindings generate their op wrappers.

use std::collections::BTreeMap;

use millrace_proto::api_def::{Arg, Attr, Endpoint, Visibility};
use millrace_proto::{ApiDef, ApiDefs, Bytes, OpDef, OpList, decode, from_text, op_def};
use millrace_tensor::{Result, bail, error};

/// An `ApiDef` for each op of a list, which later text overrides until the first one is read.
pub struct ApiDefMap {
    definitions: BTreeMap<String, ApiDef>,
    is_sealed: bool,
}

impl ApiDefMap {
    /// Describes each op of an encoded `OpList` under its own names.
    pub fn new(op_list: Bytes) -> Result<Self> {
        let describe = |encoded| {
            let op: OpDef = decode(encoded)?;
            Ok((op.name.clone(), plain_definition(op)))
        };
        let ops = decode::<OpList>(op_list)?.op;
        Ok(Self {
            definitions: ops.into_iter().map(describe).collect::<Result<_>>()?,
            is_sealed: false,
        })
    }

    /// Merges in the text of an `ApiDefs`, or on failure nothing. Ops that the map lacks are skipped.
    pub fn put(&mut self, text: &[u8]) -> Result<()> {
        if self.is_sealed {
            bail!(
                FailedPrecondition,
                "TF_ApiDefMapPut cannot be called after TF_ApiDefMapGet has been called."
            );
        }
        let mut merged = BTreeMap::new();
        for new in decode::<ApiDefs>(from_text("ApiDefs", &quote_blocks(text))?)?.op {
            if let Some(old) = self.definitions.get(&new.graph_op_name) {
                merge(
                    merged
                        .entry(new.graph_op_name.clone())
                        .or_insert_with(|| old.clone()),
                    new,
                )?;
            }
        }
        self.definitions.extend(merged);
        Ok(())
    }

    /// An op's definition, with its prose using the new names of its arguments.
    pub fn get(&mut self, op: &str) -> Option<ApiDef> {
        self.is_sealed = true;
        self.definitions.get(op).cloned().map(with_renamed_prose)
    }
}

fn plain_definition(op: OpDef) -> ApiDef {
    let arg = |arg: op_def::ArgDef| Arg {
        rename_to: arg.name.clone(),
        name: arg.name,
        description: arg.description,
    };
    let attr = |attr: op_def::AttrDef| Attr {
        rename_to: attr.name.clone(),
        name: attr.name,
        default_value: attr.default_value,
        description: attr.description,
    };
    ApiDef {
        visibility: Visibility::Visible.into(),
        endpoint: vec![Endpoint {
            name: op.name.clone(),
            ..Endpoint::default()
        }],
        graph_op_name: op.name,
        arg_order: op.input_arg.iter().map(|arg| arg.name.clone()).collect(),
        in_arg: op.input_arg.into_iter().map(arg).collect(),
        out_arg: op.output_arg.into_iter().map(arg).collect(),
        attr: op.attr.into_iter().map(attr).collect(),
        summary: op.summary,
        description: op.description,
        ..ApiDef::default()
    }
}

/// Rewrites each `field: <<END`, with the lines up to `END`, as a quoted string.
fn quote_blocks(text: &[u8]) -> Vec<u8> {
    let mut quoted = Vec::with_capacity(text.len());
    let mut lines =
        (text.split(|&byte| byte == b'\n')).map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    while let Some(line) = lines.next() {
        let opening = line
            .iter()
            .position(|&byte| byte == b':')
            .and_then(|colon| {
                let (field, value) = line.split_at(colon + 1);
                Some((field, value.trim_ascii().strip_prefix(b"<<")?))
            });
        match opening {
            None => quoted.extend(line),
            Some((field, end)) => {
                let (mut block, mut rest) = (Vec::new(), None);
                while rest.is_none()
                    && let Some(line) = lines.next()
                {
                    rest = line.strip_prefix(end);
                    block.extend(rest.is_none().then_some(line));
                }
                quoted.extend(
                    field
                        .iter()
                        .chain(b"\"")
                        .copied()
                        .chain(block.join(&b'\n').escape_ascii()),
                );
                quoted.extend(b"\"".iter().chain(rest.unwrap_or_default()));
            }
        }
        quoted.push(b'\n');
    }
    quoted
}

/// An empty value in the text means "keep the old one".
fn override_with<T: Default + PartialEq>(old: &mut T, new: T) {
    if new != T::default() {
        *old = new;
    }
}

fn merge(old: &mut ApiDef, new: ApiDef) -> Result<()> {
    let op = &new.graph_op_name;
    let unknown = |name: &str| {
        error!(
            FailedPrecondition,
            "'{name}' is not an argument or attribute of {op}"
        )
    };
    override_with(&mut old.visibility, new.visibility);
    override_with(&mut old.endpoint, new.endpoint);
    for (old_args, new_args) in [
        (&mut old.in_arg, new.in_arg),
        (&mut old.out_arg, new.out_arg),
    ] {
        for new in new_args {
            let old = old_args
                .iter_mut()
                .find(|old| old.name == new.name)
                .ok_or_else(|| unknown(&new.name))?;
            override_with(&mut old.rename_to, new.rename_to);
            override_with(&mut old.description, new.description);
        }
    }
    for new in new.attr {
        let old = old
            .attr
            .iter_mut()
            .find(|old| old.name == new.name)
            .ok_or_else(|| unknown(&new.name))?;
        override_with(&mut old.rename_to, new.rename_to);
        override_with(&mut old.default_value, new.default_value);
        override_with(&mut old.description, new.description);
    }
    let is_permutation = new.arg_order.len() == old.arg_order.len()
        && old
            .arg_order
            .iter()
            .all(|name| new.arg_order.contains(name));
    if !new.arg_order.is_empty() && !is_permutation {
        bail!(
            FailedPrecondition,
            "the arg_order {:?} of {op} is not a permutation of {:?}",
            new.arg_order,
            old.arg_order
        );
    }
    override_with(&mut old.arg_order, new.arg_order);
    override_with(&mut old.summary, new.summary);
    override_with(&mut old.description, new.description);
    if !new.description_prefix.is_empty() {
        old.description = format!("{}\n{}", new.description_prefix, old.description);
    }
    if !new.description_suffix.is_empty() {
        old.description = format!("{}\n{}", old.description, new.description_suffix);
    }
    Ok(())
}

fn with_renamed_prose(mut definition: ApiDef) -> ApiDef {
    let args = (definition.in_arg.iter().chain(&definition.out_arg))
        .map(|arg| (&arg.name, &arg.rename_to));
    let attrs = definition
        .attr
        .iter()
        .map(|attr| (&attr.name, &attr.rename_to));
    let renames: Vec<_> = args
        .chain(attrs)
        .map(|(old, new)| (format!("`{old}`"), format!("`{new}`")))
        .collect();
    let prose = (definition.in_arg.iter_mut().chain(&mut definition.out_arg))
        .map(|arg| &mut arg.description)
        .chain(definition.attr.iter_mut().map(|attr| &mut attr.description))
        .chain([&mut definition.summary, &mut definition.description]);
    for text in prose {
        for (old, new) in &renames {
            *text = text.replace(old, new);
        }
    }
    definition
}
