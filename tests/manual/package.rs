//! The Debian package, installed by the real dpkg into a folder, with systemd's commands standing in as a log.

use std::{fs, os::unix::fs::symlink};

use crate::{
    pages::root,
    support::command::{BINARY, Site, outcome},
};

const EXAMPLE: &str = "root/etc/strainwatch/example.toml";
const OWN_FILES: [&str; 2] = ["root/etc/strainwatch/site.toml", "root/var/lib/strainwatch/site/catalogue.sqlite"];
const ENABLED: &str = "root/etc/systemd/system/multi-user.target.wants/strainwatch@site.service";

fn shell(site: &Site, script: &str) -> String {
    let path = format!("{}:{}:/usr/sbin:/sbin", site.path("stand-ins").display(), std::env::var("PATH").unwrap());
    let mut shell = site.command("bash", "-e -c");
    shell.arg(script).env("PATH", path).env("LOG", site.path("log")).env("BINARY", BINARY).env("PROJECT", root());
    outcome(shell.env("DPKG_DEB_COMPRESSOR_TYPE", "none")).exits(0).stdout
}

/// What it asked of systemd.
fn dpkg(site: &Site, words: &str) -> String {
    let options = "--root=$PWD/root --log=/dev/null --force-not-root --force-script-chrootless --force-depends";
    shell(site, &format!(": > log; dpkg {options} {words} >&2; cat log"))
}

#[test]
fn install_upgrade_and_removal_keep_data_and_configuration() {
    let site = Site::new("");
    if site.command("dpkg-shlibdeps", "--version").output().is_err() {
        return eprintln!("skipped: this system has no Debian tools");
    }
    shell(
        &site,
        r#"mkdir -p stand-ins root/run/systemd/system root/var/lib/dpkg/{updates,info}
        for name in systemctl deb-systemd-invoke systemd-sysusers; do
            printf '#!/bin/sh\necho %s "$@" >> "$LOG"\n' $name > stand-ins/$name
        done
        chmod +x stand-ins/*
        mv "$("$PROJECT/scripts/build-deb" "$BINARY" .)" first.deb
        dpkg-deb --raw-extract first.deb next
        sed -i 's/^Version: .*/&.1/' next/DEBIAN/control
        dpkg-deb --root-owner-group --build next second.deb"#,
    );
    assert!(shell(&site, "dpkg-deb --field first.deb Depends").contains("libc6 (>= "));

    let asked = dpkg(&site, "--install first.deb");
    assert!(
        asked.contains("systemd-sysusers") && asked.contains("daemon-reload") && !asked.contains("start"),
        "{asked}"
    );
    shell(&site, &format!("root/usr/bin/strainwatch check --no-data {EXAMPLE}"));
    for file in [
        "lib/systemd/system/strainwatch@.service",
        "usr/lib/sysusers.d/strainwatch.conf",
        "usr/share/man/man1/strainwatch-status.1.gz",
        "usr/share/bash-completion/completions/strainwatch",
        "usr/share/doc/strainwatch/copyright",
    ] {
        assert!(site.path("root").join(file).metadata().unwrap().len() > 0, "{file}");
    }
    assert!(shell(&site, "zcat root/usr/share/doc/strainwatch/third-party-licences.gz").contains("The HDF Group"));

    let is_kept = |file: &&str| fs::read(site.path(file)).is_ok_and(|text| text == b"mine");
    OWN_FILES.iter().chain([&EXAMPLE]).for_each(|file| site.write(file, "mine"));
    fs::create_dir_all(site.path(ENABLED).parent().unwrap()).unwrap();
    symlink(site.path("root/lib/systemd/system/strainwatch@.service"), site.path(ENABLED)).unwrap();

    let asked = dpkg(&site, "--install second.deb");
    assert!(
        asked.ends_with("daemon-reload\ndeb-systemd-invoke try-restart strainwatch@*.service\n")
            && !asked.contains("stop"),
        "{asked}"
    );
    assert!(OWN_FILES.iter().chain([&EXAMPLE]).all(is_kept));

    assert!(dpkg(&site, "--remove strainwatch").starts_with("deb-systemd-invoke stop strainwatch@*.service"));
    assert!(OWN_FILES.iter().chain([&EXAMPLE]).all(is_kept) && !site.path("root/usr/bin/strainwatch").exists());

    dpkg(&site, "--purge strainwatch");
    assert!(OWN_FILES.iter().all(is_kept) && !site.path(EXAMPLE).exists() && !site.path(ENABLED).is_symlink());
}
