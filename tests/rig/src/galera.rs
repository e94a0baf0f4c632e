//! A MariaDB Galera cluster.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::mariadb::MariaDb;
use crate::port::{Port, loopback};
use crate::program::{hand_over, scratch_dir};
use crate::wait::wait_for;

const PROVIDER: &str = "/usr/lib/galera/libgalera_smm.so";

/// Copies the first node's files to the second as it joins. MariaDB runs it on both, and talks to
/// it by the lines that it prints. The stock scripts would listen on every address of the machine.
const TRANSFER: &str = r#"#!/bin/sh
set -e
here=$(dirname "$0")
while [ $# -gt 0 ]; do
    case $1 in --role) role=$2 ;; --datadir) cd "$2" ;; esac
    shift
done
wait_for() { until [ -s "$1" ]; do [ -f "$0" ]; sleep 0.05; done; }
if [ "$role" = donor ]; then
    echo "flush tables"
    wait_for tables_flushed
    cp -R ibdata* ib_logfile* aria_log* */ "$here/joiner/"
    mv tables_flushed "$here/position"
    echo "continue"
    echo "done $(cat "$here/position")"
else
    ln -s "$PWD" "$here/joiner"
    echo "ready 127.0.0.1"
    wait_for "$here/position"
    cat "$here/position"
fi
"#;

/// Two MariaDB nodes that both take writes to the database `idlease`. They cannot be restarted.
pub struct Galera {
    /// The nodes.
    pub nodes: [MariaDb; 2],
    _ports: [[Port; 2]; 2],
}

impl Galera {
    /// Starts both nodes, and waits until they form one cluster.
    pub fn start() -> Self {
        assert!(
            Path::new(PROVIDER).is_file(),
            "Galera is not installed: run scripts/install-test-servers"
        );
        let ports = [(); 2].map(|()| [Port::reserve(), Port::reserve()]);
        let scripts = scratch_dir();
        let script = scripts.path().join("wsrep_sst_local");
        fs::write(&script, TRANSFER).expect("write the transfer script");
        fs::set_permissions(&script, Permissions::from_mode(0o755)).expect("make it executable");
        hand_over(scripts.path());

        let first = node(&ports[0], "", scripts.path());
        let second = node(&ports[1], &loopback(ports[0][0].number()).to_string(), scripts.path());
        let nodes = [first, second];
        let is_ready = |node: &MariaDb| {
            let status = "SHOW STATUS WHERE Variable_name IN ('wsrep_cluster_size', 'wsrep_ready')";
            node.sql(status) == "wsrep_cluster_size\t2\nwsrep_ready\tON"
        };
        wait_for(
            "the nodes form a cluster",
            || nodes.iter().map(|node| node.process.log_tail()).collect(),
            || nodes.iter().all(is_ready).then_some(()),
        );
        Self { nodes, _ports: ports }
    }
}

/// Starts a node that joins `peer`, or founds the cluster if `peer` is empty.
fn node([group, transfer]: &[Port; 2], peer: &str, scripts: &Path) -> MariaDb {
    let [group, transfer] = [group, transfer].map(|port| loopback(port.number()));
    let arguments = [
        "--wsrep-on=ON",
        &format!("--wsrep-provider={PROVIDER}"),
        &format!("--wsrep-cluster-address=gcomm://{peer}"),
        &format!("--wsrep-node-address={group}"),
        // The long time-outs keep a busy machine from splitting the cluster.
        &format!(
            "--wsrep-provider-options=gmcast.listen_addr=tcp://{group};ist.recv_addr={transfer};\
             gcache.size=8M;evs.suspect_timeout=PT60S;evs.inactive_timeout=PT90S;\
             evs.install_timeout=PT60S;gmcast.peer_timeout=PT30S"
        ),
        "--wsrep-sst-method=local",
        "--binlog-format=ROW",
        "--innodb-autoinc-lock-mode=2",
    ];
    let path = format!("{}:/usr/bin:/bin", scripts.display());
    MariaDb::launch(None, |command| _ = command.args(arguments).env("PATH", path))
}
