fn main() -> std::process::ExitCode {
    planparity::cli::main()
}
