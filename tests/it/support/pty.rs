//! The program on a pseudo-terminal, with an emulator to show what a person would see.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::{Project, wait_until};

const ROWS: u16 = 50;
const LAST_WORD: &str = "[ended]";

pub struct Terminal {
    child: Child,
    keyboard: File,
    device: File,
    columns: u16,
    written: Arc<Mutex<Vec<u8>>>,
}

impl Project {
    /// Runs a line of shell, so that a test can redirect any stream.
    pub fn terminal(&self, columns: u16, line: &str) -> Terminal {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        rustix::io::fcntl_setfd(&keyboard, rustix::io::FdFlags::CLOEXEC).unwrap();
        grantpt(&keyboard)
            .and_then(|()| unlockpt(&keyboard))
            .unwrap();
        let flags =
            rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let device = File::from(
            rustix::fs::open(
                ptsname(&keyboard, Vec::new()).unwrap(),
                flags,
                rustix::fs::Mode::empty(),
            )
            .unwrap(),
        );
        tcsetwinsize(
            &device,
            Winsize {
                ws_row: ROWS,
                ws_col: columns,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
        let stream = || Stdio::from(device.try_clone().unwrap());
        let mut command = self.command("sh");
        command
            .args(["-c", &format!("trap : INT; {line}")])
            .stdin(stream())
            .stdout(stream())
            .stderr(stream());
        command.env("TERM", self.env.get("TERM").map_or("xterm", String::as_str));
        // SAFETY: one system call.
        unsafe {
            command.pre_exec(|| Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?))
        };
        let (mut display, written) = (
            keyboard.try_clone().unwrap(),
            Arc::new(Mutex::new(Vec::new())),
        );
        let terminal = Terminal {
            child: command.spawn().unwrap(),
            keyboard,
            device,
            columns,
            written: written.clone(),
        };
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(read @ 1..) = display.read(&mut buffer) {
                written.lock().unwrap().extend(&buffer[..read]);
            }
        });
        terminal
    }
}

impl Terminal {
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.written.lock().unwrap()).into_owned()
    }

    pub fn screen(&self) -> String {
        let mut emulator = vt100::Parser::new(
            ROWS.try_into().unwrap(),
            self.columns.try_into().unwrap(),
            0,
        );
        emulator.process(&self.written.lock().unwrap());
        let rows: Vec<_> = emulator
            .screen()
            .rows(0, self.columns)
            .map(|row| row.trim_end().to_owned())
            .collect();
        rows.join("\n")
            .trim_end()
            .trim_end_matches(LAST_WORD)
            .trim_end()
            .to_owned()
    }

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
        self.types(keys);
        self
    }

    pub fn types(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    pub fn is_as_found(&self) -> bool {
        tcgetattr(&self.device)
            .unwrap()
            .local_modes
            .contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG)
    }

    /// Waits for the end, and for all that was written before it.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &Self {
        wait_until("the program to end", || {
            self.child.try_wait().unwrap().is_some()
        });
        (&self.device).write_all(LAST_WORD.as_bytes()).unwrap();
        wait_until("the last output", || self.raw().ends_with(LAST_WORD));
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
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
