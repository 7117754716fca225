//! The `strainwatch` command.

/// It takes huge pages, and page faults would cost up to a sixth of a short job.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    strainwatch::cli::main(&Default::default())
}
