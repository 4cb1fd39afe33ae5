//! The progress bar, or plain lines in its place. It is drawn between runs only, so that it takes no time from them.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::runner::base::output;

const REDRAWS_A_SECOND: u8 = 5;
const FIRST_LINE_AFTER: Duration = Duration::from_secs(10);
const BETWEEN_LINES: Duration = Duration::from_secs(30);

pub struct Progress {
    bar: ProgressBar,
    started: Instant,
    next_line: Option<Instant>,
}

impl Progress {
    pub fn silent() -> Self {
        Self { next_line: None, ..Self::new(false) }
    }

    /// No bar is drawn unless standard error is a terminal.
    pub fn new(wants_bar: bool) -> Self {
        let target = match wants_bar {
            true => ProgressDrawTarget::stderr_with_hz(REDRAWS_A_SECOND),
            false => ProgressDrawTarget::hidden(),
        };
        let style =
            ProgressStyle::with_template("{prefix:16} {wide_bar} {pos}/{len} runs {msg:16}");
        let bar = ProgressBar::with_draw_target(Some(0), target)
            .with_style(style.expect("the template is valid"));
        let next_line = bar.is_hidden().then(|| Instant::now() + FIRST_LINE_AFTER);
        Self { bar, started: Instant::now(), next_line }
    }

    pub fn begin(&mut self, title: &str, runs: usize) {
        self.started = Instant::now();
        self.bar.update(|state| {
            state.set_pos(0);
            state.set_len(runs as u64);
        });
        self.bar.set_message("");
        self.bar.set_prefix(title.to_owned());
        self.rewind();
    }

    pub fn expect(&self, more_runs: usize) {
        self.bar.set_length(self.bar.position().saturating_add(more_runs as u64));
        self.rewind();
    }

    pub fn step(&mut self) {
        self.bar.inc(1);
        let done = self.bar.position();
        let left = self.bar.length().unwrap_or(0).saturating_sub(done);
        let seconds = self.started.elapsed().as_secs_f64() / done as f64 * left as f64;
        self.bar.set_message(time_left(
            Duration::try_from_secs_f64(seconds.ceil()).unwrap_or_default(),
        ));
        self.rewind();
        if self.next_line.is_some_and(|due| Instant::now() >= due) {
            self.next_line = Some(Instant::now() + BETWEEN_LINES);
            let (title, time) = (self.bar.prefix(), self.bar.message());
            output::warn(format!("{title}: {done} of {} runs, {time}", done + left));
        }
    }

    /// The bar leaves the cursor at the right edge. From there the terminal's echo of Ctrl-C would
    /// wrap, and the line below the bar would be cleared in its place.
    fn rewind(&self) {
        if !self.bar.is_hidden() {
            let _ = std::io::stderr().write_all(b"\r");
        }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

fn time_left(left: Duration) -> String {
    format!("{}:{:02} left", left.as_secs() / 60, left.as_secs() % 60)
}
