//! `--help`, the man pages and the completions.

use std::fs;

use clap::{Command, error::ErrorKind};

use crate::support::command::{Site, outcome};

/// Every `strainwatch` command in a line of shell is one that the program understands.
#[track_caller]
pub fn assert_parses(line: &str) {
    let words: Vec<_> = line.split_whitespace().take_while(|&word| word != "#").collect();
    for command in words.split(|word| ["&&", "&", "|", ">"].contains(word)) {
        let is_launched = command
            .first()
            .is_some_and(|first| ["sudo", "mpirun"].contains(first) && command.get(1) != Some(&"install"));
        let start = command.iter().position(|word| ["strainwatch", "strainwatch-mpi"].contains(word));
        if let Some(start) = start.filter(|&start| start == 0 || is_launched) {
            let error = strainwatch::cli::command().try_get_matches_from(&command[start..]).err();
            assert!(
                error.as_ref().is_none_or(|error| error.kind() == ErrorKind::DisplayHelp),
                "{line}\n{}",
                error.unwrap()
            );
        }
    }
}

/// The command and all below it, each with the words that call it.
fn commands(command: &Command, words: String) -> Vec<(String, Command)> {
    let below = command.get_subcommands().flat_map(|below| commands(below, format!("{words} {}", below.get_name())));
    [(words.clone(), command.clone())].into_iter().chain(below).collect()
}

fn all_commands() -> Vec<(String, Command)> {
    commands(&strainwatch::cli::command(), "strainwatch".into())
}

#[test]
fn every_command_has_examples_that_parse_and_a_man_page_with_them() {
    let site = Site::new("");
    site.run("man pages").exits(0);
    for (words, command) in all_commands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let example = help.lines().find(|line| line.trim_start().starts_with(&words));
        help.lines().for_each(assert_parses);
        let page =
            fs::read_to_string(site.path(&format!("pages/{}.1", words.replace(' ', "-")))).unwrap().replace("\\-", "-");
        assert!(page.contains(".SH EXAMPLE") && page.contains(example.expect(&words).trim()), "{page}");
    }
    site.run("man site.toml").fails_with(&["cannot write to site.toml"]);
}

#[test]
fn bash_completes_commands_and_options() {
    let site = Site::new("");
    site.write("script", site.run("completions bash").exits(0).stdout);
    for (typed, before, last, offered) in
        [("sta", "strainwatch", "sta", "stack status"), ("batch --dr", "batch", "--dr", "--dry-run")]
    {
        let script = format!(
            "source ./script; COMP_WORDS=(strainwatch {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _strainwatch strainwatch {last} {before}; printf '%s\\n' \"${{COMPREPLY[@]}}\" | sort | xargs"
        );
        assert_eq!(outcome(site.command("bash", "-c").arg(script)).exits(0).stdout.trim(), offered);
    }
}
