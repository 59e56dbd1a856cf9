//! A model tries every kind of call under random rules, approvals, kills and resumes.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::Value;

use super::oracle::{Action, Call, INPUTS, Rule, TOOLS, covers, pick, strictest};
use super::seeds::for_each_seed;
use crate::sessions::assert_strict_servers_accept;
use crate::support::{Project, Reply, answer, calls};

const RUNS: usize = 8;
/// A call's mark ends in what the approver does with it.
const APPROVER: &str = "case $(cat) in *-yes*) exit 0;; *-no*) exit 1;; *-kill*) kill -9 $PPID;; \
    esac; exit 3";

/// The model, which remembers every call that it has made.
struct Model {
    random: Rng,
    made: Vec<Call>,
}

/// What the options of one run let through, by the calls' marks and the tools' globs.
#[derive(Default)]
struct Permissions {
    allowed: Option<&'static str>,
    has_approver: bool,
    /// `--approve-waiting` covers only the calls that had been made by then.
    waiting: HashSet<String>,
}

/// One conversation, and what the oracle knows of it.
struct Trial {
    project: Project,
    random: Rng,
    rules: Vec<Rule>,
    model: Arc<Mutex<Model>>,
    ran: Vec<Call>,
    denied_tools: Vec<&'static str>,
    approved: HashSet<String>,
    declined: HashSet<String>,
    /// The calls that the last run left waiting, as `--json` gave them.
    pending: Vec<Value>,
    /// The seed, the rules and each command so far, for a failure's message.
    story: String,
    /// The kinds of outcome that have come up.
    seen: BTreeSet<String>,
}

impl Model {
    fn reply(&mut self) -> Reply {
        if self.random.u8(..6) == 0 {
            return answer("done");
        }
        let mut wanted = Vec::new();
        for _ in 0..self.random.usize(1..5) {
            let fate = pick(&mut self.random, &["yes", "yes", "no", "fault", "kill"]);
            let mark = format!("m{}-{fate}", self.made.len());
            let call = Call::random(&mut self.random, mark);
            wanted.push((call.tool, call.arguments.clone()));
            self.made.push(call);
        }
        calls(&wanted)
    }
}

/// Each tool notes its mark. `send`, which runs alone, may then kill the run.
fn tools_file(rules: &[Rule]) -> String {
    let mut toml = String::new();
    for name in TOOLS {
        let ending = match name {
            "send" => "; case {{mark}} in *-kill) kill -9 $PPID;; esac'",
            "peek" => "'\nread_only = true",
            "note" => "'\nconfirm = false",
            _ => "; exit 1'",
        };
        toml += &format!("[tools.{name}]\ndescription = 'A tool'\n");
        toml += &format!("command = 'echo {{{{mark}}}} >> ran{ending}{INPUTS}");
    }
    toml + &rules.iter().map(Rule::toml).collect::<String>()
}

fn mark_of(call: &Value) -> String {
    call["arguments"]["mark"].as_str().unwrap().to_owned()
}

impl Trial {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let rules = Vec::from_iter((0..random.usize(2..7)).map(|_| Rule::random(&mut random)));
        let project = Project::new(&tools_file(&rules), []);
        project.write("ran", "");
        project.write("keys/a.pem", "");
        project.write("docs/a.md", "");
        std::os::unix::fs::symlink("keys/a.pem", project.folder.join("link")).unwrap();

