//! The `regiond` binary.

fn main() -> std::process::ExitCode {
    regiond::main()
}
