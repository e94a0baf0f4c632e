//! Headless Chromium, driven through its DevTools pipe.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    thread,
};

use idlease_rig::{http::PATIENCE, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync \
    --no-proxy-server --window-size=1100,800";

/// Names under `.example` lead to loopback, and no other name leads anywhere.
const RESOLVER: &str =
    "--host-resolver-rules=MAP *.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

pub struct Chromium {
    child: Child,
    messages: Receiver<Value>,
    /// The tab that calls go to.
    tab: Option<Value>,
    _profile: TempDir,
}

impl Chromium {
    pub fn start() -> Chromium {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]);
        command.args(FLAGS.split_whitespace()).arg(RESOLVER);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (pipe, (sender, messages)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        thread::spawn(move || {
            let mut frames = pipe.split(0).map_while(Result::ok);
            frames.try_for_each(|frame| sender.send(serde_json::from_slice(&frame).unwrap()))
        });

        let mut chromium = Chromium { child, messages, tab: None, _profile: profile };
        let target = chromium.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        chromium.tab = Some(chromium.call("Target.attachToTarget", attach)["sessionId"].take());
        chromium
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut call = json!({"id": 1, "method": method, "params": params});
        if let Some(tab) = &self.tab {
            call["sessionId"] = tab.clone();
        }
        let _ = write!(self.child.stdin.as_mut().unwrap(), "{call}\0");
        loop {
            let silent = "chromium does not answer: run scripts/install-test-servers";
            let mut message = self.messages.recv_timeout(PATIENCE).expect(silent);
            if message["id"] == 1 {
                return message["result"].take();
            }
        }
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    /// The value of a JavaScript expression, once its promise has settled.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// Waits until the page shows `text`, with any run of white space as one space.
    #[track_caller]
    pub fn await_text(&mut self, text: &str) {
        wait_until(&format!("the page shows {text:?}"), PATIENCE, || {
            let shown = self.evaluate(r"document.body.innerText.replace(/\s+/g, ' ')");
            shown.as_str().is_some_and(|shown| shown.contains(text))
        });
    }
}

/// Chromium exits with all its processes when its pipe closes.
impl Drop for Chromium {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        while self.messages.recv_timeout(PATIENCE).is_ok() {}
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
