//! `strainwatch status`.

use std::{fs, io::Write, net::TcpListener, thread};

use serde_json::Value;
use strainwatch::{
    alerts::{Dispatcher, Message},
    config::Config,
    signal::Timestamp,
    stages::Registry,
};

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
fn a_refused_alert_is_a_trouble_until_the_next_delivery() {
    let (hook, data) = (Webhook::start(true), data(80, &[20, 60]));
    let site = site(&[SOCKET, MONITOR, STAGES, &hook.table(), "name = 'pager'\n"]);
    let daemon = Daemon::start(&site);
    hook.refuse();
    send(&site, packets(&data, 0..40));
    wait_for("the trouble", || daemon.get("/healthz").0 == 503);
    let trouble = daemon.get("/healthz").1;
    assert!(trouble.contains("`pager`") && trouble.contains("parked") && !trouble.contains("127.0.0.1"), "{trouble}");
    assert!(site.run(&format!("status {}", daemon.monitor)).exits(4).stdout.contains("test-alert"));
    hook.come_up();
    send(&site, packets(&data, 40..80));
    wait_for("health", || daemon.get("/healthz").0 == 200);
}

#[test]
fn an_alert_that_has_waited_for_over_a_minute_is_a_trouble() {
    let hook = Webhook::start(false);
    let site = site(&[STAGES, &hook.table(), "name = 'pager'\n"]);
    site.archive("in", &data(30, &[20]), RATE, 3000);
    site.run("batch site.toml in").exits(0);
    let (event, runtime) = (site.events("out").remove(0), tokio::runtime::Runtime::new().unwrap());
    let config = Config::load(&site.path("site.toml"), &Registry::default()).unwrap();
    let _entered = runtime.enter();
    let [fresh, stuck] = [5.0, 65.0].map(|waited_s| {
        let (queued, event_id) = (Timestamp::now().plus(-waited_s), event.id.clone());
        let message = Message { alert: "pager".into(), event_id, revision: 1, queued, event: event.clone().into() };
        Dispatcher::start(&config.alerts, "north", config.folder(), vec![message], |_, _| {}).unwrap()
    });
    assert_eq!(fresh.trouble(), None);
    assert!(stuck.trouble().is_some_and(|trouble| trouble.contains("`pager`") && trouble.contains("has waited")));
    hook.come_up();
    wait_for("the delivery", || stuck.trouble().is_none());
}

#[test]
fn a_fibre_is_in_trouble_while_all_the_channels_in_use_are_constant_or_invalid() {
    let site = site(&[SOCKET, MONITOR, "[[stage]]\ntype = 'select'\nlast_channel = 9\n", STAGES]);
    let (daemon, mut data) = (Daemon::start(&site), data(40, &[]));
    data.fill(0..4000, 0..5, 7.0);
    data.fill(0..4000, 5..9, f32::NAN);
    data.fill(0..2000, 9..10, 0.0);
    send(&site, packets(&data, 0..20));
    wait_for("the trouble", || matches!(daemon.get("/healthz"), (503, text) if text.contains("is dead")));
    assert!(site.run(&format!("status {}", daemon.monitor)).exits(4).stdout.contains("laser"));
    send(&site, packets(&data, 20..40));
    wait_for("health", || daemon.get("/healthz").0 == 200);
}

#[test]
fn after_a_restart_it_waits_for_data() {
    let (site, data) = (site(&[SOCKET, MONITOR, STAGES]), data(30, &[]));
    let status = |daemon: &Daemon| site.run(&format!("status {}", daemon.monitor)).exits(0).stdout;
    let daemon = Daemon::start(&site);
    send(&site, packets(&data, 0..20));
    daemon.wait_until(20);
    daemon.stop();
    let daemon = Daemon::start(&site);
    daemon.wait_until(20);
    let printed = status(&daemon);
    assert!(printed.contains("waiting for data") && !printed.contains("the last came"), "{printed}");
    send(&site, packets(&data, 20..30));
    daemon.wait_until(30);
    let printed = status(&daemon);
    assert!(!printed.contains("waiting for data") && printed.contains("the last came"), "{printed}");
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
