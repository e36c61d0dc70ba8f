//! Another libtensorflow, through its C API.
//!
//! This program defines none of that API's symbols, so neither side can bind to the other's. It
//! runs only in a worker, which ends after one job, so only what each run makes is freed.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::slice;

use anyhow::{Context, Result, ensure};
use millrace_compute::host::os;
use millrace_graph::split_output_name;
use millrace_proto::Message;
use millrace_tensor::{DType, TString, Tensor};

use crate::engine::{Engine, Job};
use crate::model::read_graph_def;

/// Any of the library's objects.
type Object = *mut c_void;

#[repr(C)]
struct Output {
    operation: Object,
    index: c_int,
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)+) => {
        #[allow(non_snake_case)]
        pub struct Library {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)+
        }

        impl Library {
            /// # Safety
            /// `library` implements TensorFlow's C API, and is never unloaded.
            unsafe fn resolve(library: &libloading::Library) -> Result<Self> {
                Ok(Self {
                    // SAFETY: by the contract, and the types are those of the API's headers.
                    $($name: *unsafe { library.get(stringify!($name).as_bytes()) }
                        .context(concat!("it has no ", stringify!($name), ". Give a libtensorflow.so.2"))?,)+
                })
            }
        }
    };
}

functions! {
    TF_Version() -> *const c_char;
    TF_NewStatus() -> Object;
    TF_GetCode(Object) -> c_int;
    TF_Message(Object) -> *const c_char;
    TF_NewBufferFromString(*const u8, usize) -> Object;
    TF_DeleteBuffer(Object);
    TF_NewGraph() -> Object;
    TF_NewImportGraphDefOptions() -> Object;
    TF_GraphImportGraphDef(Object, Object, Object, Object);
    TF_GraphOperationByName(Object, *const c_char) -> Object;
    TF_NewSessionOptions() -> Object;
    TF_SetConfig(Object, *const u8, usize, Object);
    TF_NewSession(Object, Object, Object) -> Object;
    TF_LoadSessionFromSavedModel(Object, Object, *const c_char, *const *const c_char, c_int,
        Object, Object, Object) -> Object;
    TF_SessionRun(Object, Object, *const Output, *const Object, c_int,
        *const Output, *mut Object, c_int, *const Object, c_int, Object, Object);
    TF_AllocateTensor(c_int, *const i64, c_int, usize) -> Object;
    TF_DeleteTensor(Object);
    TF_TensorType(Object) -> c_int;
    TF_NumDims(Object) -> c_int;
    TF_Dim(Object, c_int) -> i64;
    TF_TensorByteSize(Object) -> usize;
    TF_TensorData(Object) -> *mut u8;
    TF_StringInit(*mut TString);
    TF_StringCopy(*mut TString, *const u8, usize);
}

impl Library {
    pub fn open(path: &Path) -> Result<&'static Self> {
        // SAFETY: the user vouches for the library, and only this process is at stake.
        unsafe {
            ensure!(
                os::Library::program().address(c"TF_Version").is_err(),
                "a libtensorflow is loaded already, and would be measured in its place. Unset LD_PRELOAD"
            );
            let opened = Box::leak(Box::new(libloading::Library::new(path)?));
            let library = Box::leak(Box::new(Self::resolve(opened)?));
            let reaches_millrace = opened.get::<Object>(b"Millrace_Version").is_ok();
            ensure!(
                !reaches_millrace || library.version().contains("millrace"),
                "it has loaded Millrace as its libtensorflow_framework. Take Millrace off LD_LIBRARY_PATH"
            );
            Ok(library)
        }
    }

    pub fn version(&self) -> String {
        // SAFETY: it returns a static C string.
        unsafe { CStr::from_ptr((self.TF_Version)()) }
            .to_string_lossy()
            .into_owned()
    }

    /// # Safety
    /// `status` is one of this library's.
    unsafe fn check(&self, status: Object) -> Result<()> {
        // SAFETY: by the contract.
        unsafe {
            ensure!(
                (self.TF_GetCode)(status) == 0,
                "{}",
                CStr::from_ptr((self.TF_Message)(status)).to_string_lossy()
            );
        }
        Ok(())
    }

    fn export(&self, tensor: &Tensor) -> Result<Object> {
        let dims: Vec<_> = tensor.shape().iter().map(|&size| size as i64).collect();
        // SAFETY: the new tensor has room for the same elements, and a string has the same layout.
        unsafe {
            let copy = (self.TF_AllocateTensor)(
                tensor.dtype().number(),
                dims.as_ptr(),
                dims.len() as c_int,
                tensor.byte_len(),
            );
            ensure!(
                !copy.is_null(),
                "it cannot make a tensor of {} {}",
                tensor.dtype(),
                tensor.shape()
            );
            let data = (self.TF_TensorData)(copy);
            if tensor.dtype() == DType::String {
                for (index, string) in tensor.values::<TString>()?.iter().enumerate() {
                    let (target, bytes) = (data.cast::<TString>().add(index), string.as_bytes());
                    (self.TF_StringInit)(target);
                    (self.TF_StringCopy)(target, bytes.as_ptr(), bytes.len());
                }
            } else if !tensor.is_empty() {
                data.copy_from(tensor.bytes()?.as_ptr(), tensor.byte_len());
            }
            Ok(copy)
        }
    }

    /// # Safety
    /// `tensor` is one of this library's.
    unsafe fn import(&self, tensor: Object) -> Result<Tensor> {
        // SAFETY: by the contract, and the data's size is checked before it is read.
        unsafe {
            let dims =
                (0..(self.TF_NumDims)(tensor)).map(|axis| (self.TF_Dim)(tensor, axis) as usize);
            let mut copy = Tensor::zeros(
                DType::from_number((self.TF_TensorType)(tensor))?,
                &Vec::from_iter(dims),
            )?;
            if copy.is_empty() {
                return Ok(copy);
            }
            let (data, size) = (
                (self.TF_TensorData)(tensor),
                (self.TF_TensorByteSize)(tensor),
            );
            ensure!(
                size == copy.byte_len(),
                "an output of type {} cannot be read",
                copy.dtype()
            );
            if copy.dtype() == DType::String {
                let strings = slice::from_raw_parts(data.cast::<TString>(), copy.len());
                millrace_tensor::Cell::assign_all(copy.values_mut()?, strings)?;
            } else {
                copy.bytes_mut()?
                    .copy_from_slice(slice::from_raw_parts(data, size));
            }
            Ok(copy)
        }
    }
}

