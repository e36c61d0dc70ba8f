//! The small languages that names, attributes and operands are written in.

use std::fs;
use std::sync::LazyLock;

use millrace_exec::DeviceSpec;
use millrace_files::{SliceSpec, name};
use millrace_graph::{ApiDefMap, split_output_name};
use millrace_kernels::registry;
use millrace_plugins::OpSpec;
use millrace_proto::{Bytes, Message, OpList, from_text, to_text};
use millrace_tensor::{DType, Result, Tensor};

use super::{Parser, call, choose, near, run_one_of, seeds_of, strings};
use crate::{Target, in_repository, recorded};

pub(super) const TARGET: Target = Target {
    name: "text",
    run: |input| run_one_of(PARSERS, input),
    seeds: || seeds_of(PARSERS),
    cases: 3000,
};

const PARSERS: &[Parser] = &[
    Parser {
        parse: pattern,
        examples: || near("Regex"),
    },
    Parser {
        parse: rewrite,
        examples: || near("RegexReplace"),
    },
    Parser {
        parse: equation,
        examples: || near("Einsum"),
    },
    Parser {
        parse: number,
        examples: || near("StringToNumber"),
    },
    Parser {
        parse: template,
        examples: || near("StringFormat"),
    },
    Parser {
        parse: slice,
        examples: || words("4 6 0,2:1,2|300 -|2 3 4 -:0,1:-"),
    },
    Parser {
        parse: device,
        examples: || {
            words("/job:a/replica:0/task:1/device:CPU:2|/cpu:0|/device:GPU:*|CPU:0|node:1")
        },
    },
    Parser {
        parse: file_name,
        examples: || words("/a/../b//c/|s3://bucket/a|file://host/a|ram://|../a|[a-c]*\\?[!x]"),
    },
    Parser {
        parse: op_spec,
        examples: op_specs,
    },
    Parser {
        parse: graph_text,
        examples: graph_texts,
    },
    Parser {
        parse: api_defs,
        examples: || words(API_DEFS),
    },
];

const API_DEFS: &str = "op { graph_op_name: 'Add' summary: 'Adds `x`.'
    description: <<END\n`x` and\n`y`\nEND\n in_arg { name: 'x' rename_to: 'a' } arg_order: ['y', 'x'] }";

fn words(list: &str) -> Vec<Vec<u8>> {
    list.split('|').map(Vec::from).collect()
}

fn replace(is_global: bool, pattern: &[u8], rewrite: &[u8]) -> Result<()> {
    let subjects = strings(&[b"", b"ab 12_c\n\xc3\xa9\xff", pattern])?;
    let arguments: [&[_]; 3] = [
        &[subjects],
        &[Tensor::string(pattern)?],
        &[Tensor::string(rewrite)?],
    ];
    _ = call("RegexFullMatch", &[], &arguments[..2]);
    call(
        "RegexReplace",
        &[("replace_global", is_global.into())],
        &arguments,
    )
    .map(drop)
}

fn pattern(options: u8, pattern: &[u8]) -> Result<()> {
    replace(options < 128, pattern, b"<\\0>")
}

fn rewrite(options: u8, rewrite: &[u8]) -> Result<()> {
    replace(options < 128, br"(\w)(x)?", rewrite)
}

/// Each operand gets an axis for each of its letters, and some for an ellipsis.
fn equation(mut options: u8, equation: &[u8]) -> Result<()> {
    let mut operand = |labels: &[u8]| {
        let letters = labels.iter().filter(|byte| byte.is_ascii_alphabetic());
        let mut dims: Vec<_> = letters
            .map(|&letter| usize::from(letter % 2 + 1))
            .take(12)
            .collect();
        if labels.contains(&b'.') {
            dims.extend(choose(&mut options, &[&[][..], &[1], &[2, 0], &[3, 1]]));
        }
        Tensor::zeros(DType::F32, &dims)
    };
    let left = equation
        .split(|&byte| byte == b'-')
        .next()
        .unwrap_or_default();
    let operands = left.split(|&byte| byte == b',').take(3).map(&mut operand);
    let attrs = [("equation", Bytes::from(equation.to_vec()).into())];
    call("Einsum", &attrs, &[&operands.collect::<Result<Vec<_>>>()?]).map(drop)
}

