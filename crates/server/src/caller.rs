//! Who is asking, and whether they may. No browser may do more than read, whatever token it has.

use std::{borrow::Cow, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header::AUTHORIZATION, request::Parts},
};
use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    Options,
    app::App,
    browser,
    problem::{Kind, Problem},
    tokens::{Part, Role, Scope},
};

/// The sender of a request. A handler takes one, and calls [`Caller::must`] before anything else.
pub(crate) struct Caller {
    rights: Rights,
    is_browser: bool,
}

enum Rights {
    Anonymous(Role),
    Token(Arc<[Scope]>),
}

impl Caller {
    /// Identifies the sender by `token`, or else by the `Authorization` header.
    pub fn new(
        options: &Options,
        headers: &HeaderMap,
        token: Option<&str>,
    ) -> Result<Caller, Problem> {
        let token = token.map(|token| token.as_bytes().into()).or_else(|| presented(headers));
        let is_browser = browser::is_browser(headers);
        let caller = Caller { is_browser, ..Caller::with_token(options, token.as_deref())? };
        if matches!(caller.rights, Rights::Anonymous(_))
            && (is_browser || options.trusts_everyone())
            && browser::may_be_rebound(headers)
        {
            let advice = "without a token, address this server as localhost or by its IP address";
            return Err(Kind::Forbidden.because(advice));
        }
        Ok(caller)
    }

    /// A program with this token, or with none. A server without tokens ignores it.
    pub fn with_token(options: &Options, token: Option<&[u8]>) -> Result<Caller, Problem> {
        let rights = match token.filter(|_| !options.tokens.is_empty()) {
            Some(token) => {
                let unknown = || Kind::Unauthorized.because("the token is not known");
                Rights::Token(options.tokens.scopes(token).ok_or_else(unknown)?)
            }
            None if options.trusts_everyone() => Rights::Anonymous(Role::Admin),
            None if options.needs_token() => {
                return Err(Kind::Unauthorized.because("send a token: Authorization: Bearer TOKEN"));
            }
            None => Rights::Anonymous(Role::Take),
        };
        Ok(Caller { rights, is_browser: false })
    }

    /// Whether its token has been withdrawn, or given other rights, since it was identified.
    pub fn is_outdated(&self, options: &Options) -> bool {
        matches!(&self.rights, Rights::Token(scopes) if !options.tokens.still_grant(scopes))
    }

    /// Whether the caller's rights include `role` on `name`. The empty name stands for all.
    pub fn has(&self, role: Role, name: &str, part: Part) -> bool {
        match &self.rights {
            Rights::Anonymous(granted) => *granted >= role,
            Rights::Token(scopes) => scopes.iter().any(|scope| scope.covers(role, name, part)),
        }
    }

    /// [`Caller::must`] for one partition, if there is one.
    pub async fn must_in(
        &self,
        app: &App,
        role: Role,
        name: &str,
        partition: Option<&str>,
    ) -> Result<(), Problem> {
        let Some(partition) = partition else { return self.must(role, name) };
        let mut part = Part::Spelled(partition);
        if !self.has(role, name, part) && self.has(role, name, Part::Folded(partition)) {
            let whole = Box::pin(app.numbers(name, None)).await?;
            if whole.definition().folds_partitions() == Some(true) {
                part = Part::Folded(partition);
            }
        }
        self.must_for(role, name, part)
    }

    /// Refuses unless the caller may act in `role` on `name`, whether or not that exists.
    pub fn must(&self, role: Role, name: &str) -> Result<(), Problem> {
        self.must_for(role, name, Part::Whole)
    }

    /// The same for a part of it.
    pub fn must_for(&self, role: Role, name: &str, part: Part) -> Result<(), Problem> {
        if self.is_browser && role > Role::Read {
            return Err(Kind::Forbidden.because("a browser may not take IDs or change anything"));
        }
        match (self.has(role, name, part), &self.rights) {
            (true, _) => Ok(()),
            (false, Rights::Anonymous(_)) => {
                Err(Kind::Unauthorized.because("this needs a token with the role admin"))
            }
            (false, Rights::Token(_)) => {
                let name = if name.is_empty() { "*" } else { name };
                let role = format!("{role:?}").to_lowercase();
                let lack = format!("the token lacks the role {role} on {name:.128}");
                Err(Kind::Forbidden.because(match part {
                    Part::Spelled(partition) => format!("{lack}/{partition:.128}"),
                    _ => lack,
                }))
            }
        }
    }
}

/// A bearer token, or the password of a browser's login box.
fn presented(headers: &HeaderMap) -> Option<Cow<'_, [u8]>> {
    let (scheme, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let login = BASE64_STANDARD.decode(value.trim()).ok()?;
        return Some(login.splitn(2, |&byte| byte == b':').nth(1)?.to_vec().into());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().as_bytes().into())
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Caller, Problem> {
        Caller::new(&app.options, &parts.headers, None)
    }
}
