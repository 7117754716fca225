//! A daemon process, a webhook for it, and data with known events.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    ops::Range,
    process::{Child, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use strainwatch::{
    signal::{Block, Columns, Event, Layout, Packet, Rate},
    sources::network::{ReplayOptions, play},
};

use crate::support::{
    T0,
    command::{BINARY, Site, wait_for},
    gaussian,
    pipeline::{Table, start},
    rng,
};

pub const RATE: f64 = 100.0;
pub const WIDTH: usize = 20;
pub const FOLDER: &str = "[source]\ntype = 'directory'\npath = 'in'\nsettle_s = 0.3\n";
pub const SOCKET: &str = "[source]\ntype = 'unix'\npath = 'socket'\n";
pub const MONITOR: &str = "[monitor]\nlisten = '127.0.0.1:0'\n";
/// Finds the pulses of [`data`], and keeps the filtered waveforms.
pub const STAGES: &str = "
[[stage]]
name = 'clean'
type = 'bandpass'
low_hz = 2
high_hz = 30
[[stage]]
type = 'reduce'
statistic = 'rms'
channels = 'all'
[[stage]]
type = 'threshold'
sigmas = 12
history_s = 30
[[sink]]
name = 'kept'
type = 'hdf5'
input = 'clean'
file_s = 20
";

pub fn site(tables: &[&str]) -> Site {
    let site = Site::new(&tables.concat());
    std::fs::create_dir(site.path("in")).unwrap();
    site
}

/// Noise with a pulse on all channels at each of these whole seconds.
pub fn data(seconds: usize, pulses: &[usize]) -> Table {
    let mut data = Table::new(WIDTH, gaussian(&mut rng(0), seconds * 100 * WIDTH));
    pulses.iter().for_each(|second| data.fill(second * 100 + 20..second * 100 + 21, 0..WIDTH, 60.0));
    data
}

/// The whole seconds of events.
pub fn pulses(events: &[Event]) -> Vec<usize> {
    events.iter().map(|event| event.time.since(start()) as usize).collect()
}

pub fn packet(data: &Table, rows: Range<usize>, late_s: f64) -> Packet {
    let columns = Columns::Even { count: data.width, first_m: 0.0, spacing_m: 1.0 };
    let time = |row: usize| start().plus(row as f64 / RATE + late_s);
    Packet {
        layout: Layout::new(Rate::from_hz(RATE).unwrap(), columns).into(),
        start: time(rows.start),
        end: time(rows.end),
        block: Block::from_values(&data.values[rows.start * data.width..rows.end * data.width], data.width).into(),
    }
}

/// Half-second packets.
pub fn packets(data: &Table, seconds: Range<usize>) -> Vec<Packet> {
    (2 * seconds.start..2 * seconds.end).map(|half| packet(data, half * 50..half * 50 + 50, 0.0)).collect()
}

pub fn send(site: &Site, packets: Vec<Packet>) {
    let to = format!("unix://{}", site.path("socket").display()).parse().unwrap();
    play(packets.into_iter().map(Ok), &ReplayOptions { to, speed: 0.0, secret: None, ca_file: None }).unwrap();
}

/// The events and products in `out` are those of a batch over the same data.
#[track_caller]
pub fn assert_as_in_batch(site: &Site, archive: &str, rows: Range<i64>) {
    site.run(&format!("batch site.toml {archive} --out batch")).exits(0);
    let [live, batch] = ["out", "batch"].map(|out| site.events(out));
    assert!(!batch.is_empty());
    let gist =
        |events: &[Event]| events.iter().map(|event| (event.id.clone(), event.time, event.status)).collect::<Vec<_>>();
    assert_eq!(gist(&live), gist(&batch));
    let want = site.product("batch", "kept", RATE);
    crate::support::pipeline::assert_close(&site.product("out", "kept", RATE), rows, |row, column| {
        want.at(row, column).into()
    });
}

pub struct Daemon {
    process: Child,
    log: Arc<Mutex<String>>,
    pub monitor: String,
}

impl Daemon {
    pub fn start(site: &Site) -> Self {
        Self::start_program(site, BINARY)
    }

    pub fn start_program(site: &Site, program: &str) -> Self {
        // With this signal ignored, a limit on file sizes makes writes fail as they do on a full disk.
        let mut command = site.command("sh", "-c");
        let mut process =
            command.args(["trap '' XFSZ; exec \"$0\" run site.toml", program]).stderr(Stdio::piped()).spawn().unwrap();
        let (log, lines) = (Arc::<Mutex<String>>::default(), BufReader::new(process.stderr.take().unwrap()).lines());
        let kept = log.clone();
        thread::spawn(move || lines.map_while(Result::ok).for_each(|line| *kept.lock().unwrap() += &(line + "\n")));
        let mut daemon = Self { process, log, monitor: String::new() };
        daemon.wait_for_log("the monitor is at");
        daemon.monitor = daemon.log().split("the monitor is at http://").nth(1).unwrap().lines().next().unwrap().into();
        daemon
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        wait_for(words, || self.log().contains(words));
    }

    /// The status code and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        let (mut stream, mut answer) = (TcpStream::connect(&self.monitor).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// NaN if there is none.
    pub fn metric(&self, name: &str) -> f64 {
        let (text, prefix) = (self.get("/metrics").1, format!("strainwatch_{name} "));
        text.lines().find_map(|line| line.strip_prefix(&prefix)).map_or(f64::NAN, |value| value.parse().unwrap())
    }

    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, value: f64) {
        wait_for(name, || self.metric(name) == value);
    }

    /// Until the stages have taken in the data before this many seconds after `T0`.
    #[track_caller]
    pub fn wait_until(&self, seconds: usize) {
        wait_for("the data time", || self.metric("data_time_seconds") - T0 as f64 > seconds as f64 - 0.1);
    }

    #[track_caller]
    pub fn wait_for_backfill(&self) {
        // The gauge is refreshed twice a second.
        thread::sleep(std::time::Duration::from_millis(700));
        self.wait_for_metric("backfill_seconds", 0.0);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(self.process.wait().unwrap().success());
    }
}