pub struct Foreign {
    tf: &'static Library,
    status: Object,
    session: Object,
    feeds: Vec<Output>,
    values: Vec<Object>,
    fetches: Vec<Output>,
}

impl Foreign {
    pub fn load(tf: &'static Library, job: &Job, values: &[Tensor]) -> Result<Self> {
        let (config, location) = (job.config().encode_to_vec(), CString::new(&*job.location)?);
        let tags = job
            .tags
            .iter()
            .map(|tag| CString::new(&**tag))
            .collect::<Result<Vec<_>, _>>()?;
        let tags: Vec<_> = tags.iter().map(|tag| tag.as_ptr()).collect();
        // SAFETY: each call gets the library's own objects, and arrays of the stated lengths.
        unsafe {
            let (status, graph, options) = (
                (tf.TF_NewStatus)(),
                (tf.TF_NewGraph)(),
                (tf.TF_NewSessionOptions)(),
            );
            (tf.TF_SetConfig)(options, config.as_ptr(), config.len(), status);
            tf.check(status)?;
            let session = if job.is_graph_def {
                let encoded = read_graph_def(&job.location)?;
                let buffer = (tf.TF_NewBufferFromString)(encoded.as_ptr(), encoded.len());
                (tf.TF_GraphImportGraphDef)(
                    graph,
                    buffer,
                    (tf.TF_NewImportGraphDefOptions)(),
                    status,
                );
                (tf.TF_DeleteBuffer)(buffer);
                tf.check(status)?;
                (tf.TF_NewSession)(graph, options, status)
            } else {
                let (folder, count) = (location.as_ptr(), tags.len() as c_int);
                (tf.TF_LoadSessionFromSavedModel)(
                    options,
                    null_mut(),
                    folder,
                    tags.as_ptr(),
                    count,
                    graph,
                    null_mut(),
                    status,
                )
            };
            tf.check(status)?;
            let find = |name: &String| {
                let (node, index) = split_output_name(name);
                let operation = (tf.TF_GraphOperationByName)(graph, CString::new(node)?.as_ptr());
                ensure!(!operation.is_null(), "its graph has no node '{node}'");
                Ok(Output {
                    operation,
                    index: index as c_int,
                })
            };
            Ok(Self {
                tf,
                status,
                session,
                feeds: job.feeds.iter().map(find).collect::<Result<_>>()?,
                values: values
                    .iter()
                    .map(|value| tf.export(value))
                    .collect::<Result<_>>()?,
                fetches: job.fetches.iter().map(find).collect::<Result<_>>()?,
            })
        }
    }

    /// Runs, and shows `take` each output before that is freed.
    fn run_with(&self, mut take: impl FnMut(Object) -> Result<()>) -> Result<()> {
        let mut outputs = vec![null_mut(); self.fetches.len()];
        // SAFETY: the objects are the library's own, and the arrays have the stated lengths.
        unsafe {
            (self.tf.TF_SessionRun)(
                self.session,
                null_mut(),
                self.feeds.as_ptr(),
                self.values.as_ptr(),
                self.feeds.len() as c_int,
                self.fetches.as_ptr(),
                outputs.as_mut_ptr(),
                outputs.len() as c_int,
                null(),
                0,
                null_mut(),
                self.status,
            );
            self.tf.check(self.status)?;
            outputs
                .into_iter()
                .try_for_each(|output| take(output).map(|()| (self.tf.TF_DeleteTensor)(output)))
        }
    }
}

impl Engine for Foreign {
    fn outputs(&self) -> Result<Vec<Tensor>> {
        let mut outputs = Vec::new();
        // SAFETY: a run that succeeded gave the tensor.
        self.run_with(|output| unsafe { self.tf.import(output) }.map(|copy| outputs.push(copy)))?;
        Ok(outputs)
    }

    fn run(&self) -> Result<()> {
        self.run_with(|_| Ok(()))
    }
}
