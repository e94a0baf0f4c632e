//! What Python gives: definitions, floors, counts and dates.

use idlease_client::{Definition, Error, Floor, jiff::civil::Date, parse_date};
use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyBool, PyDict},
};

use crate::values::exception;

/// The longest list that one call returns. A list of IDs takes 40 bytes for each.
const MOST_IN_LIST: i64 = 10_000_000;

/// A definition from its keywords. One that is `None` is left out.
pub(crate) fn definition(name: &str, keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Definition> {
    let mut definition = Definition::new(name);
    for (keyword, value) in keywords.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        let (py, keyword) = (keyword.py(), keyword.to_string());
        definition = with_option(definition, &keyword, &value).map_err(|error| match error
            .is_instance_of::<PyTypeError>(
            py,
        ) {
            true => PyTypeError::new_err(format!("{keyword}: {}", error.value(py))),
            false => error,
        })?;
    }
    Ok(definition)
}

fn with_option(
    mut definition: Definition,
    keyword: &str,
    value: &Bound<'_, PyAny>,
) -> PyResult<Definition> {
    match keyword {
        "start" => return Ok(definition.start(value.extract()?)),
        "above" => return Ok(definition.above(floor(value)?)),
        "exact_partitions" => return Ok(definition.fold_partitions(!value.extract::<bool>()?)),
        "max" => definition.max = value.extract()?,
        "format" => definition.format = value.extract()?,
        "timezone" => definition.timezone = Some(value.to_string()),
        "reset" => {
            let reset = value.extract::<String>()?.parse();
            definition.reset = Some(reset.map_err(|error| exception(value.py(), &error))?);
        }
        "year_starts" => definition.year_starts = value.extract()?,
        "backdate" => definition.backdate = value.extract()?,
        "scrambled" => definition.scrambled = value.extract()?,
        "partitioned" => definition.partitioned = value.extract()?,
        "strict" => definition.strict = value.extract()?,
        "stride" => definition.stride = value.extract()?,
        "offset" => definition.offset = value.extract()?,
        _ => return Err(PyTypeError::new_err("a definition has no such option")),
    }
    Ok(definition)
}

/// The highest ID or number in use, or `None`.
pub(crate) fn floor(value: &Bound<'_, PyAny>) -> PyResult<Floor> {
    if let Ok(text) = value.extract::<Option<String>>() {
        return Ok(text.into());
    }
    match value.extract::<i64>() {
        Ok(id) if !value.is_instance_of::<PyBool>() => Ok(id.into()),
        _ => Err(PyTypeError::new_err(format!(
            "a floor is a 64-bit int, a str or None, not this {}",
            value.get_type().name()?
        ))),
    }
}

pub(crate) fn count(py: Python<'_>, count: i64) -> PyResult<u64> {
    if !(0..=MOST_IN_LIST).contains(&count) {
        let reason = format!("the count is {count}; it must be from 0 to {MOST_IN_LIST}");
        return Err(exception(py, &Error::Invalid(reason)));
    }
    Ok(count as u64)
}

/// A `datetime.date`, or its text.
pub(crate) fn date(date: Option<&Bound<'_, PyAny>>) -> PyResult<Option<Date>> {
    let parse = |date: &Bound<'_, PyAny>| {
        if date.hasattr("hour")? {
            let reason = "a datetime's day depends on its zone; pass its .date()".to_owned();
            return Err(exception(date.py(), &Error::Invalid(reason)));
        }
        parse_date(&date.to_string()).map_err(|error| exception(date.py(), &error))
    };
    date.map(parse).transpose()
}
