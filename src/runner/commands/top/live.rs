//! Running the live view on a terminal, and leaving the terminal as it was.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::{cursor, execute};

use super::columns::Column;
use super::screen::Screen;
use crate::runner::os::signals::Blocked;
use crate::runner::profile::monitor::Monitor;

/// Sampling walks page tables. However large the processes, it gets this fraction of the time.
const DUTY: u32 = 10;
/// How soon a resized window is redrawn.
const REDRAW: Duration = Duration::from_millis(250);
const ENDING_SIGNALS: [libc::c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

pub fn run(monitor: Monitor, interval: Duration, sort: Column) -> Result<()> {
    let _blocked = Blocked::all();
    thread::Builder::new().spawn(exit_on_signal)?;
    let shown = ratatui::try_init()
        .context("cannot use the terminal; try --once")
        .and_then(|mut terminal| show(&mut terminal, monitor, interval, sort));
    restore_terminal();
    shown
}

fn restore_terminal() {
    let _ = ratatui::try_restore();
    let _ = execute!(std::io::stdout(), cursor::Show);
}

/// Has its own thread, since reading keys never returns once the terminal has hung up.
fn exit_on_signal() {
    let blocked = Blocked::all();
    loop {
        if let Some(received) = blocked.next(Duration::from_secs(3600))
            && ENDING_SIGNALS.contains(&received.signal)
        {
            let _no_more_drawing = std::io::stdout().lock();
            restore_terminal();
            std::process::exit(128 + received.signal);
        }
    }
}

fn show(
    terminal: &mut DefaultTerminal,
    mut monitor: Monitor,
    interval: Duration,
    sort: Column,
) -> Result<()> {
    let mut screen = Screen::new(sort);
    let mut next_sample = Instant::now();
    loop {
        let now = Instant::now();
        if now >= next_sample {
            screen.show(monitor.sample()?);
            screen.problem = monitor.problems.first().cloned();
            next_sample = now + interval.max(now.elapsed() * DUTY);
        }
        if let Some(row) = screen.selected().filter(|row| row.sites.is_none()) {
            row.sites = monitor.top_sites(row.pid);
        }
        terminal.draw(|frame| screen.draw(frame))?;
        if event::poll(next_sample.saturating_duration_since(Instant::now()).min(REDRAW))?
            && let Event::Key(key) = event::read()?
            && !screen.press(key)
        {
            return Ok(());
        }
    }
}
