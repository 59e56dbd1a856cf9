//! The program on a pseudo-terminal, with an emulator to show what a person would see.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::project::Project;
use super::wait::wait_until;

const ROWS: u16 = 50;
const SCROLLBACK_ROWS: usize = 0;
/// Written once the program has ended. When it arrives, so has all that came before.
const END_MARK: &str = "[ended]";

/// A line of shell that runs on a terminal of its own. It is killed if the test ends first.
pub struct Terminal {
    child: Child,
    /// The person's side.
    keyboard: File,
    /// The program's side.
    device: File,
    columns: u16,
    written: Arc<Mutex<Vec<u8>>>,
}

impl Project {
    /// Runs a line of shell on a terminal, so that a test can redirect any stream.
    pub fn terminal(&self, columns: u16, line: &str) -> Terminal {
        let keyboard = open_keyboard();
        let device = open_device(&keyboard, columns);
        let mut command = self.command("sh");
        command
            .args(["-c", &format!("trap : INT; {line}")])
            .env("TERM", self.env.get("TERM").map_or("xterm", String::as_str))
            .stdin(device.try_clone().unwrap())
            .stdout(device.try_clone().unwrap())
            .stderr(device.try_clone().unwrap());
        // SAFETY: one system call.
        unsafe {
            command.pre_exec(|| {
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
                Ok(())
            });
        }
        Terminal {
            child: command.spawn().unwrap(),
            written: collect_output(keyboard.try_clone().unwrap()),
            keyboard,
            device,
            columns,
        }
    }
}

fn open_keyboard() -> File {
    let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
    fcntl_setfd(&keyboard, FdFlags::CLOEXEC).unwrap();
    grantpt(&keyboard).unwrap();
    unlockpt(&keyboard).unwrap();
    keyboard
}

fn open_device(keyboard: &File, columns: u16) -> File {
    let path = ptsname(keyboard, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let device = File::from(rustix::fs::open(path, flags, Mode::empty()).unwrap());
    let size = Winsize {
        ws_row: ROWS,
        ws_col: columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    tcsetwinsize(&device, size).unwrap();
    device
}

/// Reads all that the program writes, on a thread of its own.
fn collect_output(mut display: File) -> Arc<Mutex<Vec<u8>>> {
    let written = Arc::new(Mutex::new(Vec::new()));
    let shared = Arc::clone(&written);
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = display.read(&mut buffer) {
            shared.lock().unwrap().extend(&buffer[..count]);
        }
    });
    written
}

impl Terminal {
    /// All that was written, with its control sequences.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.written.lock().unwrap()).into_owned()
    }

    /// The text that a person would see.
    pub fn screen(&self) -> String {
        let mut emulator = vt100::Parser::new(
            ROWS.try_into().unwrap(),
            self.columns.try_into().unwrap(),
            SCROLLBACK_ROWS,
        );
        emulator.process(&self.written.lock().unwrap());
        let mut text = String::new();
        for row in emulator.screen().rows(0, self.columns) {
            text.push_str(row.trim_end());
            text.push('\n');
        }
        let shown = text.trim_end().trim_end_matches(END_MARK);
        shown.trim_end().to_owned()
    }

    /// Waits until the screen shows `text`.
    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        wait_until(text, || self.screen().contains(text));
        self
    }

    /// Types once the screen ends in `prompt`, and the terminal is taking single keys.
    #[track_caller]
    pub fn answers(&self, prompt: &str, keys: &str) -> &Self {
        wait_until(prompt, || {
            self.screen().ends_with(prompt) && !self.is_as_found()
        });
        if prompt.contains(']') && prompt.ends_with([':', ']']) {
            self.pause();
        }
        self.types(keys);
        self
    }

    /// Leaves the keyboard still for long enough that a question takes the next key.
    pub fn pause(&self) {
        std::thread::sleep(Duration::from_millis(900));
    }

    /// Types at once.
    pub fn types(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    /// Waits until the program has read all that was typed.
    #[track_caller]
    pub fn wait_until_read(&self) {
        wait_until("the keys to be read", || {
            let mut input = [PollFd::new(&self.device, PollFlags::IN)];
            poll(&mut input, Some(&Timespec::default())) == Ok(0)
        });
    }

    /// Whether the terminal echoes, takes whole lines and sends signals, as it did at the start.
    pub fn is_as_found(&self) -> bool {
        let modes = tcgetattr(&self.device).unwrap().local_modes;
        modes.contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG)
    }

    /// Waits for the end and for all that was written before it, and asserts the exit code.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &Self {
        wait_until("the program to end", || {
            self.child.try_wait().unwrap().is_some()
        });
        (&self.device).write_all(END_MARK.as_bytes()).unwrap();
        wait_until("the last output", || self.raw().ends_with(END_MARK));
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
        assert!(self.is_as_found(), "the terminal's modes were left changed");
        self
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = writeln!(std::io::stderr(), "the screen:\n{}", self.screen());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