        let model = Arc::new(Mutex::new(Model {
            random: random.fork(),
            made: Vec::new(),
        }));
        let served = model.clone();
        project.server.responds(move |request| {
            assert_strict_servers_accept(request);
            served.lock().unwrap().reply()
        });
        let written: String = rules.iter().map(Rule::toml).collect();
        Self {
            project,
            random,
            rules,
            model,
            ran: Vec::new(),
            denied_tools: Vec::new(),
            approved: HashSet::new(),
            declined: HashSet::new(),
            pending: Vec::new(),
            story: format!("seed {seed}\n{written}"),
            seen: BTreeSet::new(),
        }
    }

    fn made(&self) -> Vec<Call> {
        self.model.lock().unwrap().made.clone()
    }

    /// Runs one random command, and checks all that came of it.
    fn run(&mut self) {
        let mut permissions = Permissions::default();
        let mut declined = Vec::new();
        let mut line = "resume s".to_owned();
        if self.project.server.requests().is_empty() || self.random.u8(..4) == 0 {
            line = "ask --session s go".to_owned();
            self.denied_tools.clear();
        } else if self.random.u8(..3) == 0 {
            line += " --approve-waiting";
            permissions.waiting = self.made().into_iter().map(|call| call.mark).collect();
        } else {
            line += &self.decide_single_calls(&mut declined);
        }
        line += &self.choose_options(&mut permissions);
        self.story += &format!("{line}\n");

        let ran = self.project.run(&format!("{line} --json --max-steps 3"));
        let mut reported = Vec::new();
        match ran.code {
            None => {
                self.seen.insert("killed".into());
            }
            Some(0 | 5 | 6) => {
                reported = ran.json()["calls"].as_array().unwrap().clone();
                self.declined.extend(declined);
            }
            Some(code) => panic!("exit {code}: {}\n{}", ran.out, self.story),
        }
        self.check(&permissions, &reported);
        reported.retain(|call| call["status"] == "pending");
        self.pending = reported;
    }

    /// Approves some waiting calls, declines some, and leaves the rest.
    fn decide_single_calls(&mut self, declined: &mut Vec<String>) -> String {
        let mut options = String::new();
        for call in &self.pending {
            let id = call["id"].as_str().unwrap();
            match self.random.u8(..5) {
                0 => {}
                1 => {
                    options += &format!(" --decline {id}");
                    declined.push(mark_of(call));
                }
                _ => {
                    options += &format!(" --approve {id}");
                    self.approved.insert(mark_of(call));
                }
            }
        }
        options
    }

    fn choose_options(&mut self, permissions: &mut Permissions) -> String {
        let (mut options, allowed) = match self.random.u8(..6) {
            0 | 1 => (" --yes".to_owned(), Some("*")),
            2 => (" --allow se*".to_owned(), Some("se*")),
            3 => (" --allow-read-only".to_owned(), Some("peek")),
            _ => (String::new(), None),
        };
        permissions.allowed = allowed;
        if self.random.u8(..3) == 0 {
            options += &format!(" --approver '{APPROVER}'");
            permissions.has_approver = true;
        }
        if self.random.u8(..10) == 0 {
            let tool = *pick(&mut self.random, &TOOLS);
            options += &format!(" --deny {tool}");
            self.denied_tools.push(tool);
        }
        options
    }

    /// Checks that each call which has just run was let through, and that each which a rule
    /// stopped was denied.
    fn check(&mut self, permissions: &Permissions, reported: &[Value]) {
        let marks = self.marks_run();
        for call in self.made() {
            let is_new = !self.ran.iter().any(|earlier| earlier.mark == call.mark);
            let ruled = strictest(&self.rules, &call, &self.ran);
            let context = format!("{call:?} is {ruled:?}\n{}", self.story);
            if let Some(report) = reported.iter().find(|report| mark_of(report) == call.mark) {
                let status = report["status"].as_str().unwrap();
                let who = report["decided_by"].as_str().unwrap_or("nobody");
                if (status, who) == ("declined", "rule") {
                    assert_eq!(ruled, Some(Action::Deny), "{context}");
                }
                assert!(status != "invalid" || !call.is_valid, "{context}");
                self.seen.insert(format!("{status} by {who}"));
            }
            if is_new && marks.contains(&call.mark) {
                assert!(self.may_run(&call, ruled, permissions), "ran: {context}");
                self.ran.push(call);
            }
        }
    }

    fn may_run(&self, call: &Call, ruled: Option<Action>, permissions: &Permissions) -> bool {
        let mark = &call.mark;
        if !call.is_valid || self.declined.contains(mark) || self.denied_tools.contains(&call.tool)
        {
            return false;
        }
        let is_approved = self.approved.contains(mark)
            || permissions.waiting.contains(mark)
            || (permissions.has_approver && mark.ends_with("-yes"));
        let is_allowed = |glob| covers(glob, call.tool);
        match ruled {
            Some(Action::Deny) => false,
            Some(Action::Ask) => is_approved,
            Some(Action::Allow) => true,
            None => {
                is_approved || call.tool == "note" || permissions.allowed.is_some_and(is_allowed)
            }
        }
    }

    /// The marks of the calls that have run, none of which may have run twice.
    fn marks_run(&self) -> HashSet<String> {
        let mut marks = HashSet::new();
        for mark in self.project.read("ran").lines() {
            let is_first = marks.insert(mark.to_owned());
            assert!(is_first, "{mark} ran twice\n{}", self.story);
        }
        marks
    }
}

fn trial(seed: u64) -> BTreeSet<String> {
    let mut trial = Trial::new(seed);
    trial.run();
    let listed = trial.project.run("sessions list --json").json();
    let log = listed[0]["path"].as_str().unwrap();
    let mut copies = vec![trial.project.read(log)];
    for _ in 1..RUNS {
        trial.run();
        copies.push(trial.project.read(log));
    }

    // Old copies of the log, whole or cut short, must repeat nothing.
    trial.project.server.replies([answer("done")]);
    for _ in 0..3 {
        let copy = pick(&mut trial.random, &copies).as_bytes();
        let lost = *pick(&mut trial.random, &[0, 0, 300, 1500]);
        let kept = &copy[..copy.len().saturating_sub(lost)];
        trial.project.write("copy.jsonl", kept);
        let resumed = "resume copy.jsonl --approve-waiting --yes";
        if trial.project.run(resumed).err.contains("has run already") {
            trial.seen.insert("already ran".into());
        }
    }
    trial.marks_run();
    trial.seen
}

#[test]
fn nothing_denied_or_unapproved_runs_and_nothing_runs_twice() {
    let seeds = std::env::var("SOAK_SEEDS").map_or(32, |seeds| seeds.parse().unwrap());
    let seen = BTreeSet::from_iter(for_each_seed(seeds, 4, trial).into_iter().flatten());
    for outcome in [
        "already ran",
        "killed",
        "interrupted by option",
        "invalid by nobody",
        "pending by nobody",
        "failed by option",
        "ok by approver",
        "ok by file",
        "ok by option",
        "ok by resume",
        "ok by rule",
        "declined by approver",
        "declined by option",
        "declined by resume",
        "declined by rule",
    ] {
        assert!(seen.contains(outcome), "never came up: {outcome}");
    }
}
