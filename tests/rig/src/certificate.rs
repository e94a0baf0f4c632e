//! A throwaway certificate authority, with certificates for a server and a client.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::program::{hand_over, output, program, scratch_dir};

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";

/// The PEM files `ca.crt`, `server.crt`, `server.key`, `client.crt` and `client.key`.
pub struct Certificates(TempDir);

impl Certificates {
    /// The server's is for `names`, such as `IP:127.0.0.1, DNS:localhost`.
    pub fn issue(names: &str) -> Certificates {
        let files = Certificates(scratch_dir());
        let openssl = |args: String| {
            output(program("openssl").current_dir(&files.0).args(args.split_whitespace()));
        };
        openssl(format!("req -x509 {NEW_KEY} -subj /CN=rig -days 7 -keyout ca.key -out ca.crt"));
        let extensions = format!("subjectAltName = {names}\nbasicConstraints = CA:FALSE\n");
        fs::write(files.path("extensions"), extensions).expect("write the extensions");
        for party in ["server", "client"] {
            openssl(format!("req {NEW_KEY} -subj /CN={party} -keyout {party}.key -out request"));
            openssl(format!(
                "x509 -req -in request -CA ca.crt -CAkey ca.key -CAcreateserial -days 7 \
                 -extfile extensions -out {party}.crt"
            ));
        }
        hand_over(files.0.path());
        hand_over(&files.path("server.key"));
        files
    }

    /// Where one of the files is.
    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }
}
