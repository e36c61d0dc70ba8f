//! Joining, splitting and padding.

use millrace_tensor::{TString, Tensor};

use super::{check, counting, ints, refuses, scalar, vector};
use crate::testing::run;

#[test]
fn concatenation() {
    let (a, b) = (counting(&[2, 2]), ints(&[2, 1], &[8, 9]));
    let joined: super::Expected<'_> = (&[2, 3], &[0, 1, 8, 2, 3, 9]);
    check("Concat", &[], &[scalar(1), a.clone(), b.clone()], &[joined]);
    let on = |axis| [a.clone(), b.clone(), scalar(axis)];
    check("ConcatV2", &[], &on(-1), &[joined]);
    refuses("ConcatV2", &[], &on(0), "[2,2] and [2,1]");
    let shapes = [scalar(1), vector(&[2, 2]), vector(&[2, 5])];
    let starts: &[super::Expected<'_>] = &[(&[2], &[0, 0]), (&[2], &[0, 2])];
    check("ConcatOffset", &[], &shapes, starts);
}

#[test]
fn packing_and_unpacking() {
    let last = ("axis", (-1i64).into());
    let (parts, attrs) = ([vector(&[0, 2]), vector(&[1, 3])], [last.clone()]);
    check("Pack", &attrs, &parts, &[(&[2, 2], &[0, 1, 2, 3])]);
    refuses("Pack", &[], &[vector(&[1]), scalar(1)], "[1]");
    let attrs = [last, ("num", 2i64.into())];
    let columns: &[super::Expected<'_>] = &[(&[2], &[0, 2]), (&[2], &[1, 3])];
    check("Unpack", &attrs, &[counting(&[2, 2])], columns);
    refuses("Unpack", &attrs, &[counting(&[2, 3])], "size 2");
}

#[test]
fn splitting() {
    let (two, x) = ([("num_split", 2i64.into())], counting(&[2, 3]));
    let rows: &[super::Expected<'_>] = &[(&[1, 3], &[0, 1, 2]), (&[1, 3], &[3, 4, 5])];
    check("Split", &two, &[scalar(0), x.clone()], rows);
    refuses("Split", &two, &[scalar(1), x.clone()], "evenly");
    let into = |sizes| [x.clone(), vector(sizes), scalar(1)];
    let parts: &[super::Expected<'_>] = &[(&[2, 2], &[0, 1, 3, 4]), (&[2, 1], &[2, 5])];
    check("SplitV", &two, &into(&[-1, 1]), parts);
    refuses("SplitV", &two, &into(&[1, 1]), "add up");
    refuses("SplitV", &two, &into(&[-1, 4]), "add up");
}

#[test]
fn padding() {
    let (x, around) = (ints(&[1, 2], &[1, 2]), ints(&[2, 2], &[1, 0, 0, 1]));
    let zeros: super::Expected<'_> = (&[2, 3], &[0, 0, 0, 1, 2, 0]);
    check("Pad", &[], &[x.clone(), around.clone()], &[zeros]);
    let sevens: super::Expected<'_> = (&[2, 3], &[7, 7, 7, 1, 2, 7]);
    check("PadV2", &[], &[x.clone(), around, scalar(7)], &[sevens]);
    refuses("Pad", &[], &[x, ints(&[2, 2], &[0, -1, 0, 0])], "negative");
}

#[test]
fn strings_are_moved_like_numbers() {
    let long = "a string too long to be stored inline";
    let strings = |texts: &[&str]| -> Vec<_> {
        let texts = texts.iter().map(|text| TString::new(text.as_bytes()));
        texts.map(Result::unwrap).collect()
    };
    let x = Tensor::from_slice(&[3], &strings(&["a", long, "c"])).unwrap();
    let padded = run("Pad", &[], &[x, ints(&[1, 2], &[1, 0])]).unwrap();
    let expected = strings(&["", "a", long, "c"]);
    assert_eq!(padded[0].values::<TString>().unwrap(), expected);
}
