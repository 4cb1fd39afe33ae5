//! The hugetlb pool, which tests take turns with.

use std::fs;
use std::sync::{Mutex, MutexGuard};

/// Sizes the hugetlb pool, and puts it back when dropped.
pub struct Pool {
    file: String,
    before: String,
    _alone: MutexGuard<'static, ()>,
}

impl Pool {
    pub fn of(pages: usize, page_kib: usize) -> Self {
        static IN_USE: Mutex<()> = Mutex::new(());
        let alone = IN_USE.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let file = format!("/sys/kernel/mm/hugepages/hugepages-{page_kib}kB/nr_hugepages");
        let pool = Self { before: fs::read_to_string(&file).unwrap(), file, _alone: alone };
        fs::write(&pool.file, pages.to_string()).unwrap();
        assert_eq!(fs::read_to_string(&pool.file).unwrap().trim(), pages.to_string());
        pool
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        fs::write(&self.file, &self.before).unwrap();
    }
}
