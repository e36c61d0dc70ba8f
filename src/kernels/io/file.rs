//! Whole files, and their names.

use millrace_exec::{Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{PartialShape, Result, TString, Tensor, ensure};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("ReadFile")
        .shape(all_scalars)
        .kernel(read)
        .reads_files();
    registry.op("WriteFile").shape(all_scalars).kernel(write);
    registry
        .op("MatchingFiles")
        .shape(some_names)
        .kernel(matching)
        .reads_files();
}

fn all_scalars(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    (0..cx.input_count()).try_for_each(|input| cx.shape(input).with_rank::<0>().map(drop))?;
    Ok(vec![PartialShape::scalar(); cx.output_count()])
}

fn some_names(_: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![PartialShape::new([None])])
}

fn read(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let contents = millrace_files::read(inputs[0].text("filename")?)?;
        Ok(Tensor::string(contents)?.into())
    })
}

fn write(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        millrace_files::write(inputs[0].text("filename")?, inputs[1].text("contents")?)?;
        Ok(Outputs::none())
    })
}

fn matching(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let (patterns, mut names) = (&inputs[0], Vec::new());
        ensure!(
            patterns.rank() <= 1,
            "the patterns must be a scalar or a vector, unlike {patterns:?}"
        );
        for pattern in patterns.values::<TString>()? {
            cx.check_cancelled()?;
            for name in millrace_files::matching(pattern.as_bytes())? {
                names.put(TString::new(&name)?)?;
            }
        }
        names.sort_unstable_by(|a, b| a.as_bytes().cmp(b.as_bytes()));
        Ok(cx.tensor(&[names.len()], &names)?.into())
    })
}