/// Dropping it is `kill -9`.
impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
        if thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

/// Answers 503 while it is down, or 401 while it refuses.
pub struct Webhook {
    address: SocketAddr,
    state: Arc<Mutex<(u16, Vec<Event>)>>,
}

impl Webhook {
    pub fn start(is_up: bool) -> Self {
        let (listener, state) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            Arc::new(Mutex::new((if is_up { 200 } else { 503 }, Vec::new()))),
        );
        let hook = Self { address: listener.local_addr().unwrap(), state: state.clone() };
        let answer = move |stream: TcpStream| {
            let mut reader = BufReader::new(stream);
            let headers: Vec<_> =
                (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length =
                headers.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok())?;
            let event: Event = serde_json::from_reader((&mut reader).take(length)).ok()?;
            let (status, events) = &mut *state.lock().unwrap();
            events.extend((*status == 200).then_some(event));
            write!(reader.get_mut(), "HTTP/1.1 {} X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", *status).ok()
        };
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = answer(stream)));
        hook
    }

    pub fn table(&self) -> String {
        format!("[[alert]]\ntype = 'webhook'\nurl = 'http://{}/hush-hush?token=hush-hush'\n", self.address)
    }

    pub fn come_up(&self) {
        self.state.lock().unwrap().0 = 200;
    }

    pub fn refuse(&self) {
        self.state.lock().unwrap().0 = 401;
    }

    pub fn revisions(&self) -> Vec<Event> {
        self.state.lock().unwrap().1.clone()
    }

    /// The seconds of the events that it has heard of.
    pub fn heard(&self) -> Vec<usize> {
        let mut seconds = pulses(&self.revisions());
        seconds.sort();
        seconds.dedup();
        seconds
    }
}
