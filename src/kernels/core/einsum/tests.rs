use millrace_tensor::{Code, Result, Tensor};
use ndarray::Dimension;

use crate::testing::{assert_close, floats, run};

fn ramp(dims: &[usize]) -> Tensor {
    let value = |at: usize| (at * 7 % 11) as f32 - 4.0;
    floats(
        dims,
        &(0..dims.iter().product()).map(value).collect::<Vec<_>>(),
    )
}

fn einsum(equation: &str, inputs: &[Tensor]) -> Result<Tensor> {
    Ok(run("Einsum", &[("equation", equation.into())], inputs)?.remove(0))
}

/// The sizes of the labels `a` to `f`; `f` is empty.
const SIZES: [usize; 6] = [2, 3, 4, 3, 1, 0];

fn axes(subscripts: &str) -> impl Iterator<Item = usize> {
    subscripts.bytes().map(|label| usize::from(label - b'a'))
}

fn dims(subscripts: &str) -> Vec<usize> {
    axes(subscripts).map(|axis| SIZES[axis]).collect()
}

/// Operands for an equation, and its result by one loop over every label.
fn by_definition(equation: &str) -> (Vec<Tensor>, Tensor) {
    let (inputs, output) = equation.split_once("->").unwrap();
    let operands: Vec<_> = inputs.split(',').map(|text| ramp(&dims(text))).collect();
    let mut sums = vec![0.0; dims(output).iter().product()];
    let ranges = "abcdef".chars().zip(SIZES);
    let ranges = ranges.map(|(label, size)| if inputs.contains(label) { size } else { 1 });
    for index in ndarray::indices(ranges.collect::<Vec<_>>()) {
        let at = |text| axes(text).fold(0, |at, axis| at * SIZES[axis] + index.slice()[axis]);
        let factors = inputs.split(',').zip(&operands);
        let factors = factors.map(|(text, x)| x.values::<f32>().unwrap()[at(text)]);
        sums[at(output)] += factors.product::<f32>();
    }
    (operands, floats(&dims(output), &sums))
}

#[test]
fn named_labels_follow_the_definition() -> Result<()> {
    let equations = "-> abc->ca aa-> aba->ab ab->aba af->a ,->  ,ab->ba a,a-> a,b->ba ab,ab->ab ab,cd->da \
        aab,bc->ca ab,bc->acc abc,cde->abde abcd,cde->abe abc,dce->abde abc,dc->abd ca,cb->ab \
        abc,acd->abd aecd,abcd->acbe acbe,aecd->abcd abc,dcb->ad abc,acb->a af,fb->ab fa,ab->fb";
    for equation in equations.split_whitespace() {
        let (operands, want) = by_definition(equation);
        assert_close(&einsum(equation, &operands)?, &want);
    }
    Ok(())
}

#[test]
fn an_ellipsis_stands_for_the_remaining_axes() -> Result<()> {
    for (short, long) in [
        ("...c,cd->...d", "abc,cd->abd"),
        ("a...c,...c->...a", "abdc,dc->bda"),
        ("a...->...", "abc->bc"),
        ("...a,a...->...", "a,a->"),
    ] {
        let (operands, want) = by_definition(long);
        assert_close(&einsum(short, &operands)?, &want);
    }
    let operands = [ramp(&[2, 1, 3, 4]), ramp(&[1, 5, 4, 2])];
    let want = run("BatchMatMulV2", &[], &operands)?;
    assert_close(&einsum("...ij,...jk->...ik", &operands)?, &want[0]);
    Ok(())
}

#[test]
fn integers_stay_exact() -> Result<()> {
    let x = Tensor::from_slice(&[2], &[1i64 << 30, 1])?;
    let got = einsum("i,i->", &[x.clone(), x])?;
    assert_eq!(got.values::<i64>()?, [(1 << 60) + 1]);
    Ok(())
}

#[test]
fn errors_name_their_cause() {
    for (equation, left, right, cause) in [
        ("ij,jk>ik", [2, 2], [2, 2], "Expecting exactly one '->'"),
        ("ij->ji", [2, 2], [2, 2], "Expected 1 inputs but got: 2"),
        ("i,j,k->", [2, 2], [2, 2], "Expecting 1 or 2 input"),
        (
            "ij,jk->ik",
            [2, 3],
            [2, 2],
            "dimension 3 at axis 0 of the input shaped [2,2]",
        ),
        ("ij,ij->i", [1, 2], [3, 2], "dimension 1 at axis 0"),
        ("i,jk->k", [2, 2], [2, 2], "rank 1 but got: 2"),
        ("...i,...i->...", [2, 2], [3, 2], "[2,2] vs. [3,2]"),
        ("...i,ij->j", [2, 2], [2, 2], "need an ellipsis"),
        ("ij,jk->iz", [2, 2], [2, 2], "'z'"),
        ("i.,ij->j", [2, 2], [2, 2], "period"),
    ] {
        let error = einsum(equation, &[ramp(&left), ramp(&right)]).unwrap_err();
        assert_eq!(error.code(), Code::InvalidArgument);
        assert!(error.message().contains(cause), "{error}");
    }
}
