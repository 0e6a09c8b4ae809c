//! A line on the terminal that shows how far a long run has come.

use std::io::{IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wasm_fermata::{Options, Phase, Progress};

const SILENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

/// Runs `work` with options that report to the terminal, if stderr is one.
pub fn during<T>(options: Options, work: impl FnOnce(&Options) -> T) -> T {
    if !std::io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        return work(&options);
    }
    let latest = Arc::new(Mutex::new(None));
    let reported = Arc::clone(&latest);
    let options = options.on_progress(move |progress| *reported.lock().expect("no holder panics") = Some(progress));
    std::thread::scope(|scope| {
        let (_running, finished) = mpsc::channel();
        // A thread of its own keeps the clock going while one huge function takes all the time.
        scope.spawn(move || draw_until(&finished, &latest));
        work(&options)
    })
}

fn draw_until(finished: &Receiver<()>, latest: &Mutex<Option<Progress>>) {
    let start = Instant::now();
    let still_running_after = |wait| finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    if !still_running_after(SILENCE) {
        return;
    }
    loop {
        let progress = *latest.lock().expect("no holder panics");
        let step = progress.map_or_else(|| "reading".to_owned(), describe);
        _ = write!(std::io::stderr(), "{CLEAR_LINE}fermata: {step} ({} s)", start.elapsed().as_secs());
        if !still_running_after(TICK) {
            break;
        }
    }
    _ = write!(std::io::stderr(), "{CLEAR_LINE}");
}

fn describe(progress: Progress) -> String {
    let step = match progress.phase {
        Phase::Reading => "reading",
        Phase::Optimising => "optimising",
        Phase::Instrumenting => "instrumenting",
        Phase::Writing => "writing",
        Phase::DebugInfo => "rewriting debug info",
        _ => "working",
    };
    format!("{step} {}%", progress.done * 100 / progress.total.max(1))
}
