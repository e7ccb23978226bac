fn main() -> std::process::ExitCode {
    // Recent ONNX Runtime builds report to their maker unless this is set before they load.
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
    momentd::run()
}
