//! The `tcp`, `udp` and `unix` sources, and replay to them.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
    thread,
};

use strainwatch::{
    formats::ArraySettings,
    net::Secret,
    sources::network::{NetworkSource, ReplayOptions, Tcp, Udp, Unix, frame::Encoder, play, replay},
};

use crate::{
    rig::{PATIENCE, Rig, free_address, layout, packet, packets, parse, time, unpaced},
    support::command::wait_for,
    support::{command::write_prodml, gaussian, rng},
};

const ANY_PORT: &str = "listen = '127.0.0.1:0'\n";

fn play_through(rig: &Rig, options: &ReplayOptions, width: usize, rows: usize) {
    let layout = layout(width);
    thread::scope(|scope| {
        let player = scope.spawn(|| play(packets(&layout, 0..rows, 777), options).unwrap());
        rig.expect(&layout, 0..rows);
        assert!((player.join().unwrap().seconds - rows as f64 / 100.0).abs() < 1e-6);
    });
}

fn is_closed(client: &mut TcpStream) -> bool {
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client
        .read_to_end(&mut Vec::new())
        .map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |_| true)
}

#[test]
fn tcp_loses_nothing_beside_stray_silent_and_slow_clients() {
    let rig = Rig::start::<Tcp>(ANY_PORT);
    let mut clients: Vec<_> = (0..140).map(|_| TcpStream::connect(rig.address()).unwrap()).collect();
    clients[138].write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    clients[139].write_all(&Encoder::new(None).encode(&packet(&layout(9), 0..50), 0..50, 0..9)[..300]).unwrap();
    play_through(&rig, &unpaced(&format!("tcp://{}", rig.address())), 500, 10_000);
    assert!(is_closed(&mut clients[0]), "the oldest silent client gives way");
    assert!(is_closed(&mut clients[138]));
}

#[test]
fn an_idle_or_oversized_client_is_cut_off() {
    let rig = Rig::start::<Tcp>(&format!("{ANY_PORT}idle_timeout_s = 0.2"));
    let mut huge = Encoder::new(None).encode(&packet(&layout(9), 0..1), 0..1, 0..9);
    huge[12..16].fill(0xff);
    for (sent, cause) in [(&[][..], "no whole frame"), (&huge[..80], "over 16 MiB")] {
        let (mut client, mut answer) = (TcpStream::connect(rig.address()).unwrap(), String::new());
        client.write_all(sent).unwrap();
        client.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("refused: ") && answer.contains(cause), "{answer}");
    }
}

#[test]
fn udp_carries_rows_that_are_wider_than_a_datagram() {
    let rig = Rig::start::<Udp>(&format!("{ANY_PORT}max_wait_s = 30"));
    play_through(&rig, &unpaced(&format!("udp://{}", rig.address())), 20_000, 3);
}

#[test]
fn a_unix_socket_is_taken_over_only_when_it_is_stale() {
    let folder = tempfile::tempdir().unwrap();
    let start = |name: &str| Rig::try_start::<Unix>(&format!("path = '{name}'"), "", folder.path());
    drop(start("das 1.sock").unwrap());
    // A child that another test is starting can hold the old socket for a moment.
    let mut rig = None;
    wait_for("the stale socket", || {
        rig = start("das 1.sock").ok();
        rig.is_some()
    });
    assert!(format!("{:#}", start("das 1.sock").err().unwrap()).contains("in use"));
    let options = ReplayOptions { speed: 200.0, ..unpaced(&format!("unix://{}/das 1.sock", folder.path().display())) };
    play_through(&rig.unwrap(), &options, 30, 2000);
    fs::write(folder.path().join("notes"), "kept").unwrap();
    assert!(start("notes").is_err());
    assert_eq!(fs::read_to_string(folder.path().join("notes")).unwrap(), "kept");
}

