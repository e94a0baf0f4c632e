//! The native part of the Python package. It only translates: every rule is the Rust client's.

mod client;
mod connection;
mod handles;
mod latest;
mod options;
mod values;
mod waiting;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::{
        client::Client,
        connection::close_all,
        handles::{Numbers, Sequence},
        values::{FloorRequest, Number},
        waiting::{Bell, Call},
    };
}
