//! Chromium without a window, driven through its DevTools protocol on a pair of pipes.

use crate::debian;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --disable-dev-shm-usage \
    --disable-background-networking --disable-component-update --remote-debugging-pipe";

pub struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    session: Value,
    /// Errors of the page's scripts, and requests that its own policy blocked.
    pub complaints: Vec<String>,
    loads: usize,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let (chromium, profile) =
            (debian::program("chromium", "usr/lib/chromium/chromium"), tempfile::tempdir().unwrap());
        let mut shell = Command::new("sh");
        shell
            .args(["-c", "exec \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1", "sh"])
            .arg(chromium.get_program());
        shell.args(FLAGS.split_whitespace()).arg("--host-resolver-rules=MAP * ~NOTFOUND");
        shell.arg(format!("--user-data-dir={}", profile.path().display())).env("HOME", profile.path());
        shell.envs(chromium.get_envs().filter_map(|(name, value)| Some((name, value?))));
        // Its sandbox refuses root, and needs a helper that only an installed copy has.
        if nix::unistd::geteuid().is_root() || !chromium.get_program().to_string_lossy().starts_with("/usr/")
        {
            shell.arg("--no-sandbox");
        }
        let mut process = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Browser {
            process,
            answers,
            session: Value::Null,
            complaints: Vec::new(),
            loads: 0,
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        browser.session = browser
            .call("Target.attachToTarget", json!({ "targetId": target, "flatten": true }))["sessionId"]
            .take();
        for domain in ["Page", "Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// The next message, which is noted if it is an event of interest.
    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.answers.read_until(0, &mut bytes).unwrap();
        let message: Value =
            serde_json::from_slice(bytes.strip_suffix(&[0]).expect("the browser has ended")).unwrap();
        match message["method"].as_str() {
            Some("Page.loadEventFired") => self.loads += 1,
            Some("Log.entryAdded") if message["params"]["entry"]["level"] != "error" => {}
            Some("Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded") => {
                self.complaints.push(message["params"].to_string());
            }
            _ => {}
        }
        message
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": params });
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        self.process.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        let mut answer =
            std::iter::repeat_with(|| self.receive()).find(|message| message["id"] == 1).unwrap();
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    /// A screen of under 500 pixels is a phone's, and takes touch.
    pub fn open(&mut self, page: &Path, [width, height]: [u32; 2], scheme: &str) {
        let is_a_phone = width < 500;
        let screen =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_a_phone });
        self.call("Emulation.setDeviceMetricsOverride", screen);
        self.call("Emulation.setTouchEmulationEnabled", json!({ "enabled": is_a_phone }));
        self.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
        let before = self.loads;
        self.call("Page.navigate", json!({ "url": format!("file://{}?{before}", page.display()) }));
        while self.loads == before {
            self.receive();
        }
        self.settle();
    }

    /// Lets the page handle its pending events, and paint.
    pub fn settle(&mut self) {
        self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done, 100)))");
    }

    #[track_caller]
    pub fn evaluate(&mut self, script: &str) -> Value {
        let request = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.call("Runtime.evaluate", request);
        assert!(answer["exceptionDetails"].is_null(), "{script}: {answer}");
        answer["result"]["value"].take()
    }

    /// The middle of what `script` gives, which must be on the screen.
    #[track_caller]
    pub fn place_of(&mut self, script: &str) -> [f64; 2] {
        let found = self.evaluate(&format!(
            "{{ const box = ({script}).getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2, innerWidth, innerHeight] }}"
        ));
        let [x, y, width, height]: [f64; 4] = serde_json::from_value(found).unwrap();
        assert!((0.0..width).contains(&x) && (0.0..height).contains(&y), "{script} is at {x}, {y}");
        [x, y]
    }

    /// `events` are the mouse's, such as "mouseMoved".
    #[track_caller]
    pub fn point_at(&mut self, script: &str, events: &[&str]) {
        let [x, y] = self.place_of(script);
        for kind in events {
            let button = if *kind == "mouseMoved" { "none" } else { "left" };
            self.call(
                "Input.dispatchMouseEvent",
                json!({ "type": kind, "x": x, "y": y, "button": button, "clickCount": 1 }),
            );
        }
        self.settle();
    }

    pub fn swipe_up(&mut self, [x, y]: [f64; 2]) {
        for step in 0..=11 {
            let (kind, at) = (["touchStart", "touchMove"][step.min(1)], step as f64);
            let touch = json!({ "type": kind, "touchPoints": [{ "x": x + 4.0 * at, "y": y - 12.0 * at }] });
            self.call("Input.dispatchTouchEvent", touch);
        }
        self.call("Input.dispatchTouchEvent", json!({ "type": "touchEnd", "touchPoints": [] }));
        self.settle();
    }

    /// What a method such as Page.printToPDF makes.
    pub fn file_from(&mut self, method: &str, params: Value) -> Vec<u8> {
        BASE64_STANDARD.decode(self.call(method, params)["data"].as_str().unwrap()).unwrap()
    }
}

impl Drop for Browser {
    /// It ends when its pipe does.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        drop(std::io::copy(&mut self.answers, &mut std::io::sink()));
        drop(self.process.wait());
    }
}
