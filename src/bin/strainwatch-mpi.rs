//! The `strainwatch-mpi` command: the same, with `batch` spread over ranks.

use std::process::ExitCode;

use strainwatch::batch::crew::{Launch, on_ranks};

/// The commands that all ranks take part in. Rank 0 alone runs any other.
const SHARED_COMMANDS: [&str; 1] = ["batch"];

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let run = || strainwatch::cli::main(&Default::default());
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let is_shared = words.first().is_some_and(|word| SHARED_COMMANDS.iter().any(|command| word == command));
    if is_shared && !words.iter().any(|word| word == "-h" || word == "--help") {
        on_ranks(run)
    } else if Launch::of_this_process().is_none_or(|launch| launch.rank == 0) {
        run()
    } else {
        ExitCode::SUCCESS
    }
}
