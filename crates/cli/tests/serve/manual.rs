//! The manual's commands, run as they are written, but on servers of the test's own.

use std::{collections::HashMap, fs, path::Path, process::Command};

use idlease_broker::store::redis::ACL_COMMANDS;
use idlease_rig::{MariaDb, Postgres, Redis};
use tempfile::TempDir;

use crate::server::{Server, Site, in_repository, output};

/// The fenced blocks of one language on a page. There is at least one.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(in_repository(page)).unwrap();
    let opening = format!("```{language}\n");
    let bodies = text.split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap());
    let blocks: Vec<_> = bodies.map(str::to_owned).collect();
    assert!(!blocks.is_empty(), "{page} has no {language} block");
    blocks
}

/// Whether `printed` is what the manual shows, but for today's date in a number.
fn matches(shown: &str, printed: &str) -> bool {
    let undated = |line: &str| match line.find("20").filter(|_| !line.contains([' ', '"'])) {
        Some(at) if line.len() >= 14 => format!("{}{}", &line[..at], &line[line.len() - 6..]),
        _ => line.to_owned(),
    };
    shown.len() == printed.len() && shown.lines().map(undated).eq(printed.lines().map(undated))
}

/// A reader's shell, in an empty home folder.
struct Terminal {
    home: TempDir,
    exports: HashMap<String, String>,
    /// Each address in the manual, and the one that stands in for it.
    addresses: Vec<(&'static str, String)>,
    server: Option<Server>,
}

impl Terminal {
    fn new(addresses: impl Into<Vec<(&'static str, String)>>) -> Terminal {
        let (home, addresses) = (TempDir::new().unwrap(), addresses.into());
        Terminal { home, exports: HashMap::new(), addresses, server: None }
    }

    fn localized(&self, text: &str) -> String {
        self.addresses.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    }

    fn shell(&self, line: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_idlease")).parent().unwrap().display();
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
        shell.env("HOME", self.home.path()).envs(&self.exports).current_dir(&self.home);
        shell.args(["-c", &self.localized(line)]);
        shell
    }

    fn run(&self, line: &str) -> String {
        output(&mut self.shell(line))
    }

    /// Runs each `$` line of a page. What the page shows below it is what it must print.
    fn follow(&mut self, page: &str) {
        let text = format!("\n{}", blocks(page, "console").concat()).replace("\\\n", "");
        for step in text.split("\n$ ").skip(1) {
            let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
            if let Some(settings) = line.strip_prefix("export ") {
                for (name, value) in
                    self.localized(settings).split(' ').flat_map(|s| s.split_once('='))
                {
                    self.exports.insert(name.to_owned(), value.to_owned());
                }
            } else if let Some(serve) = line.strip_suffix(" &") {
                let serve = serve.replace("127.0.0.1:6380", "127.0.0.1:0");
                let server = Server::start(self.shell(&format!("exec {serve}")));
                self.addresses.push(("-p 6380", format!("-p {}", server.resp_port)));
                self.addresses.push(("127.0.0.1:8080", format!("127.0.0.1:{}", server.port)));
                self.server = Some(server);
            } else {
                let (shown, printed) = (self.localized(shown.trim()), self.run(line));
                assert!(shown.is_empty() || matches(&shown, &printed), "{line}: {printed}");
            }
        }
    }
}

#[test]
fn the_first_commands_print_what_is_shown() {
    for page in [
        "README.md",
        "crates/cli/README.md",
        "docs/command.md",
        "docs/http.md",
        "docs/numbers.md",
        "docs/redis-protocol.md",
        "docs/tenants.md",
    ] {
        let redis = Redis::start();
        Terminal::new([("redis://127.0.0.1:6379", redis.url())]).follow(page);
    }
}

#[test]
fn each_recipe_prints_what_is_shown() {
    let (terminal, page) =
        (Terminal::new([]), fs::read_to_string(in_repository("README.md")).unwrap());
    let table = page.lines().skip_while(|line| !line.starts_with("| You want"));
    let rows: Vec<_> = table.take_while(|line| line.starts_with('|')).skip(2).collect();
    assert!(rows.len() > 10);
    for row in rows {
        let [_, command, between, shown, _] = row.split('`').collect::<Vec<_>>()[..] else {
            panic!("{row} is no recipe")
        };
        let printed = terminal.run(&format!(
            "DONT_FAKE_MONOTONIC=1 faketime -m '2027-01-02 12:00 UTC' idlease {command}"
        ));
        let shape = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0");
        let is_example = between.contains("such as") && shape(shown) == shape(&printed);
        assert!(printed == shown || is_example, "{command}: {printed}");
    }
}

#[test]
fn the_pool_commands_print_what_is_shown() {
    let redis = Redis::start();
    Terminal::new([("redis://127.0.0.1:6379", redis.url())]).follow("docs/pools.md");
}

#[test]
fn a_restore_and_a_copy_for_staging_go_as_shown() {
    let (redis, staging) = (Redis::start(), Redis::start());
    let addresses = [("redis://127.0.0.1:6379", redis.url()), ("redis://staging", staging.url())];
    Terminal::new(addresses).follow("docs/safety.md");
}

#[test]
fn probes_backups_and_moves_go_as_shown() {
    let (redis, new, postgres) = (Redis::start(), Redis::start(), Postgres::start());
    let mut terminal = Terminal::new([
        ("redis://127.0.0.1:6379", redis.url()),
        ("redis://new-host", new.url()),
        ("postgres://db/app", postgres.url()),
    ]);
    terminal.follow("docs/operations.md");
    assert_eq!(terminal.run("sqlite3 ledger.bak 'SELECT counter FROM idlease_counters'"), "1");
    assert!(terminal.run("cat ledger.sql").contains("orders"));
}

#[test]
fn the_migrations_continue_their_sources() {
    let (redis, ledger, old) = (Redis::start(), Postgres::start(), MariaDb::start());
    old.sql(
        "CREATE TABLE tiny_id_info (biz_type TEXT, max_id BIGINT, delta INT, remainder INT);
         INSERT INTO tiny_id_info VALUES ('order', 100001, 2, 1);
         CREATE TABLE tiny_id_token (token TEXT, biz_type TEXT);
         INSERT INTO tiny_id_token VALUES ('t0ken', 'order')",
    );
    let client = format!("mariadb --no-defaults -h 127.0.0.1 -P {} -u root -N idlease", old.port());
    let mut terminal = Terminal::new([
        ("redis://ids", redis.url()),
        ("postgres://db/app", ledger.url()),
        ("mysql://reader@old-db/tinyid", old.url()),
        ("mysql -N tinyid", client),
    ]);
    terminal.run("idlease next invoices --create -n 7");
    terminal.follow("docs/migration.md");
    assert_eq!(terminal.run("idlease next invoices"), "8");
    let server = Server::start(terminal.shell("exec idlease serve --tokens tokens"));
    assert_eq!(server.ask("GET /tinyid/id/nextIdSimple?bizType=order&token=t0ken").body, "100003");
}

#[test]
fn the_systemd_unit_starts_a_server_that_heeds_the_file_of_tokens() {
    let (unit, tokens) = (&blocks("docs/http.md", "ini")[0], &blocks("docs/http.md", "text")[0]);
    let mut terminal = Terminal::new([("0.0.0.0:8080", "127.0.0.1:0".to_owned())]);
    fs::write(terminal.home.path().join("tokens"), tokens).unwrap();
    terminal.exports.insert("CREDENTIALS_DIRECTORY".to_owned(), ".".to_owned());
    terminal.run("idlease create orders");
    let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/"));
    let server = Server::start(terminal.shell(&format!("exec {}", start.unwrap())));
    let statuses = tokens.lines().skip(1).map(|line| {
        let header = format!("Authorization: Bearer {}", line.split(' ').next().unwrap());
        server.ask_with("POST /v1/sequences/orders/next", &[&header], "").status
    });
    assert_eq!(statuses.collect::<Vec<_>>(), [200, 403, 403]);
}

#[test]
fn an_error_looks_as_shown() {
    let reply = Site::sqlite().serve("").next("oredrs", 1);
    assert_eq!(reply.body, blocks("docs/http.md", "json")[0].trim());
}

#[test]
fn the_acl_is_the_one_that_is_tested() {
    let shown = blocks("docs/stores.md", "text").remove(1);
    let commands = shown.split_whitespace().filter(|word| word.starts_with('+'));
    assert!(commands.eq(ACL_COMMANDS.split_whitespace()));
    Redis::start().run(&shown.split_whitespace().collect::<Vec<_>>());
}
