//! Regular expressions with RE2's syntax and meaning, on the engines of the `regex` crate.

mod classes;
mod replace;
mod syntax;

use std::sync::Arc;

use millrace_exec::{Context, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::shapes;
use millrace_tensor::{Bool, PartialShape, Result, ResultExt, Tensor, error};
use parking_lot::RwLock;
use regex_automata::meta::Regex;
use regex_syntax::hir::{Hir, Look};

use crate::each::{map, quoted};
use replace::Replacer;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("RegexFullMatch")
        .shape(shape_with_scalars)
        .kernel(full_match);
    registry
        .op("StaticRegexFullMatch")
        .shape(shapes::unchanged)
        .kernel(static_full_match);
    registry
        .op("RegexReplace")
        .shape(shape_with_scalars)
        .kernel(replace);
    registry
        .op("StaticRegexReplace")
        .shape(shapes::unchanged)
        .kernel(static_replace);
}

fn shape_with_scalars(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    for input in 1..cx.input_count() {
        cx.shape(input).with_rank::<0>()?;
    }
    shapes::unchanged(cx)
}

/// A pattern's tree, and the number of its capturing groups.
fn parse(pattern: &[u8]) -> Result<(Hir, usize)> {
    syntax::parse(pattern).within(|| format!("the pattern {}", quoted(pattern)))
}

fn compile(tree: &Hir) -> Result<Regex> {
    // Texts are any bytes, and an empty match may fall inside a character, as in RE2.
    let config = Regex::config().utf8_empty(false);
    (Regex::builder().configure(config).build_from_hir(tree))
        .map_err(|cause| error!(InvalidArgument, "the pattern is too large: {cause}"))
}

/// What was compiled from the last pattern and rewrite, which seldom change between runs.
struct Latest<T>(RwLock<Option<Arc<Compiled<T>>>>);

struct Compiled<T> {
    sources: [Vec<u8>; 2],
    result: T,
}

impl<T> Latest<T> {
    fn new() -> Self {
        Self(RwLock::new(None))
    }

    fn get(
        &self,
        sources: [&[u8]; 2],
        compile: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<Compiled<T>>> {
        if let Some(latest) = &*self.0.read()
            && latest.sources == sources
        {
            return Ok(latest.clone());
        }
        let compiled = Arc::new(Compiled {
            result: compile()?,
            sources: sources.map(<[u8]>::to_vec),
        });
        *self.0.write() = Some(compiled.clone());
        Ok(compiled)
    }
}

fn anchored(pattern: &[u8]) -> Result<Regex> {
    let (tree, _) = parse(pattern)?;
    let (start, end) = (Hir::look(Look::Start), Hir::look(Look::End));
    compile(&Hir::concat(vec![start, tree, end]))
}

fn matches(cx: &Context<'_>, regex: &Regex, input: &Tensor) -> Result<Outputs> {
    Ok(map(cx, input, 4, |text| Ok(Bool::from(regex.is_match(text))))?.into())
}

fn static_full_match(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let regex = anchored(setup.attrs().bytes("pattern")?)?;
    kernel(move |cx, inputs| matches(cx, &regex, &inputs[0]))
}

fn full_match(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let latest = Latest::new();
    kernel(move |cx, inputs| {
        let pattern = inputs[1].text("pattern")?;
        let regex = latest.get([pattern, b""], || anchored(pattern))?;
        matches(cx, &regex.result, &inputs[0])
    })
}

fn static_replace(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let (pattern, rewrite) = (attrs.bytes("pattern")?, attrs.bytes("rewrite")?);
    let replacer = Replacer::new(pattern, rewrite, attrs.bool("replace_global")?)?;
    kernel(move |cx, inputs| Ok(replacer.run(cx, &inputs[0])?.into()))
}

fn replace(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (latest, is_global) = (Latest::new(), setup.attrs().bool("replace_global")?);
    kernel(move |cx, inputs| {
        let pattern = inputs[1].text("pattern")?;
        let rewrite = inputs[2].text("rewrite")?;
        let compile = || Replacer::new(pattern, rewrite, is_global);
        let replacer = latest.get([pattern, rewrite], compile)?;
        Ok(replacer.result.run(cx, &inputs[0])?.into())
    })
}
