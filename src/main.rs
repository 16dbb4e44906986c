fn main() -> std::process::ExitCode {
    restante::extract::serve_if_asked();
    restante::cli::main()
}