#[test]
fn a_token_keeps_others_out_and_the_python_example_gets_in() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("token"), "sesame\n").unwrap();
    let rig = Rig::try_start::<Tcp>(&format!("{ANY_PORT}token_file = 'token'"), "", folder.path()).unwrap();
    for secret in [None, Some(Secret::new("guess").unwrap())] {
        let options = ReplayOptions { secret, ..unpaced(&format!("tcp://{}", rig.address())) };
        let error = play(packets(&layout(400), 0..3000, 100), &options).unwrap_err();
        assert!(format!("{error:#}").contains("token"), "{error:#}");
    }
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/send_frames.py");
    let mut python = Command::new("python3");
    python.arg(example).args([&rig.address().to_string(), "--seconds", "0.2"]).env("STRAINWATCH_TOKEN", "sesame");
    assert!(python.status().unwrap().success());
    let (first, second) = (rig.next(), rig.next());
    assert_eq!((first.layout.to_string(), first.end), ("8 channels at 100 Hz, 2 m apart".into(), second.start));
    assert_eq!(second.block.value(5, 3), 4.5_f64.sin() as f32);
}

#[test]
fn an_allow_list_keeps_others_out() {
    let rig = Rig::start::<Tcp>(&format!("{ANY_PORT}allow = ['127.0.0.2']"));
    let error = play(packets(&layout(4), 0..10, 10), &unpaced(&format!("tcp://{}", rig.address()))).unwrap_err();
    assert!(format!("{error:#}").contains("`allow`"), "{error:#}");
    assert!(rig.packets.is_empty());
    let rig = Rig::start::<Tcp>(&format!("{ANY_PORT}allow = ['127.0.0.0/30']"));
    play_through(&rig, &unpaced(&format!("tcp://{}", rig.address())), 4, 10);
}

#[test]
fn an_open_listener_needs_a_guard() {
    let (array, open) = (ArraySettings::default(), "listen = '0.0.0.0:9470'\n");
    assert!(parse::<Tcp>(open).validate(&array).unwrap_err().to_string().starts_with("`listen`"));
    assert!(parse::<Udp>(open).validate(&array).is_err());
    for guard in ["allow = ['10.0.0.0/24']", "token_env = 'TOKEN'"] {
        parse::<Tcp>(&format!("{open}{guard}")).validate(&array).unwrap();
    }
}

#[test]
fn a_taken_port_fails_at_once_and_a_dropped_source_frees_it() {
    let rig = Rig::start::<Tcp>(ANY_PORT);
    let keys = format!("listen = '{}'", rig.address());
    let start = || Rig::try_start::<Tcp>(&keys, "", Path::new(""));
    assert!(start().err().unwrap().to_string().contains("`listen`"));
    drop(rig.source);
    wait_for("the port", || start().is_ok());
}

#[test]
fn tcp_connects_out_and_returns_after_a_close_or_a_silence() {
    let (address, layout) = (free_address(), layout(4));
    let rig = Rig::start::<Tcp>(&format!("url = 'tcp://{address}'\nidle_timeout_s = 0.3"));
    let (server, mut kept_open) = (TcpListener::bind(address).unwrap(), Vec::new());
    for round in 0..3 {
        let (mut client, rows) = (server.accept().unwrap().0, 10 * round..10 * round + 10);
        client.write_all(&Encoder::new(None).encode(&packet(&layout, rows.clone()), 0..10, 0..4)).unwrap();
        rig.expect(&layout, rows);
        kept_open.extend((round == 1).then_some(client));
    }
}

#[test]
fn replay_sends_files_as_they_are_and_names_one_that_it_cannot_read() {
    let (folder, rig, values) =
        (tempfile::tempdir().unwrap(), Rig::start::<Tcp>(ANY_PORT), gaussian(&mut rng(0), 7 * 300));
    let paths = ["a.h5", "b.h5", "absent.h5"].map(|name| folder.path().join(name));
    write_prodml(&paths[0], &values[..7 * 150], 7, 100.0, 0.0);
    write_prodml(&paths[1], &values[7 * 150..], 7, 100.0, 3600.0);
    let (array, options) = (ArraySettings::default(), unpaced(&format!("tcp://{}", rig.address())));
    let got = thread::scope(|scope| {
        scope.spawn(|| replay(&paths[..2], &array, &options).unwrap());
        [(); 4].map(|()| rig.next())
    });
    assert_eq!(got.each_ref().map(|packet| packet.start), [0, 100, 360_000, 360_100].map(time));
    assert_eq!(
        got.each_ref().map(|packet| packet.block.samples.bytes()).concat(),
        bytemuck::cast_slice::<_, u8>(&values)
    );
    assert!(replay(&paths[2..], &array, &options).unwrap_err().to_string().contains("absent.h5"));
}
