//! A batch as a reply, in the form that the caller accepts.

use axum::{
    Json,
    http::{
        HeaderMap, HeaderValue,
        header::{ACCEPT, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use idlease_client::NumberBatch;
use serde::Serialize;
use utoipa::ToSchema;

use super::next::ID_LENGTH;

/// IDs or printed numbers. They are strings, since JavaScript rounds integers above 2^53.
#[derive(Serialize, ToSchema)]
pub(super) struct Ids {
    pub ids: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Style {
    Json,
    Lines,
}

impl Style {
    /// JSON, unless `Accept` ranks plain text above it.
    pub fn accepted(headers: &HeaderMap) -> Style {
        let accept = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or("");
        let quality = |names: &[&str]| {
            let ranges = accept.split(',').filter_map(|range| {
                let mut parts = range.split(';').map(str::trim);
                let name = parts.next()?;
                names.iter().find(|each| each.eq_ignore_ascii_case(name))?;
                parts.find_map(|part| part.strip_prefix("q=")).map_or(Some(1.0), |q| q.parse().ok())
            });
            ranges.fold(0.0, f32::max)
        };
        let text = quality(&["text/plain", "text/*"]);
        let prefers_text = text > 0.0 && text > quality(&["application/json", "application/*"]);
        if prefers_text { Style::Lines } else { Style::Json }
    }

    /// Prints a batch of this partition that is not empty.
    pub fn reply(self, mut batch: NumberBatch, partition: Option<&str>) -> Response {
        let needs_escape = |byte| matches!(byte, b'"' | b'\\' | ..b' ');
        let users_text = [batch.format(), partition.unwrap_or_default()];
        if self == Style::Json && users_text.iter().any(|text| text.bytes().any(needs_escape)) {
            return Json(Ids { ids: batch.map(|each| each.to_string()).collect() }).into_response();
        }
        let (media_type, [open, separator, close]) = match self {
            Style::Json => (
                const { HeaderValue::from_static("application/json") },
                ["{\"ids\":[\"", "\",\"", "\"]}"],
            ),
            Style::Lines => {
                (const { HeaderValue::from_static("text/plain; charset=utf-8") }, ["", "\n", "\n"])
            }
        };
        let mut body = Vec::with_capacity(open.len() + batch.len() * ID_LENGTH);
        body.extend_from_slice(open.as_bytes());
        batch.write_to(&mut body, separator.as_bytes(), u64::MAX);
        body.truncate(body.len() - separator.len());
        body.extend_from_slice(close.as_bytes());
        let mut response = Response::new(body.into());
        response.headers_mut().insert(CONTENT_TYPE, media_type);
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_sent_only_to_those_who_prefer_it() {
        for (accept, style) in [
            ("*/*", Style::Json),
            ("application/json, text/plain, */*", Style::Json),
            ("text/plain;q=0", Style::Json),
            ("Text/Plain; charset=utf-8", Style::Lines),
            ("application/json;q=0.5, text/*", Style::Lines),
        ] {
            let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(accept))]);
            assert_eq!(Style::accepted(&headers), style, "{accept}");
        }
    }
}
