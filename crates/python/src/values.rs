//! What Python is given: results and exceptions.

use idlease_client::Error;
use pyo3::prelude::*;

/// The exception of an error's kind.
pub(crate) fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let errors = py.import("idlease._errors");
    let made =
        errors.and_then(|errors| errors.call_method1("of", (error.code(), error.to_string())));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

/// What a coroutine can return.
#[derive(IntoPyObject)]
pub(crate) enum Value {
    Nothing(Option<bool>),
    Id(i64),
    Ids(Vec<i64>),
    Text(String),
    Texts(Vec<String>),
    Number(Number),
}

macro_rules! value_from {
    ($($variant:ident($kind:ty)),*) => {$(
        impl From<$kind> for Value {
            fn from(value: $kind) -> Value {
                Value::$variant(value)
            }
        }
    )*};
}
value_from!(Id(i64), Ids(Vec<i64>), Text(String), Texts(Vec<String>), Number(Number));

impl From<()> for Value {
    fn from((): ()) -> Value {
        Value::Nothing(None)
    }
}

/// The fields of a number, as `parse` reads them.
#[pyclass(module = "idlease", frozen, get_all, eq, hash)]
#[derive(PartialEq, Hash)]
pub(crate) struct Number {
    /// The number as it is printed.
    text: String,
    /// Its partition, if the format prints that.
    partition: Option<String>,
    /// Its period, such as `2026-12`, if the serial restarts.
    period: Option<String>,
    serial: i64,
}

impl From<idlease_client::Number> for Number {
    fn from(number: idlease_client::Number) -> Number {
        Number {
            text: number.to_string(),
            partition: number.partition().map(str::to_owned),
            period: number.period().map(|period| period.to_string()),
            serial: number.serial(),
        }
    }
}

#[pymethods]
impl Number {
    fn __str__(&self) -> &str {
        &self.text
    }

    fn __repr__(&self) -> String {
        format!("<idlease.Number {} with the serial {}>", self.text, self.serial)
    }
}

/// Tells a floor hook which counter is meant.
#[pyclass(module = "idlease", frozen, get_all)]
pub(crate) struct FloorRequest {
    /// The sequence's name.
    sequence: String,
    /// The partition, if the sequence has them.
    partition: Option<String>,
    /// The period, such as `2026-12`, if the serial restarts.
    period: Option<String>,
}

impl From<idlease_client::FloorRequest> for FloorRequest {
    fn from(request: idlease_client::FloorRequest) -> FloorRequest {
        let period = request.period.map(|period| period.to_string());
        FloorRequest { sequence: request.sequence, partition: request.partition, period }
    }
}
