//! Runs the manual's `sh` blocks, page by page and in order, in a folder with a simulated fibre.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpListener,
    path::Path,
    process::{Child, Command},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    help::assert_parses,
    pages::Page,
    support::command::{BINARY, Site, outcome, wait_for},
};

/// A line with one of these needs root, a cluster, a registry or a person, so it is only parsed.
const NOT_RUN: [&str; 10] =
    ["sudo", "sbatch", "make", "cargo", "pipx", "tar", "ssh", "curl", "--keep-running", "systemctl"];
/// The pages' examples lie within this recording.
const FIBRE: &str = "--start 2024-03-21T07:36:00 --duration-s 200 --channels 200 --min-size 15";

/// One who follows a page. The addresses in it are replaced by the test's own.
struct Reader {
    site: Site,
    /// What the manual says, and what stands in for it.
    stand_ins: Vec<(&'static str, String)>,
    daemon: Option<Child>,
}

impl Reader {
    fn new(fibre: &Path) -> Self {
        let site = Site::new("");
        let ports = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [webhook, source, monitor] = ports.each_ref().map(|port| port.local_addr().unwrap().to_string());
        let [answering, ..] = ports;
        thread::spawn(move || answer_posts(&answering));
        let data = fibre.display().to_string();
        let stand_ins = vec![
            ("127.0.0.1:8000", webhook),
            ("127.0.0.1:9470", source),
            ("127.0.0.1:9464", monitor),
            ("/data/das", data.clone()),
            ("/data/2024", data.clone()),
            ("usgs.csv", format!("{data}/quakes.csv")),
            ("recording.h5", format!("{data}/simulated_20240321T073700.000000Z.h5")),
        ];
        let mut reader = Self { site, stand_ins, daemon: None };
        // What pages take over from the README and from the page on templates.
        reader.run("strainwatch init /data/das > site.toml");
        Page::read("docs/templates.md").blocks().for_each(|(_, text)| reader.save(text));
        reader
    }

    fn adapted(&self, text: &str) -> String {
        self.stand_ins.iter().fold(text.into(), |text, (said, meant)| text.replace(said, meant))
    }

    /// Writes a block that names its file.
    fn save(&self, block: &str) {
        let Some(label) = block.lines().next().and_then(|line| line.strip_prefix("# ")) else { return };
        match label.strip_prefix("Add to ") {
            Some(name) => self.append(name, block),
            None if label.ends_with(".toml") => self.site.write(label, self.adapted(block)),
            None => {}
        }
    }

    fn append(&self, name: &str, text: &str) {
        self.site.write(name, fs::read_to_string(self.site.path(name)).unwrap() + &self.adapted(text));
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = self.site.command("bash", "-e -o pipefail -c");
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mpirun = "mpirun --allow-run-as-root --oversubscribe --timeout 120 --mca btl self,vader --mca pml ob1";
        shell.arg(self.adapted(line).replace("mpirun", mpirun)).env("PATH", path).env("HOME", self.site.path(""));
        shell
    }

    fn run(&mut self, line: &str) {
        let line = line.split(" #").next().unwrap().trim();
        assert_parses(line);
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            _ if words.iter().any(|word| NOT_RUN.contains(word)) => {}
            ["mpirun", ..] if !cfg!(feature = "mpi") => {}
            // The default port may be another daemon's.
            ["strainwatch", "status"] | ["strainwatch", "status", "--json"] => {}
            ["strainwatch", "run", config, ..] => self.start_daemon(config, line.trim_end_matches('&')),
            _ => {
                let done = outcome(&mut self.shell(line));
                assert_eq!(done.code, 0, "{line}\n{}{}", done.stdout, done.stderr);
                if words.starts_with(&["strainwatch", "events"]) && !line.contains('>') && !line.contains("--rejected")
                {
                    assert!(done.stdout.lines().count() >= 2, "{line} found no earthquakes");
                }
            }
        }
    }

    fn start_daemon(&mut self, config: &str, line: &str) {
        self.stop_daemon();
        if !fs::read_to_string(self.site.path(config)).unwrap().contains("\n[monitor]") {
            self.append(config, "\n[monitor]\nlisten = '127.0.0.1:9464'\n");
        }
        let (mut command, log) = (self.shell(&format!("exec {line}")), self.site.path("log"));
        let daemon = self.daemon.insert(command.stderr(File::create(&log).unwrap()).spawn().unwrap());
        wait_for(line, || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(daemon.try_wait().unwrap().is_none(), "{line}\n{log}");
            log.contains("the monitor is at")
        });
    }

    fn stop_daemon(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            kill_process(Pid::from_child(&daemon), Signal::TERM).unwrap();
            assert!(daemon.wait().unwrap().success());
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(daemon) = &mut self.daemon {
            _ = daemon.kill();
            _ = daemon.wait();
        }
    }
}

fn answer_posts(listener: &TcpListener) {
    for mut stream in listener.incoming().flatten() {
        _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        _ = stream.read_to_end(&mut Vec::new());
    }
}

#[test]
fn the_documented_commands_work() {
    let data = Site::new("");
    data.run(&format!("simulate fibre {FIBRE}")).exits(0);
    for page in Page::all().iter().filter(|page| page.blocks().any(|(language, _)| language == "sh")) {
        println!("{}", page.name());
        let mut reader = Reader::new(&data.path("fibre"));
        for (language, text) in page.blocks() {
            match language {
                "toml" => reader.save(text),
                "sh" => text.replace("\\\n", "").lines().for_each(|line| reader.run(line)),
                _ => {}
            }
        }
        reader.stop_daemon();
    }
}
