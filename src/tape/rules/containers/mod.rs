//! Tensors that hold tensors. The gradient of a container is a container of gradients.

mod arrays;
mod lists;
mod maps;
mod optionals;

use crate::Rules;

pub(super) fn register(rules: &mut Rules) {
    arrays::register(rules);
    lists::register(rules);
    maps::register(rules);
    optionals::register(rules);
}
