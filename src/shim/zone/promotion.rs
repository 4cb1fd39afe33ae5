//! Making a zone the default, which is whichever stands first in the system's table.
//!
//! There is no call for that. But unregistering a zone moves the last one into its slot.

use super::Zone;

/// One round is enough with the table as it behaves today.
const MOST_ROUNDS: usize = 16;

/// The system's table of zones.
pub trait Registry {
    fn first(&self) -> *mut Zone;

    /// The system's purgeable zone, which this creates and registers if need be.
    fn purgeable(&mut self) -> *mut Zone;

    /// Adds a zone at the end.
    ///
    /// # Safety
    /// The zone lives for good and is not in the table.
    unsafe fn register(&mut self, zone: *mut Zone);

    /// Removes a zone, and moves the last one into its slot.
    ///
    /// # Safety
    /// No other thread uses the zone's blocks until it is registered again.
    unsafe fn unregister(&mut self, zone: *mut Zone);
}

/// Registers `ours` and moves it to the front. Returns whether it got there; it stays registered
/// either way.
///
/// # Safety
/// As for [`Registry::register`], and no other thread is using the heap.
pub unsafe fn register_first(registry: &mut impl Registry, ours: *mut Zone) -> bool {
    // The system builds this zone on the default one, which it takes to be of its own kind.
    let purgeable = registry.purgeable();
    // SAFETY: passed on to the caller; every other zone is out of the table only for a moment.
    unsafe {
        registry.register(ours);
        for _ in 0..MOST_ROUNDS {
            let first = registry.first();
            if first == ours || first.is_null() {
                break;
            }
            // The purgeable zone would claim the former default's small blocks if it came first.
            for zone in [first, purgeable].into_iter().filter(|zone| !zone.is_null()) {
                registry.unregister(zone);
                registry.register(zone);
            }
        }
    }
    registry.first() == ours
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: usize = 1;
    const PURGEABLE: usize = 2;
    const APPLES: usize = 3;

    /// Zones are numbers here, since promotion never looks inside one.
    #[derive(Default)]
    struct Fake {
        zones: Vec<usize>,
        /// Zones that some other library registers just after ours.
        latecomers: Vec<usize>,
        /// Whether unregistering is refused.
        stubborn: bool,
        calls: usize,
    }

    impl Registry for Fake {
        fn first(&self) -> *mut Zone {
            self.zones[0] as *mut Zone
        }

        fn purgeable(&mut self) -> *mut Zone {
            assert_eq!(self.zones[0], APPLES, "it must be built on the system's own zone");
            if !self.zones.contains(&PURGEABLE) {
                self.zones.push(PURGEABLE);
            }
            PURGEABLE as *mut Zone
        }

        unsafe fn register(&mut self, zone: *mut Zone) {
            self.calls += 1;
            if !(self.stubborn && self.zones.contains(&(zone as usize))) {
                self.zones.push(zone as usize);
            }
            self.zones.append(&mut self.latecomers);
        }

        unsafe fn unregister(&mut self, zone: *mut Zone) {
            assert_ne!(zone as usize, OURS);
            if !self.stubborn {
                let slot = self.zones.iter().position(|&known| known == zone as usize).unwrap();
                self.zones.swap_remove(slot);
            }
        }
    }

    fn promote(fake: &mut Fake) -> bool {
        // SAFETY: the fake never follows a pointer.
        unsafe { register_first(fake, OURS as *mut Zone) }
    }

    #[test]
    fn ours_comes_first_and_the_purgeable_zone_stays_behind_the_former_default() {
        for others in [&[][..], &[10], &[PURGEABLE, 10], &[10, 11, PURGEABLE, 12]] {
            let mut fake = Fake { zones: [&[APPLES], others].concat(), ..Fake::default() };
            assert!(promote(&mut fake), "{others:?}");
            let slot = |zone| fake.zones.iter().position(|&known| known == zone).unwrap();
            assert!(slot(OURS) == 0 && slot(APPLES) < slot(PURGEABLE), "{:?}", fake.zones);

            let mut expected = [&[OURS, PURGEABLE, APPLES], others].concat();
            expected.sort();
            expected.dedup();
            fake.zones.sort();
            assert_eq!(fake.zones, expected);
        }
    }

    #[test]
    fn the_answer_is_true_only_if_ours_is_first_and_no_zone_is_lost() {
        let mut fake = Fake { zones: vec![APPLES], latecomers: vec![10], ..Fake::default() };
        assert_eq!(promote(&mut fake), fake.zones[0] == OURS);
        fake.zones.sort();
        assert_eq!(fake.zones, [OURS, PURGEABLE, APPLES, 10]);
    }

    #[test]
    fn a_table_that_will_not_change_is_given_up_on() {
        let mut fake = Fake { zones: vec![APPLES], stubborn: true, ..Fake::default() };
        assert!(!promote(&mut fake));
        assert_eq!(fake.zones, [APPLES, PURGEABLE, OURS]);
        assert_eq!(fake.calls, 1 + 2 * MOST_ROUNDS);
    }
}
