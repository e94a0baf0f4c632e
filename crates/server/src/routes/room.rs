//! Large replies share the budget until they are sent, so peers that never read cost a bounded amount.

use std::sync::Arc;

use axum::{
    body::{Body, Bytes, HttpBody},
    response::{IntoResponse, Response},
};
use http_body_util::BodyExt;

use crate::{
    app::App,
    budget::Share,
    problem::{Kind, Problem},
};

/// A reply of up to this many bytes needs no room.
const SMALL: usize = 16 * 1024;

/// Room for one reply. A route that uses something up reserves it first, so a refusal costs nothing.
#[derive(Clone, Default)]
pub(super) struct Room(Option<Arc<Share>>);

impl Room {
    pub fn reserve(app: &App, bytes: usize) -> Result<Room, Problem> {
        if bytes <= SMALL {
            return Ok(Room::default());
        }
        let mut share = app.budget.share();
        match share.grow(bytes) {
            true => Ok(Room(Some(Arc::new(share)))),
            false => Err(Kind::Busy.because("too many large replies are waiting to be read")),
        }
    }

    /// The reply that this room was reserved for.
    pub fn around(self, reply: impl IntoResponse) -> Response {
        let mut response = reply.into_response();
        if self.0.is_some() {
            response.extensions_mut().insert(self);
        }
        response
    }
}

/// A reply's text, whose room is free again once the last of it is sent.
struct Held {
    text: Bytes,
    _room: Room,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.text
    }
}

pub(super) fn is_large(response: &Response) -> bool {
    response.body().size_hint().lower() > SMALL as u64
}

/// Ties a large reply to its room, which is found now if none was reserved.
pub(super) async fn hold(app: &App, response: Response) -> Result<Response, Problem> {
    let (mut head, body) = response.into_parts();
    let text = body.collect().await.expect("every reply is in memory").to_bytes();
    let _room = head.extensions.remove().map_or_else(|| Room::reserve(app, text.len()), Ok)?;
    Ok(Response::from_parts(head, Body::from(Bytes::from_owner(Held { text, _room }))))
}
