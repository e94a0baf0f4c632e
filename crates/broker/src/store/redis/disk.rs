//! What a lone Redis's append-only file is worth. `disk.lua` keeps the evidence.

use std::sync::LazyLock;

use parking_lot::Mutex;

use super::{
    Router,
    fsync::{self, Fsync},
    keys::Keys,
    router::Script,
};
use crate::{
    error::{Error, Result},
    store::{AppendOnlyFile, Distrust},
};

static DISK: LazyLock<Script> = super::script!("disk.lua");

#[derive(Default)]
pub(super) struct Disk {
    /// The process that was last asked, and its file.
    known: Mutex<Option<(String, AppendOnlyFile)>>,
}

impl Disk {
    /// The file of this process, which has one.
    pub async fn file(
        &self,
        router: &Router,
        keys: &Keys,
        process: &str,
    ) -> Result<AppendOnlyFile> {
        if let Some((_, file)) = self.known.lock().as_ref().filter(|(asked, _)| asked == process) {
            return Ok(file.clone());
        }
        // The script goes first: before 7.0, it would take our own CONFIG GET for a CONFIG SET.
        let evidence = note(router, keys, "").await?.filter(|(asked, ..)| asked == process);
        let changed = || Error::unavailable(router.url(), "it restarted, or changed its settings");
        let (_, writers, distrust) = evidence.ok_or_else(changed)?;
        let file = match (
            distrust_of(&distrust),
            fsync::policy(router, &keys.names()).await?.map(|p| p.fsync),
        ) {
            (_, Some(Fsync::Never)) => AppendOnlyFile::Untrusted(Distrust::NeverSynced),
            (Some(distrust), _) => AppendOnlyFile::Untrusted(distrust),
            (None, None) => AppendOnlyFile::Untrusted(Distrust::UnknownPolicy),
            (None, Some(fsync)) => {
                AppendOnlyFile::Trusted { writers: writers.into(), is_slow: fsync != Fsync::Always }
            }
        };
        *self.known.lock() = Some((process.to_owned(), file.clone()));
        Ok(file)
    }

    /// Keeps the evidence up to date with rewrites and replicas. Call it regularly.
    pub async fn watch(&self, router: &Router, keys: &Keys) {
        let has_file = self.known.lock().is_some();
        if has_file && let Ok(evidence) = note(router, keys, "").await {
            let is_same = |(process, file): &mut (String, AppendOnlyFile)| {
                let is_trusted = matches!(file, AppendOnlyFile::Trusted { .. });
                evidence.as_ref().is_some_and(|(now, _, distrust)| {
                    now != process || !is_trusted || distrust.is_empty()
                })
            };
            self.known.lock().take_if(|known| !is_same(known));
        }
    }

    /// Returns once all that was written before the call is on disk.
    pub async fn sync(&self, router: &Router, keys: &Keys, sequence: &str) -> Result<()> {
        let key = keys.record(sequence);
        let policy = fsync::policy(router, &key).await?;
        if policy.is_some_and(|policy| policy.fsync == Fsync::Never) {
            *self.known.lock() = None;
            return Err(Error::unavailable(
                router.url(),
                "it has stopped syncing its append-only file",
            ));
        }
        if router.is_single() {
            // A wait that only guesses at the policy must not count after a restart.
            note(router, keys, if policy.is_none() { "unknown_policy" } else { "" }).await?;
        }
        fsync::wait(router, &key, policy.unwrap_or_default()).await
    }
}

/// The process, the earlier writers of its file, and why that is distrusted; `None` if it has none.
async fn note(
    router: &Router,
    keys: &Keys,
    news: &str,
) -> Result<Option<(String, String, String)>> {
    router.run(&DISK, &keys.disk(), &[news.to_owned()]).await
}

fn distrust_of(word: &str) -> Option<Distrust> {
    match word {
        "" => None,
        "replica" => Some(Distrust::Replica),
        "switched_on" => Some(Distrust::SwitchedOn),
        _ => Some(Distrust::UnknownPolicy),
    }
}
