//! Copies NumPy's arrays into Rust's own memory, which can be read without the GIL.

use numpy::ndarray::{Array, Dimension, IxDyn};
use numpy::{AllowTypeChange, PyArrayLike};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Whatever NumPy can make an array of floats of.
pub type Floats<'py> = PyArrayLike<'py, f32, IxDyn, AllowTypeChange>;

pub fn require(holds: bool, fault: &str) -> PyResult<()> {
    if holds { Ok(()) } else { Err(PyValueError::new_err(fault.to_owned())) }
}

/// In row-major order, whatever the shape.
pub fn flat(array: &Floats) -> Vec<f32> {
    array.as_array().iter().copied().collect()
}

/// Checks that it has the axes of `D`, and is finite. An error calls it `name`.
pub fn owned<D: Dimension>(name: &str, array: &Floats) -> PyResult<Array<f32, D>> {
    let view = array.as_array();
    require(view.iter().all(|x| x.is_finite()), &format!("{name} has NaN or infinity"))?;
    let wrong = |_| PyValueError::new_err(format!("{name} cannot have the shape {:?}", view.shape()));
    view.to_owned().into_dimensionality().map_err(wrong)
}
