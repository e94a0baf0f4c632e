//! Telling a browser's requests from a program's, by headers that a web page cannot remove.

use std::net::IpAddr;

use axum::http::{
    HeaderMap, HeaderName,
    header::{ACCEPT_LANGUAGE, HOST, ORIGIN, USER_AGENT},
    uri::Authority,
};

static SEC_FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

/// An image or a link carries no `Origin`, and over plain HTTP only `localhost` gets
/// `Sec-Fetch-Site`. What remains then is a browser's name together with its languages. Hutool, a
/// Java HTTP client, sends both, but adds its own name.
pub(crate) fn is_browser(headers: &HeaderMap) -> bool {
    let names_browser =
        |agent: &[u8]| agent.starts_with(b"Mozilla/") && !agent.ends_with(b"Hutool");
    headers.contains_key(ORIGIN)
        || headers.contains_key(&SEC_FETCH_SITE)
        || (headers.contains_key(ACCEPT_LANGUAGE)
            && headers.get(USER_AGENT).is_some_and(|agent| names_browser(agent.as_bytes())))
}

/// Whether the request is for a name that a stranger's DNS could have pointed at this server.
pub(crate) fn may_be_rebound(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(HOST) else { return false };
    // The usual case, without the allocation of an `Authority`.
    if host.to_str().is_ok_and(|host| host.parse::<std::net::SocketAddr>().is_ok()) {
        return false;
    }
    !Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host();
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}
