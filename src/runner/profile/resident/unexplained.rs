//! Posting each script's growth outside its blocks, for the shim to charge to the running line.
//!
//! These figures are quick and rough. The readings of the memory map later say how much was real.

use std::collections::HashMap;
use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::protocol::profile;
use crate::protocol::session::Process;

const LEAST_BYTES: u64 = 512 << 10;
/// Growth that is noticed late goes to the next line.
const WHILE_GROWING: Duration = Duration::from_millis(3);
const OTHERWISE: Duration = Duration::from_millis(25);
const GROWING_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Unexplained {
    /// By the index of the record.
    accounts: HashMap<usize, Account>,
    grew_at: Option<Instant>,
}

#[derive(Default)]
struct Account {
    anonymous: u64,
    live: u64,
    /// New blocks that have yet to become resident.
    untouched: u64,
    unposted: u64,
}

impl Unexplained {
    pub fn look(&mut self, index: usize, pid: u32, counters: &Process, tables: &profile::Process) {
        let Some(anonymous) = anonymous_bytes(pid) else { return };
        let live = counters.live_bytes.load(Relaxed).max(0) as u64;
        let account =
            self.accounts.entry(index).or_insert(Account { anonymous, live, ..Account::default() });
        if let Some(bytes) = account.update(anonymous, live) {
            tables.unexplained_bytes.fetch_add(bytes, Relaxed);
            self.grew_at = Some(Instant::now());
        }
    }

    pub fn pause(&self) -> Duration {
        if self.grew_at.is_some_and(|it| it.elapsed() < GROWING_FOR) {
            WHILE_GROWING
        } else {
            OTHERWISE
        }
    }
}

impl Account {
    fn update(&mut self, anonymous: u64, live: u64) -> Option<u64> {
        let gain = anonymous.saturating_sub(self.anonymous);
        let untouched = self.untouched.saturating_add(live).saturating_sub(self.live);
        let unposted = self.unposted + gain.saturating_sub(untouched);
        *self = Self { anonymous, live, untouched: untouched.saturating_sub(gain), unposted };
        (unposted >= LEAST_BYTES).then(|| std::mem::take(&mut self.unposted))
    }
}

pub fn anonymous_bytes(pid: u32) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let mut pages = text.split(' ').skip(1).map(|field| field.parse::<u64>().ok());
    let (resident, shared) = (pages.next()??, pages.next()??);
    Some(resident.saturating_sub(shared) * rustix::param::page_size() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_that_is_filled_later_explains_its_pages() {
        let mut account = Account::default();
        let steps = [(0, 100), (60, 100), (100, 100), (130, 100), (30, 0), (50, 0)];
        let posted = steps.map(|(anonymous, live)| {
            account.update(anonymous << 20, live << 20).map(|it| it >> 20)
        });
        assert_eq!(posted, [None, None, None, Some(30), None, Some(20)]);
    }
}
