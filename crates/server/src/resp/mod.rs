//! The Redis protocol, so that code which calls `INCR` changes only its address.

mod command;
mod counters;
mod frame;
mod reply;
mod session;
mod wire;

use std::sync::Arc;

pub(crate) use reply::error_line;
use tokio::{net::TcpStream, sync::watch};

use self::{session::Session, wire::Wire};
use crate::app::App;

/// Answers one connection until it ends, or until `draining` changes and all it has sent is answered.
pub(crate) async fn serve(app: Arc<App>, stream: TcpStream, mut draining: watch::Receiver<()>) {
    let mut wire = Wire::new(&app, stream);
    let mut session = Session::new(&app);
    let mut drained = std::pin::pin!(draining.changed());
    loop {
        let Ok(stays_open) = session.answer_all(&mut wire).await else { return };
        if wire.flush().await.is_err() || !stays_open {
            return;
        }
        if wire.take_read_ahead() {
            continue;
        }
        let is_busy = session.is_in_transaction();
        tokio::select! {
            biased;
            read = wire.read(session.may_stay_idle()) => if read.is_err() { return },
            _ = &mut drained, if !is_busy => return,
        }
    }
}
