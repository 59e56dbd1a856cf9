//! A home folder, a working folder and a server, and the program run among them.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Reply, Server, answer, calls};

pub const KEY: &str = "sk-test-0123456789abcdef";
pub const PROGRAM: &str = env!("CARGO_BIN_EXE_atlas-tools");

pub struct Project {
    pub server: Server,
    pub home: PathBuf,
    pub folder: PathBuf,
    /// The whole environment of the program.
    pub env: BTreeMap<&'static str, String>,
    _root: tempfile::TempDir,
}

pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

/// It is killed if the test ends first.
pub struct Running(Option<Child>);

/// Splits at spaces, except inside single quotes.
pub fn words(line: &str) -> Vec<&str> {
    line.split('\'')
        .enumerate()
        .flat_map(|(at, part)| {
            if at % 2 == 1 {
                vec![part]
            } else {
                part.split_whitespace().collect()
            }
        })
        .collect()
}

impl Project {
    pub fn empty() -> Self {
        let (root, server) = (tempfile::tempdir().unwrap(), Server::start());
        let [home, folder] =
            ["home", "project"].map(|name| root.path().canonicalize().unwrap().join(name));
        [&home, &folder]
            .into_iter()
            .for_each(|path| std::fs::create_dir(path).unwrap());
        let env = BTreeMap::from([
            (
                "PATH",
                format!(
                    "{}:{}",
                    Path::new(PROGRAM).parent().unwrap().display(),
                    std::env::var("PATH").unwrap()
                ),
            ),
            ("HOME", home.display().to_string()),
            ("ATLAS_BASE_URL", server.url()),
            ("ATLAS_API_KEY", KEY.into()),
            ("ATLAS_MODEL", "model".into()),
            ("OLLAMA_HOST", format!("127.0.0.1:{}", server.port)),
            // Whatever is meant for another host ends here.
            ("ALL_PROXY", format!("http://127.0.0.1:{}", server.port)),
            ("NO_PROXY", "127.0.0.1,localhost".into()),
        ]);
        Self {
            server,
            home,
            folder,
            env,
            _root: root,
        }
    }

    /// With a tools file that `ATLAS_TOOLS` names.
    pub fn new(tools: &str, replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut project = Self::empty();
        project.env.insert(
            "ATLAS_TOOLS",
            project.write("named.toml", tools).display().to_string(),
        );
        project.server.replies(replies);
        project
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.env.insert(name, value.to_string());
        self
    }

    pub fn without_provider(mut self) -> Self {
        self.env
            .retain(|name, _| !["ATLAS_BASE_URL", "ATLAS_API_KEY", "ATLAS_MODEL"].contains(name));
        self
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn write_program(&self, name: &str, script: &str) -> PathBuf {
        // Through a child, since a file that any thread has open for writing cannot be run.
        let source = self.write(format!("{name}.source"), format!("#!/bin/sh\n{script}\n"));
        assert!(
            Command::new("install")
                .arg(source)
                .arg(self.folder.join(name))
                .status()
                .unwrap()
                .success()
        );
        self.folder.join(name)
    }

    pub fn write_config(&self, name: &str, contents: &str) {
        let folder = if cfg!(target_os = "macos") {
            "Library/Application Support"
        } else {
            ".config"
        };
        self.write(
            self.home.join(folder).join("atlas-tools").join(name),
            contents,
        );
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.folder.join(name)).unwrap_or_default()
    }

    /// In a session of its own, so that it never finds the terminal of whoever runs the tests.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .env_clear()
            .envs(&self.env);
        // SAFETY: one system call.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.pipe(line, "")
    }

    pub fn pipe(&self, line: &str, stdin: impl Into<Vec<u8>>) -> Ran {
        self.finish(PROGRAM, &words(line), stdin.into())
    }

    pub fn run_program(&self, program: &str, line: &str) -> Ran {
        self.finish(program, &words(line), Vec::new())
    }

    pub fn shell(&self, script: &str) -> Ran {
        self.finish("bash", &["-euc", script], Vec::new())
    }

    fn finish(&self, program: &str, arguments: &[&str], stdin: Vec<u8>) -> Ran {
        let mut command = assert_cmd::Command::from_std(self.command(program));
        command
            .args(arguments)
            .write_stdin(stdin)
            .timeout(Duration::from_secs(180))
            .output()
            .unwrap()
            .into()
    }

    /// Its stdin stays open and silent.
    pub fn start(&self, line: &str) -> Running {
        let [out, err] =
            ["stdout", "stderr"].map(|name| std::fs::File::create(self.folder.join(name)).unwrap());
        Running(Some(
            self.command(PROGRAM)
                .args(words(line))
                .stdin(Stdio::piped())
                .stdout(out)
                .stderr(err)
                .spawn()
                .unwrap(),
        ))
    }

    /// What the model is told about one approved step.
    #[track_caller]
    pub fn told_of(&self, wanted: &[(&str, Value)]) -> Vec<String> {
        self.server.replies([calls(wanted), answer("done")]);
        self.run("ask --yes go").exits(0);
        self.server.told()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            code: output.status.code(),
            out,
            err,
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "stdout: {}\nstderr: {}",
            self.out,
            self.err
        );
        self
    }

    #[track_caller]
    pub fn prints(self, out: &str) -> Self {
        assert_eq!(
            (self.code, self.out.as_str()),
            (Some(0), out),
            "stderr: {}",
            self.err
        );
        self
    }

    /// It failed with nothing on stdout, and said each of `words`.
    #[track_caller]
    pub fn fails(self, code: i32, words: &[&str]) -> Self {
        assert!(
            self.out.is_empty() && words.iter().all(|word| self.err.contains(word)),
            "wanted {words:?}\nstdout: {}\nstderr: {}",
            self.out,
            self.err
        );
        self.exits(code)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

impl Running {
    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn signal(mut self, signal: Signal) -> Option<i32> {
        kill_process(Pid::from_child(self.child()), signal).unwrap();
        self.wait()
    }

    /// Closes its stdin, and returns its exit code.
    pub fn wait(mut self) -> Option<i32> {
        self.0.take().unwrap().wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self
            .0
            .take()
            .map(|mut child| child.kill().and_then(|()| child.wait()));
    }
}