fn number(mut options: u8, text: &[u8]) -> Result<()> {
    let types = [
        DType::F32,
        DType::F64,
        DType::I32,
        DType::I64,
        DType::U32,
        DType::U64,
    ];
    let attrs = [("out_type", choose(&mut options, &types).into())];
    call("StringToNumber", &attrs, &[&[Tensor::string(text)?]]).map(drop)
}

fn template(mut options: u8, template: &[u8]) -> Result<()> {
    let attrs = [
        ("template", Bytes::from(template.to_vec()).into()),
        (
            "placeholder",
            choose(&mut options, &["{}", "%s", ""]).into(),
        ),
    ];
    let values = vec![Tensor::zeros(DType::F32, &[2, 9])?; choose(&mut options, &[1, 0, 2])];
    call("StringFormat", &attrs, &[&values]).map(drop)
}

fn slice(_: u8, spec: &[u8]) -> Result<()> {
    SliceSpec::parse(spec)?
        .map(|spec| spec.slice_shape())
        .transpose()
        .map(drop)
}

fn device(_: u8, name: &[u8]) -> Result<()> {
    let name = String::from_utf8_lossy(name);
    assert!(name.starts_with(split_output_name(&name).0));
    let spec = DeviceSpec::parse(&name)?;
    _ = (
        spec.merged(&spec.task()),
        spec.may_be_cpu(),
        spec.to_string(),
    );
    Ok(())
}

fn file_name(_: u8, text: &[u8]) -> Result<()> {
    static FOLDER: LazyLock<&str> = LazyLock::new(|| {
        millrace_files::write("ram://patterns/abc?d/e", b"").unwrap();
        "ram://patterns"
    });
    let cleaned = name::clean(name::path(text));
    assert_eq!(name::clean(&cleaned), cleaned);
    assert!(name::parent(text).is_none_or(|parent| parent.len() < text.len()));
    _ = name::temporary_beside(text);
    millrace_files::matching(&name::join(*FOLDER, text)).map(drop)
}

fn op_spec(_: u8, parts: &[u8]) -> Result<()> {
    let parts = String::from_utf8_lossy(parts);
    let of_kind = |kind| {
        let parts = parts.split('|').filter_map(|part| part.strip_prefix(kind));
        parts.map(String::from).collect()
    };
    let mut spec = OpSpec {
        attrs: of_kind("a "),
        inputs: of_kind("i "),
        outputs: of_kind("o "),
        ..OpSpec::default()
    };
    spec.definition.name = "Op".into();
    spec.signature().map(drop)
}

fn op_specs() -> Vec<Vec<u8>> {
    let recorded = fs::read_to_string(in_repository("src/plugins/spec/recorded.txt")).unwrap();
    let specs = recorded
        .lines()
        .filter(|line| !line.starts_with(['#', ' ']));
    specs.map(Vec::from).collect()
}

fn graph_text(_: u8, text: &[u8]) -> Result<()> {
    to_text("GraphDef", &from_text("GraphDef", text)?).map(drop)
}

fn graph_texts() -> Vec<Vec<u8>> {
    let graphs = recorded::ALL.iter().map(|scenario| &scenario.graph);
    let small = graphs.filter(|graph| graph.len() < 1000).step_by(64);
    small
        .map(|graph| to_text("GraphDef", graph).unwrap().into())
        .collect()
}

fn api_defs(_: u8, text: &[u8]) -> Result<()> {
    let op = vec![registry().ops().signature("Add")?.definition().clone()];
    let mut map = ApiDefMap::new(OpList { op }.encode_to_vec().into())?;
    map.put(text)?;
    assert!(map.get("Add").is_some());
    Ok(())
}
