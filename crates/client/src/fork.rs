//! In a forked child, handles and cursors give no IDs.
//!
//! `fork` copies every buffer, so parent and child would hand out the same IDs. To test for that
//! in each call would slow the hot path. Instead, a handler that runs in the child empties every
//! buffer. All calls then take the slow path, which asks [`Process::check`] before anything else.
//!
//! `fork` copies only the thread that calls it. A lock that another thread held stays locked in the
//! child for good, so the child must not lock, wake or drop what it shares with the client's
//! thread.
//!
//! Calls that skip the handlers of `pthread_atfork`, such as a raw `clone`, are not noticed.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use idlease_broker::{Error, Result};

pub(crate) trait HoldsIds: Send + Sync + 'static {
    /// Runs in a new child, before `fork` returns. It may use atomics, and nothing else.
    fn empty_in_child(&self);
}

type Holders = Vec<Weak<dyn HoldsIds>>;

/// Not `parking_lot`'s mutex: unlocking that can take another lock, which the child must not.
static HOLDERS: Mutex<Holders> = Mutex::new(Vec::new());

/// How many forks lie between the first process and this one. Relaxed: it changes only while a
/// process has a single thread.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Process(u64);

impl Process {
    pub fn current() -> Process {
        #[cfg(unix)]
        handlers::install();
        Process(FORKS.load(Relaxed))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    /// Fails in a child of that process.
    pub fn check(self) -> Result<()> {
        self.is_current().then_some(()).ok_or_else(|| Error::Setup {
            store: "this client".to_owned(),
            cause: "it was copied by fork, and its IDs belong to the parent process; \
                connect a new client in the child"
                .to_owned(),
        })
    }

    /// Awaits `work`, but fails if a child takes the wait over: nobody there would end it.
    pub async fn wait_for<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.check()?;
            work.as_mut().poll(context)
        })
        .await
    }
}

/// Has `holder` emptied in every child that is forked from now on.
pub(crate) fn empty_in_children(holder: &Arc<impl HoldsIds>) {
    let mut holders = hold_off();
    if holders.len() == holders.capacity() {
        holders.retain(|holder| holder.strong_count() > 0);
        let room = holders.len();
        holders.reserve(room);
    }
    holders.push(Arc::downgrade(holder) as _);
}

/// Makes `fork` wait until the guard is dropped. Hold it around a process-wide lock that a new
/// client in the child will need.
pub(crate) fn hold_off() -> MutexGuard<'static, Holders> {
    HOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(unix)]
#[allow(unsafe_code)]
mod handlers {
    use std::{cell::Cell, mem::ManuallyDrop, sync::Once};

    use idlease_broker::store::fork_gate;

    use super::{FORKS, Holders, Mutex, MutexGuard, PoisonError, Relaxed, Weak, hold_off};

    type Guard = (MutexGuard<'static, Holders>, MutexGuard<'static, ()>);

    /// Held by the one thread that is forking.
    static FORKING: Mutex<()> = Mutex::new(());

    thread_local! {
        /// Held across the fork, so that the child finds the list whole. Without a destructor, it
        /// can be reached even while its thread ends.
        static HELD: Cell<Option<ManuallyDrop<Guard>>> = const { Cell::new(None) };
    }

    pub fn install() {
        static INSTALLED: Once = Once::new();
        INSTALLED.call_once(|| {
            // SAFETY: the call only stores three pointers to functions that take no arguments and
            // do not unwind. The child's handler may do only what is safe in a signal handler: it
            // uses atomics, allocates and frees nothing, and unlocks mutexes that its thread holds.
            let failure = unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
            assert_eq!(failure, 0, "out of memory");
        });
    }

    extern "C" fn before() {
        // The gate comes first: a transaction's thread may need the lock before it can end.
        let turn = FORKING.lock().unwrap_or_else(PoisonError::into_inner);
        fork_gate::close();
        HELD.set(Some(ManuallyDrop::new((hold_off(), turn))));
    }

    extern "C" fn parent() {
        fork_gate::open();
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn child() {
        FORKS.fetch_add(1, Relaxed);
        fork_gate::open_in_child();
        if let Some((holders, _turn)) = HELD.take().map(ManuallyDrop::into_inner) {
            // No other thread runs, so an upgraded reference is never the last one.
            holders.iter().filter_map(Weak::upgrade).for_each(|holder| holder.empty_in_child());
        }
    }
}
