pub mod project;
pub mod pty;
pub mod reply;
pub mod server;

use std::time::{Duration, Instant};

pub use self::project::{KEY, Project};
pub use self::reply::{Reply, answer, call, calls, failure};
pub use self::server::Server;

/// It notes each city in `ran`.
pub const WEATHER: &str = r#"
[tools.weather]
description = "The weather"
command = "printf '%s\\n' {{city}} >> ran; printf 'sunny in %s' {{city}}"
inputs.city = "A city"
"#;

pub fn lagos() -> Reply {
    call("weather", serde_json::json!({ "city": "Lagos" }))
}

/// A tool named `t` with an optional `text`, and `more` keys.
pub fn tool(command: &str, more: &str) -> String {
    format!(
        "[tools.t]\ndescription = \"A tool\"\ncommand = '''{command} '''\ninputs.text = {{ default = \"\" }}\n{more}\n"
    )
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(
            began.elapsed() < Duration::from_secs(30),
            "gave up waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A process that has ended but was not yet waited for does not count.
pub fn is_running(pid: &str) -> bool {
    let listed = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", pid.trim()])
        .output()
        .unwrap();
    listed
        .stdout
        .trim_ascii()
        .first()
        .is_some_and(|state| *state != b'Z')
}
