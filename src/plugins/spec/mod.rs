//! An op's signature, from the strings in which plugins spell it.

mod arg;
mod attr;
mod text;

use millrace_graph::OpSignature;
use millrace_proto::{Message, OpDef};
use millrace_tensor::{DType, Result, ResultExt, ensure};
use rustc_hash::FxHashSet;

/// An op as its author describes it.
#[derive(Default)]
pub struct OpSpec {
    /// The name and the flags.
    pub definition: OpDef,
    /// Such as `T: {float, int32} = DT_FLOAT`.
    pub attrs: Vec<String>,
    /// Such as `values: N * T`.
    pub inputs: Vec<String>,
    /// Likewise.
    pub outputs: Vec<String>,
}

impl OpSpec {
    /// Parses and checks it. Every fault is `InvalidArgument`.
    pub fn signature(&self) -> Result<OpSignature> {
        (self.parse()).within(|| format!("the definition of op '{}'", self.definition.name))
    }

    fn parse(&self) -> Result<OpSignature> {
        let mut op = self.definition.clone();
        ensure!(
            is_op_name(&op.name),
            "the name must be in CamelCase, or start with an underscore"
        );
        for spec in &self.attrs {
            op.attr
                .push(attr::parse(spec).within(|| format!("attr \"{spec}\""))?);
        }
        for (specs, args, side) in [
            (&self.inputs, &mut op.input_arg, "input"),
            (&self.outputs, &mut op.output_arg, "output"),
        ] {
            for spec in specs {
                args.push(arg::parse(spec, &mut op.attr).within(|| format!("{side} \"{spec}\""))?);
            }
        }
        let args = || op.input_arg.iter().chain(&op.output_arg);
        let mut names = FxHashSet::default();
        for name in (op.attr.iter().map(|attr| &attr.name)).chain(args().map(|arg| &arg.name)) {
            ensure!(names.insert(name), "the name '{name}' is used twice");
        }
        op.is_stateful |= args().any(|arg| arg.r#type == DType::Resource.number());

        let signature = OpSignature::decode(op.encode_to_vec().into())?;
        for attr in &signature.attrs {
            (attr.default.iter())
                .try_for_each(|default| attr.check(default))
                .within(|| "a default")?;
        }
        Ok(signature)
    }
}

/// `>` joins the parts of a name with a namespace, as in `Addons>Gelu`.
fn is_op_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_uppercase())
            && part.chars().all(text::is_word_char)
    };
    name.starts_with('_') || name.split('>').all(is_part)
}

#[cfg(test)]
mod tests {
    use millrace_tensor::Code;

    use super::*;

    fn spec(name: &str, parts: &str) -> OpSpec {
        let of_kind = |kind| {
            let parts = parts.split('|').filter_map(|part| part.strip_prefix(kind));
            parts.map(String::from).collect()
        };
        OpSpec {
            definition: OpDef {
                name: name.into(),
                ..OpDef::default()
            },
            attrs: of_kind("a "),
            inputs: of_kind("i "),
            outputs: of_kind("o "),
        }
    }

    #[test]
    fn specs_give_what_tensorflow_gives() {
        let lines = include_str!("recorded.txt").lines();
        let lines: Vec<_> = lines.filter(|line| !line.starts_with('#')).collect();
        assert!(lines.len() > 100);
        for case in lines.chunks(2) {
            let answer = match spec("Op", case[0]).signature() {
                Ok(op) => op.definition().iter().map(|b| format!("{b:02x}")).collect(),
                Err(error) => {
                    assert_eq!(error.code(), Code::InvalidArgument, "{}", case[0]);
                    String::from("refused")
                }
            };
            assert_eq!(format!("   = {answer}"), case[1], "{}", case[0]);
        }
    }

    #[test]
    fn names_are_checked() {
        for name in ["Op_2", "Addons>Gelu", "_anything at all"] {
            assert_eq!(&*spec(name, "").signature().unwrap().name, name);
        }
        for name in ["", "op", "Addons>", "Addons>gelu", "My Op"] {
            assert!(spec(name, "").signature().is_err(), "{name}");
        }
    }
}
