//! Every run here is also made without rewrites, and the results must agree.

mod layers;
mod lowering;
mod patterns;
mod random;
