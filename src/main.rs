fn main() -> std::process::ExitCode {
    atlas_tools::main()
}
