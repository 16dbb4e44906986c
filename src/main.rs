fn main() -> std::process::ExitCode {
    restante::serve_if_asked();
    restante::cli::main()
}
