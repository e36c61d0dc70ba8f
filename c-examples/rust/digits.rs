//! Reads the first handwritten digit of a file from Rust, with no crate between it and the library.
//!
//! Usage: digits MODEL_FOLDER DIGITS_FILE

use std::error::Error;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::{env, fs};

type Object = *mut c_void;
type Names = *const *const c_char;
const TF_FLOAT: c_int = 1;

#[link(name = "tensorflow")]
unsafe extern "C" {
    safe fn TF_NewStatus() -> Object;
    fn TF_Message(status: Object) -> *const c_char;
    fn TF_DeleteStatus(status: Object);
    fn TF_AllocateTensor(dtype: c_int, dims: *const i64, rank: c_int, bytes: usize) -> Object;
    fn TF_TensorData(tensor: Object) -> *mut f32;
    fn TF_TensorByteSize(tensor: Object) -> usize;
    fn TF_DeleteTensor(tensor: Object);
    fn TF_DeleteSession(session: Object, status: Object);
    fn Millrace_LoadModel(
        folder: *const c_char,
        tags: Names,
        ntags: c_int,
        options: Object,
        status: Object,
    ) -> Object;
    fn Millrace_RunSignature(
        session: Object,
        signature: *const c_char,
        input_names: Names,
        inputs: *const Object,
        ninputs: c_int,
        output_names: Names,
        outputs: *mut Object,
        noutputs: c_int,
        status: Object,
    );
}

fn predict(folder: &CStr, pixels: &[f32; 64]) -> Result<Vec<f32>, String> {
    let (status, mut output) = (TF_NewStatus(), null_mut());
    // SAFETY: each object is the library's own and is freed once, and copies stay within a tensor's size.
    unsafe {
        let model = Millrace_LoadModel(folder.as_ptr(), null(), 0, null_mut(), status);
        let input = TF_AllocateTensor(TF_FLOAT, [1, 8, 8, 1].as_ptr(), 4, size_of_val(pixels));
        if !model.is_null() && !input.is_null() {
            TF_TensorData(input).copy_from(pixels.as_ptr(), pixels.len());
            Millrace_RunSignature(
                model,
                null(),
                null(),
                &input,
                1,
                null(),
                &mut output,
                1,
                status,
            );
        }
        let result = match output.is_null() {
            true => Err(CStr::from_ptr(TF_Message(status))
                .to_string_lossy()
                .into_owned()),
            false => Ok(std::slice::from_raw_parts(
                TF_TensorData(output),
                TF_TensorByteSize(output) / 4,
            )
            .to_vec()),
        };
        TF_DeleteTensor(input);
        TF_DeleteTensor(output);
        TF_DeleteSession(model, status);
        TF_DeleteStatus(status);
        result
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, folder, file] = &Vec::from_iter(env::args())[..] else {
        return Err("usage: digits MODEL_FOLDER DIGITS_FILE".into());
    };
    let text = fs::read_to_string(file)?;
    let numbers = text.split_whitespace().take(65).map(str::parse);
    let numbers = numbers.collect::<Result<Vec<f32>, _>>()?;
    let (label, pixels) = numbers.split_first().ok_or("the file is empty")?;

    let chances = predict(&CString::new(&**folder)?, pixels.try_into()?)?;
    let digit = (0..chances.len()).max_by(|&a, &b| chances[a].total_cmp(&chances[b]));
    let digit = digit.ok_or("the output is empty")?;
    println!("Rust reads {digit}, and the label says {label}.");
    assert_eq!(digit as f32, *label);
    Ok(())
}
