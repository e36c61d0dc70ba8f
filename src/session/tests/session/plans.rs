use millrace_proto::{RunMetadata, RunOptions};
use millrace_session::Request;
use millrace_tensor::{Code, DType, PartialShape, Result};

use crate::{Fixture, filled};

#[test]
fn a_shape_gets_its_own_plan_if_it_is_first_prepared_or_frequent() -> Result<()> {
    let fixture = Fixture::new()?;
    let x = fixture.placeholder()?;
    let size = fixture.op("Size", &[], &[x])?;
    let is_folded = |dims: &[usize]| -> Result<bool> {
        let (results, steps) = fixture.run(&[(x, &filled(dims, 0.0)?)], &[size], &[])?;
        assert_eq!(
            results[0].int("size")?,
            dims.iter().product::<usize>() as i64
        );
        Ok(steps.is_empty())
    };
    assert!(is_folded(&[1, 3])?);
    assert!(!is_folded(&[2, 3])? && !is_folded(&[5])? && is_folded(&[1, 3])?);

    fixture.session.prepare(Request {
        feeds: &[x],
        values: &[&filled(&[7, 7], 0.0)?],
        fetches: &[size],
        targets: &[],
    })?;
    assert!(is_folded(&[7, 7])? && !is_folded(&[7, 8])?);

    let sizes = 10..60;
    for size in sizes.clone() {
        let runs = (0..20)
            .map(|_| is_folded(&[size]))
            .collect::<Result<Vec<_>>>()?;
        assert!(!runs[0] && runs[19]);
    }
    assert!(!is_folded(&[sizes.start])?, "the cache must be bounded");
    Ok(())
}

#[test]
fn every_missing_kernel_is_named_but_only_if_it_would_run() -> Result<()> {
    let fixture = Fixture::new()?;
    let x = fixture.placeholder()?;
    let attrs = [
        ("dtype", DType::F32.into()),
        ("shape", PartialShape::scalar().into()),
    ];
    let missing = [
        fixture.op("InfeedDequeue", &attrs, &[])?,
        fixture.op("OutfeedDequeue", &attrs, &[])?,
    ];
    let error = fixture.run(&[], &missing, &[]).unwrap_err();
    assert_eq!(error.code(), Code::InvalidArgument);
    assert!(
        error.message().contains("InfeedDequeue_1") && error.message().contains("OutfeedDequeue_2")
    );

    let sum = fixture.op("AddV2", &[], &[x, missing[0]])?;
    let one = filled(&[], 1.0)?;
    assert_eq!(
        fixture
            .run(&[(x, &one), (missing[0], &one)], &[sum], &[])?
            .0[0]
            .values::<f32>()?,
        [2.0]
    );
    Ok(())
}

#[test]
fn a_long_chain_is_planned_on_a_small_stack() -> Result<()> {
    let work = || -> Result<()> {
        let fixture = Fixture::new()?;
        let x = fixture.placeholder()?;
        let end = (0..20_001).try_fold(x, |y, _| fixture.op("Neg", &[], &[y]))?;
        assert_eq!(
            fixture.run(&[(x, &filled(&[], 1.0)?)], &[end], &[])?.0[0].values::<f32>()?,
            [-1.0]
        );
        Ok(())
    };
    std::thread::Builder::new()
        .stack_size(256 << 10)
        .spawn(work)
        .unwrap()
        .join()
        .unwrap()
}

#[test]
fn a_trace_names_the_nodes_of_each_step_when_asked() -> Result<()> {
    let fixture = Fixture::new()?;
    let x = fixture.placeholder()?;
    let y = fixture.op("Exp", &[], &[fixture.op("Neg", &[], &[x])?])?;
    let value = filled(&[4], 1.0)?;
    let trace = |trace_level| -> Result<RunMetadata> {
        let request = Request {
            feeds: &[x],
            values: &[&value],
            fetches: &[y],
            targets: &[],
        };
        let (options, mut metadata) = (
            RunOptions {
                trace_level,
                ..Default::default()
            },
            RunMetadata::default(),
        );
        fixture
            .session
            .run(request, Some(&options), Some(&mut metadata), |_, _| {})?;
        Ok(metadata)
    };
    assert_eq!(trace(0)?.step_stats, None);
    let steps = trace(3)?.step_stats.unwrap().dev_stats.remove(0).node_stats;
    let labels: Vec<_> = steps.iter().map(|step| &step.timeline_label).collect();
    assert_eq!(labels, ["Exp_2 = Neg+Exp(Neg_1, Exp_2)"]);
    Ok(())
}
