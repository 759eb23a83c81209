//! khabot at a terminal of its own.

use super::{Hub, KHABOT, Process, eventually};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};

pub struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen has been expected.
    seen: usize,
    process: Process,
}

impl Terminal {
    pub fn start(hub: &Hub, args: &[&str]) -> Self {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let path = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let end = || File::options().read(true).write(true).open(&path).unwrap();
        let (usual, mut command) = (hub.command(&[]), Command::new("setsid"));
        command
            .args(["--ctty", "--wait", KHABOT])
            .args(args)
            .current_dir(hub.folder("project"))
            .env_clear()
            .env("TERM", "xterm");
        command.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let process = Process(command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap());
        let (keyboard, screen) = (File::from(master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                shown.lock().unwrap().extend(&bytes[..count]);
            }
        });
        Self { keyboard, screen, seen: 0, process }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into()
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        eventually(&format!("the terminal showed `{text}`"), || {
            self.screen()[self.seen..].contains(text)
        });
        self.seen += self.screen()[self.seen..].find(text).unwrap() + text.len();
        self
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.process.0.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen());
        }
    }
}
