//! The rule of every built-in op, a file for each family.

mod array;
mod flow;
mod linalg;
mod math;
mod nn;

use once_cell::sync::Lazy;

use crate::Rules;

/// The rules of the built-in ops.
pub fn rules() -> &'static Rules {
    static RULES: Lazy<Rules> = Lazy::new(|| {
        let mut rules = Rules::default();
        array::register(&mut rules);
        flow::register(&mut rules);
        linalg::register(&mut rules);
        math::register(&mut rules);
        nn::register(&mut rules);
        rules
    });
    &RULES
}
