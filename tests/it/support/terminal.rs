//! The real binary on a pseudo-terminal, for what it asks only a person.

use std::{
    fs::File,
    io::{Read, Write},
    sync::Arc,
};

use nix::{
    pty::openpty,
    sys::termios::{LocalFlags, tcgetattr},
};
use parking_lot::Mutex;

use super::{BINARY, Home, Process, require_linux, until};

pub struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    pub process: Process,
}

impl Terminal {
    /// Needs Linux, for `setsid`.
    pub fn run(home: &Home, args: &[&str]) -> Terminal {
        require_linux();
        let pty = openpty(&nix::pty::Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let side = || pty.slave.try_clone().unwrap();
        // A hidden prompt opens /dev/tty, so this must be the controlling terminal.
        let mut command = home.command_of("/usr/bin/setsid", &[&["--ctty", BINARY], args].concat());
        let process = Process(command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap());
        let (keyboard, screen) = (File::from(pty.master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 1024];
            while let Ok(count @ 1..) = output.read(&mut chunk) {
                shown.lock().extend(&chunk[..count]);
            }
        });
        Terminal { keyboard, screen, process }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock()).into_owned()
    }

    #[track_caller]
    pub fn until_shown(&self, text: &str) {
        until(text, || self.screen().contains(text));
    }

    #[track_caller]
    pub fn answer(&mut self, question: &str, answer: &str) {
        self.until_shown(question);
        writeln!(self.keyboard, "{answer}").unwrap();
    }

    pub fn until_hidden(&self) {
        until("echo to be off", || !tcgetattr(&self.keyboard).unwrap().local_flags.contains(LocalFlags::ECHO));
    }
}
