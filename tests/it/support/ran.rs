//! A run of the program, ended or still going, and what can be asserted of it.

use std::process::{Child, Output};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// A run that has ended.
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            out: String::from_utf8_lossy(&output.stdout).into_owned(),
            err: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Ran {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.both_streams());
        self
    }

    /// Asserts that it succeeded and that `out` is the whole of stdout.
    #[track_caller]
    pub fn prints(self, out: &str) -> Self {
        assert_eq!(self.out, out, "stderr: {}", self.err);
        self.exits(0)
    }

    /// Asserts that it failed with nothing on stdout, and said each of `words`.
    #[track_caller]
    pub fn fails(self, code: i32, words: &[&str]) -> Self {
        assert_eq!(self.out, "", "stderr: {}", self.err);
        for word in words {
            assert!(self.err.contains(word), "no {word:?} in: {}", self.err);
        }
        self.exits(code)
    }

    /// Parses stdout as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.out) {
            Ok(value) => value,
            Err(error) => panic!("{error}\n{}", self.both_streams()),
        }
    }

    /// Parses stdout as JSON Lines.
    pub fn lines(&self) -> Vec<Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    fn both_streams(&self) -> String {
        format!("stdout: {}\nstderr: {}", self.out, self.err)
    }
}

/// A run that is still going. It is killed if the test ends first.
pub struct Running(pub(super) Child);

impl Running {
    /// The process.
    pub fn child(&mut self) -> &mut Child {
        &mut self.0
    }

    /// Sends the signal, and returns the exit code.
    pub fn signal(self, signal: Signal) -> Option<i32> {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
        self.wait()
    }

    /// Closes its stdin, and returns the exit code.
    pub fn wait(mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Neither does anything to a child that was already waited for.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
