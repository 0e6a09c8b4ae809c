//! `--timeout`.

use std::time::Duration;

use crate::terminal;

/// As in the `timeout` command.
pub const EXIT_CODE: i32 = 124;

/// Reads a positive number of seconds, or a number with a unit.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let seconds = match unit {
        "ms" => Some(0.001),
        "" | "s" => Some(1.0),
        "m" => Some(60.0),
        "h" => Some(3600.0),
        _ => None,
    };
    let duration = || Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds?).ok();
    duration().filter(|duration| !duration.is_zero()).ok_or("write a positive duration, such as 30, 500ms, 1.5s or 2m")
}

/// Ends the process. The engine's own interruption would not reach a guest that waits in WASI.
pub fn expire(limit: Duration) {
    terminal::line(&format!("error: timeout: the program was still running after {limit:?}"));
    terminal::line("help: raise --timeout, or look for a task that loops, sleeps or reads for ever");
    std::process::exit(EXIT_CODE);
}
