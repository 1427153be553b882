fn main() -> std::process::ExitCode {
    pgversus::cli::main()
}
