//! A tensor's first elements as text, for messages.

use millrace_tensor::{
    Bool, Complex32, Complex64, DType, Result, TString, Tensor, bf16, f16, with_element,
};

/// Up to `shown` elements with spaces between them, and "..." if there are more.
pub fn summarize(tensor: &Tensor, shown: usize) -> String {
    fn words<T>(values: &[T], shown: usize, word: impl Fn(&T) -> String) -> Result<String> {
        let rest = if values.len() > shown { "..." } else { "" };
        Ok(values
            .iter()
            .take(shown)
            .map(word)
            .collect::<Vec<_>>()
            .join(" ")
            + rest)
    }
    let text = || match tensor.dtype() {
        DType::Bool => words(tensor.values::<Bool>()?, shown, |value| {
            value.get().to_string()
        }),
        DType::String => words(tensor.values::<TString>()?, shown, |value| {
            String::from_utf8_lossy(value.as_bytes()).into_owned()
        }),
        dtype => with_element!(
            dtype,
            [f16, bf16, f32, f64, Complex32, Complex64, i8, i16, i32, i64, u8, u16, u32, u64],
            T => words(tensor.values::<T>()?, shown, T::to_string)
        ),
    };
    text().unwrap_or_else(|_| format!("{tensor:?}"))
}
