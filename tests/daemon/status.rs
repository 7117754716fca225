//! `strainwatch status`.

use std::{fs, io::Write, net::TcpListener, thread};

use serde_json::Value;

use crate::{
    rig::*,
    support::command::{Site, wait_for},
};

#[test]
fn it_tells_health_and_the_latest_events() {
    let site = site(&[SOCKET, MONITOR, "[array]\nname = \"north\\u001b[2J\"\n", STAGES]);
    let daemon = Daemon::start(&site);
    let status = |words: &str| site.run(&format!("status {} {words}", daemon.monitor));
    let printed = status("").exits(0).stdout;
    assert!(printed.contains(": healthy") && printed.contains("No events") && !printed.contains('\u{1b}'), "{printed}");

    send(&site, packets(&data(100, &[20, 30, 40, 50, 60, 70, 80]), 0..100));
    daemon.wait_until(100);
    wait_for("the last event", || status("").stdout.contains("2023-11-14 23:01:20.2 UTC"));
    let printed = status("").exits(0).stdout;
    assert!(printed.contains("20 of 20 live") && printed.matches("score").count() == 5, "{printed}");
    let json: Value = serde_json::from_str(&status("--json").exits(0).stdout).unwrap();
    assert!(json["healthy"] == true && json["channels"] == 20, "{json}");
    assert!(json["latest_events"][4]["time"].as_str().unwrap().starts_with("2023-11-14T23:00:40"), "{json}");

    site.run("status site.toml").fails_with(&["choose its port"]);
    let config = fs::read_to_string(site.path("site.toml")).unwrap().replace("127.0.0.1:0", &daemon.monitor);
    site.write("fixed.toml", &config);
    site.run("status fixed.toml").exits(0);
    site.write("other.toml", config.replace("north", "south"));
    site.run("status other.toml").fails_with(&["north", "south", "its own `listen`"]);
    site.run(&format!("status http://{}/", daemon.monitor)).exits(0);
    site.run(&format!("status {}", daemon.monitor.split_once(':').unwrap().1)).exits(0);
}

#[test]
fn a_trouble_comes_with_its_remedy() {
    let site = site(&[SOCKET, MONITOR, "stale_s = 0.1\n", STAGES]);
    let daemon = Daemon::start(&site);
    daemon.wait_for_log("no data have come");
    let printed = site.run(&format!("status {}", daemon.monitor)).exits(4).stdout;
    assert!(
        ["UNHEALTHY", "no data have come", "interrogator"].iter().all(|words| printed.contains(words)),
        "{printed}"
    );
    assert!(site.run(&format!("status {} --json", daemon.monitor)).exits(4).stdout.contains("\"healthy\":false"));
}

#[test]
fn what_is_no_daemon_is_named() {
    let (site, listener) = (Site::new(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let command = format!("status {}", listener.local_addr().unwrap());
    thread::scope(|scope| {
        scope.spawn(|| drop(listener.accept()));
        site.run(&command).exits(1).fails_with(&["no daemon answers", "systemctl status"]);
        let page = scope.spawn(|| {
            let mut stream = listener.accept().unwrap().0;
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi").unwrap();
            stream
        });
        site.run(&command).exits(1).fails_with(&["not this version of strainwatch"]);
        drop(page);
    });
    site.run("status missing.toml").fails_with(&["cannot open the configuration"]);
    site.run("status 127.0.0.1:99999").fails_with(&["neither a configuration nor an address"]);
}
