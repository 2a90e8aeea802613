//! The oxsolve command.

fn main() -> std::process::ExitCode {
    oxsolve::main(std::env::args_os())
}
