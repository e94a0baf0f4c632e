//! Other processes: this program again, with a job in its environment. They signal through files.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Barrier,
    thread,
};

use idlease_client::Error;
use idlease_pool::Origin;
use idlease_rig::wait_until;
use pollster::block_on;
use serde::{Deserialize, Serialize};

use crate::site::{self, HOUR, PATIENCE, Site};

const VARIABLE: &str = "IDLEASE_TEST_JOB";

pub const CROWD: usize = 8;
pub const CALLERS: usize = 50;
pub const DRAWERS: usize = 4;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Task {
    Miss,
    Reload,
    Append,
    DrawDry,
}

#[derive(Serialize, Deserialize)]
struct Job {
    task: Task,
    number: usize,
    size: usize,
    url: String,
    ledger: Option<String>,
    folder: PathBuf,
}

/// Killed when dropped.
pub struct Worker(Child);

impl Worker {
    pub fn start(site: &Site, url: String, task: Task, number: usize, size: usize) -> Worker {
        let job =
            Job { task, number, size, url, ledger: site.ledger.clone(), folder: site.path("") };
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--exact", "be_a_worker", "--nocapture"]).stdout(Stdio::null());
        Worker(command.env(VARIABLE, serde_json::to_string(&job).unwrap()).spawn().unwrap())
    }

    pub fn finish(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Returns whether this process had a job.
pub fn work_if_asked() -> bool {
    let Ok(job) = std::env::var(VARIABLE) else { return false };
    let job: Job = serde_json::from_str(&job).unwrap();
    match job.task {
        Task::Miss => job.miss(),
        Task::Reload => drop(site::reload(&site::shelves(&job.url), job.number, job.size)),
        Task::Append => {
            let pool = site::pool(&site::connect(&job.url, job.ledger.as_deref()));
            block_on(pool.load(&site::codes(job.number, job.size), Origin::Unknown)).unwrap();
        }
        Task::DrawDry => job.draw_dry(),
    }
    true
}

impl Job {
    fn file(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}-{}", self.number))
    }

    fn wait_for(&self, name: &str) {
        wait_until(name, PATIENCE, || self.folder.join(name).exists());
    }

    /// The loader does not answer before the callers of all processes have set off.
    fn miss(&self) {
        let (shelves, start) = (site::shelves(&self.url), Barrier::new(CALLERS));
        let loader = || {
            let loads = File::options().create(true).append(true).open(self.folder.join("loads"));
            loads.unwrap().write_all(b"x").unwrap();
            (0..CROWD).for_each(|number| self.wait_for(&format!("asking-{number}")));
            site::answer(1, self.size)
        };
        let call = || {
            if start.wait().is_leader() {
                fs::write(self.file("asking"), "").unwrap();
            }
            block_on(shelves.get_or_load("all", HOUR, loader)).unwrap()
        };
        let lists: Vec<_> = thread::scope(|scope| {
            let callers: Vec<_> = (0..CALLERS).map(|_| scope.spawn(call)).collect();
            callers.into_iter().map(|caller| caller.join().unwrap()).collect()
        });
        assert_eq!(site::version_of(&lists[0], self.size), 1);
        let place = |list: &idlease_pool::List| list.get(0).unwrap().as_ptr();
        assert!(lists.iter().all(|list| place(list) == place(&lists[0])), "the list is shared");
    }

    /// It draws on while Redis is killed, but never so far that the pool is dry before that.
    fn draw_dry(&self) {
        let pool = site::pool(&site::connect(&self.url, self.ledger.as_deref()));
        let mut drawn = BufWriter::new(File::create(self.file("drawn")).unwrap());
        let share = self.size / DRAWERS;
        for count in 0.. {
            if count == share / 10 {
                fs::write(self.file("drawing"), "").unwrap();
            } else if count == share / 2 {
                self.wait_for("crashed");
            }
            match block_on(pool.draw()) {
                Ok(code) => writeln!(drawn, "{code}").unwrap(),
                Err(Error::Exhausted { .. }) => break,
                Err(error) => assert!(error.is_retryable(), "{error}"),
            }
        }
        drawn.flush().unwrap();
    }
}
