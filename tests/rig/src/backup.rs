//! Copying a Redis server's data files, and putting them back.

use std::path::Path;

use tempfile::TempDir;

use crate::program::{output, program, scratch_dir};
use crate::redis::{ADMIN, Redis};
use crate::wait::wait_for;

const SNAPSHOT: &str = "dump.rdb";
/// The append-only file is one file before Redis 7, and a directory since.
const DATA_FILES: [&str; 3] = [SNAPSHOT, "appendonly.aof", "appendonlydir"];

/// A copy of a server's data, for [`Redis::restart_from`].
pub struct Backup(TempDir);

impl Redis {
    /// Runs `SAVE`, then copies the snapshot and any append-only files.
    /// The snapshot also stays in place, where the next restart finds it.
    pub fn backup(&self) -> Backup {
        self.insist(&["SAVE"]);
        let rewritten =
            || self.try_info("persistence").filter(|i| i["aof_rewrite_in_progress"] == "0");
        wait_for("the append-only file is rewritten", || self.log_tail(), rewritten);
        let backup = Backup(scratch_dir());
        copy_data(self.dir(), backup.0.path());
        backup
    }

    /// Runs `redis-cli --rdb`, which the server sees as a replica's visit.
    /// The result is a snapshot alone, which a server with `--appendonly yes` does not load.
    pub fn take_remote_backup(&self) -> Backup {
        let backup = Backup(scratch_dir());
        let mut cli = program("redis-cli");
        cli.args(["-u", &self.url_as(ADMIN, ADMIN), "--rdb"]).arg(backup.0.path().join(SNAPSHOT));
        output(&mut cli);
        backup
    }

    /// Kills the server, and starts it with the backup's data in place of its own.
    pub fn restart_from(&mut self, backup: &Backup) {
        self.kill();
        output(program("rm").current_dir(self.dir()).arg("-rf").args(DATA_FILES));
        copy_data(backup.0.path(), self.dir());
        self.restart();
    }

    /// Kills the server, and starts it with no data.
    pub fn restart_empty(&mut self) {
        self.restart_from(&Backup(scratch_dir()));
    }
}

fn copy_data(from: &Path, to: &Path) {
    for source in DATA_FILES.map(|name| from.join(name)).iter().filter(|path| path.exists()) {
        output(program("cp").arg("-R").arg(source).arg(to));
    }
}
