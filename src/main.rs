fn main() -> std::process::ExitCode {
    khabot::cli::main()
}
