//! A throwaway certificate authority, and a server certificate for loopback.

use std::fs;
use std::path::Path;

use crate::program::{output, program};

pub(crate) const CA_FILE: &str = "ca.crt";

/// The Redis arguments that use the files which [`issue`] writes.
pub(crate) const REDIS_ARGS: &str =
    "--tls-cert-file server.crt --tls-key-file server.key --tls-auth-clients no";

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
const EXTENSIONS: &str = "subjectAltName = IP:127.0.0.1, DNS:localhost
basicConstraints = CA:FALSE
extendedKeyUsage = serverAuth
";

pub(crate) fn issue(dir: &Path) {
    fs::write(dir.join("server.ext"), EXTENSIONS).expect("write the certificate's extensions");
    for args in [
        format!("req -x509 {NEW_KEY} -subj /CN=idlease-rig -days 7 -keyout ca.key -out {CA_FILE}"),
        format!("req {NEW_KEY} -subj /CN=localhost -keyout server.key -out server.csr"),
        format!(
            "x509 -req -in server.csr -CA {CA_FILE} -CAkey ca.key -CAcreateserial -days 7 \
             -extfile server.ext -out server.crt"
        ),
    ] {
        output(program("openssl").current_dir(dir).args(args.split_whitespace()));
    }
}
