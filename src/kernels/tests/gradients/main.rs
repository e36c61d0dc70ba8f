//! Checks every gradient rule against finite differences.

#![allow(dead_code, unused_imports)]

mod case;
mod cases;
mod numbers;

#[test]
fn every_case_has_an_input_to_differentiate() {
    for (family, case) in cases::all() {
        let has_one = case
            .inputs()
            .iter()
            .any(|(input, _)| input.is_differentiated);
        assert!(has_one, "{family}: {}", case.name);
    }
}
