//! A real Mosquitto, with a plain listener and one that wants TLS and a password.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::{SocketAddr, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    rig::{PATIENCE, free_address},
    support::command::wait_for,
};

pub const PASSWORD: &str = "hunter+2&=";

fn run(folder: &Path, command_line: &str) {
    let mut words = command_line.split_whitespace();
    let done = Command::new(words.next().unwrap()).args(words).current_dir(folder).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
}

/// A folder with `ca.pem`, `server.pem` and `server.key` that it signed for 127.0.0.1, and an unrelated `other.pem`.
pub fn certificates() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let signed = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for (name, more) in [("ca", ""), ("other", ""), ("server", signed)] {
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        run(folder.path(), &format!("{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"));
    }
    folder
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub struct Mosquitto {
    process: Option<Process>,
    pub plain: SocketAddr,
    pub secure: SocketAddr,
    pub folder: TempDir,
}

impl Mosquitto {
    pub fn start() -> Self {
        let (folder, plain, secure) = (certificates(), free_address(), free_address());
        run(folder.path(), &format!("mosquitto_passwd -c -b users site {PASSWORD}"));
        fs::write(folder.path().join("password"), format!("{PASSWORD}\n")).unwrap();
        fs::write(folder.path().join("acl"), "topic readwrite das/#\nuser site\ntopic readwrite das/#\n").unwrap();
        // `user` matters only to root, who would otherwise lose access to this folder.
        let settings = format!(
            "user root\npersistence true\npassword_file users\nacl_file acl\nallow_anonymous true\n\
             listener {} 127.0.0.1\nlistener {} 127.0.0.1\ncafile ca.pem\ncertfile server.pem\nkeyfile server.key\n",
            plain.port(),
            secure.port()
        );
        fs::write(folder.path().join("broker.conf"), settings).unwrap();
        let mut broker = Self { process: None, plain, secure, folder };
        broker.resume();
        broker
    }

    /// The keys that log in over TLS.
    pub fn keys(&self) -> String {
        format!("url = 'mqtts://{}'\nusername = 'site'\npassword_file = 'password'\nca_file = 'ca.pem'\n", self.secure)
    }

    /// Stops it in good order, so that it saves its sessions.
    pub fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        kill_process(Pid::from_child(&process.0), Signal::TERM).unwrap();
        process.0.wait().unwrap();
    }

    pub fn resume(&mut self) {
        let mut command = Command::new("mosquitto");
        command.args(["-c", "broker.conf"]).current_dir(self.folder.path()).stderr(Stdio::null());
        self.process = Some(Process(command.spawn().expect("install mosquitto")));
        wait_for("the broker", || [self.plain, self.secure].iter().all(|address| TcpStream::connect(address).is_ok()));
    }

    /// A lasting session of `mosquitto_sub` on `das/#`. It has subscribed once it has heard anything.
    pub fn listen(&self, client_id: &str) -> Listener {
        let mut command = Command::new("mosquitto_sub");
        command.args(["-h", "127.0.0.1", "-p", &self.plain.port().to_string(), "-q", "1", "-t", "das/#", "-v"]);
        let mut child =
            command.args(["-u", "site", "-P", PASSWORD, "-c", "-i", client_id]).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Listener { lines, _process: Process(child) }
    }
}

pub struct Listener {
    lines: mpsc::Receiver<String>,
    _process: Process,
}

impl Listener {
    /// The next topic and its JSON.
    pub fn next(&self) -> (String, Value) {
        let line = self.lines.recv_timeout(PATIENCE).expect("no message came");
        let (topic, body) = line.split_once(' ').unwrap();
        (topic.into(), serde_json::from_str(body).unwrap())
    }
}
