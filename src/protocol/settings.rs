//! Every setting, declared once. Its flag, variable, config key and help all come from here.

use super::boost::Boosts;
use super::mimalloc_options;
use super::values::{Expected, Invalid, choice, list, parse_size, parse_switch};

/// The longest value of a setting, in bytes.
pub const MAX_VALUE_BYTES: usize = 4096;

choice! {
    #[derive(PartialOrd, Ord)]
    Key {
        HugePages = "huge-pages",
        StartAfter = "start-after",
        BackgroundThread = "background-thread",
        Stats = "stats",
        RepointLibc = "repoint-libc",
        Heap = "heap",
        Only = "only",
        Except = "except",
        Boost = "boost",
        ZoneModel = "zone-model",
        MacosMode = "macos-mode",
        Mimalloc = "mimalloc",
    }
}

choice! {
    HugePages {
        Auto = "auto",
        Always = "always",
        Never = "never",
        Hugetlb = "hugetlb",
        Hugetlb1G = "hugetlb-1g",
    }
}

choice! { BackgroundThread { Auto = "auto", On = "on", Off = "off" } }

choice! { Heap { Mimalloc = "mimalloc", System = "system" } }

choice! {
    ZoneModel { Off = "off", Checked = "checked", ZoneFirst = "zone-first", ZoneLate = "zone-late" }
}

/// Goes with every result that is taken with `zone-model`.
pub const ZONE_MODEL_LABEL: &str = "Linux model of zone dispatch; not a macOS measurement";

choice! { MacosMode { Interpose = "interpose", Zone = "zone", Both = "both" } }

/// How a setting is presented to users.
pub struct Declaration {
    pub variable: &'static str,
    pub value_name: &'static str,
    /// The words it takes, if it takes only words.
    pub words: &'static [&'static str],
    /// Empty if the default is "none".
    pub default: &'static str,
    /// What the flag means without a value, if it may stand alone.
    pub bare: Option<&'static str>,
    /// Whether the value is a comma-separated list, so that repeating the flag adds to it.
    pub is_list: bool,
    pub help: &'static str,
}

impl Key {
    pub const fn declaration(self) -> Declaration {
        const PLAIN: Declaration = Declaration {
            variable: "",
            value_name: "MODE",
            words: &[],
            default: "",
            bare: None,
            is_list: false,
            help: "",
        };
        const SWITCH: Declaration =
            Declaration { value_name: "SWITCH", words: &["on", "off"], ..PLAIN };
        const NAMES: Declaration = Declaration { value_name: "NAMES", is_list: true, ..PLAIN };
        match self {
            Self::HugePages => Declaration {
                variable: "MISHIM_HUGE_PAGES",
                words: HugePages::NAMES,
                default: "auto",
                help: "Which parts of the heap get huge pages",
                ..PLAIN
            },
            Self::StartAfter => Declaration {
                variable: "MISHIM_START_AFTER",
                value_name: "SIZE",
                default: "256KiB",
                help: "Bytes a process allocates in total before mimalloc starts; 0 starts it at once",
                ..PLAIN
            },
            Self::BackgroundThread => Declaration {
                variable: "MISHIM_BACKGROUND_THREAD",
                words: BackgroundThread::NAMES,
                default: "auto",
                help: "Whether a thread may give memory back; auto needs a boost or a program with threads",
                ..PLAIN
            },
            Self::Stats => Declaration {
                variable: "MISHIM_STATS",
                default: "off",
                bare: Some("on"),
                help: "Count allocations and print a summary at the end",
                ..SWITCH
            },
            Self::RepointLibc => Declaration {
                variable: "MISHIM_REPOINT_LIBC",
                default: "on",
                help: "Let code that looks up libc's own free or realloc pass it the shim's blocks",
                ..SWITCH
            },
            Self::Heap => Declaration {
                variable: "MISHIM_HEAP",
                value_name: "HEAP",
                words: Heap::NAMES,
                default: "mimalloc",
                help: "The allocator; system counts and profiles without changing it",
                ..PLAIN
            },
            Self::Only => Declaration {
                variable: "MISHIM_ONLY",
                help: "Only programs with these names get the shim's heap",
                ..NAMES
            },
            Self::Except => Declaration {
                variable: "MISHIM_EXCEPT",
                help: "Programs with these names keep the system's heap",
                ..NAMES
            },
            Self::Boost => Declaration {
                variable: "MISHIM_BOOST",
                words: super::boost::Boost::NAMES,
                bare: Some("on"),
                help: "Speed-ups beyond the allocator; a bare --boost takes all but builtin-pages and pg-json",
                ..NAMES
            },
            Self::ZoneModel => Declaration {
                variable: "MISHIM_ZONE_MODEL",
                value_name: "ROUTE",
                words: ZoneModel::NAMES,
                default: "off",
                help: "Send free through a Linux model of macOS zone dispatch (an experiment)",
                ..PLAIN
            },
            Self::MacosMode => Declaration {
                variable: "MISHIM_MACOS_MODE",
                words: MacosMode::NAMES,
                default: "interpose",
                help: "How the allocator is replaced on macOS",
                ..PLAIN
            },
            Self::Mimalloc => Declaration {
                variable: "MISHIM_MIMALLOC",
                value_name: "NAME=VALUE",
                help: "Any of mimalloc's own options",
                ..NAMES
            },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings<'a> {
    pub huge_pages: HugePages,
    pub start_after: u64,
    pub background_thread: BackgroundThread,
    pub stats: bool,
    pub repoint_libc: bool,
    pub heap: Heap,
    pub only: &'a str,
    pub except: &'a str,
    pub boosts: Boosts,
    pub zone_model: ZoneModel,
    pub macos_mode: MacosMode,
    /// For [`mimalloc_options::parse`].
    pub mimalloc: &'a str,
}

impl<'a> Settings<'a> {
    pub const DEFAULT: Self = Self {
        huge_pages: HugePages::Auto,
        start_after: 256 << 10,
        background_thread: BackgroundThread::Auto,
        stats: false,
        repoint_libc: true,
        heap: Heap::Mimalloc,
        only: "",
        except: "",
        boosts: Boosts::NONE,
        zone_model: ZoneModel::Off,
        macos_mode: MacosMode::Interpose,
        mimalloc: "",
    };

    /// Changes one setting, or nothing if the value is invalid.
    pub fn set(&mut self, key: Key, text: &'a str) -> Result<(), Invalid<'a>> {
        if text.len() > MAX_VALUE_BYTES {
            let text = text.get(..text.floor_char_boundary(24)).unwrap_or_default();
            return Err(Invalid { text, expected: Expected::Shorter(MAX_VALUE_BYTES) });
        }
        match key {
            Key::HugePages => self.huge_pages = HugePages::parse(text)?,
            Key::StartAfter => self.start_after = parse_size(text)?,
            Key::BackgroundThread => self.background_thread = BackgroundThread::parse(text)?,
            Key::Stats => self.stats = parse_switch(text)?,
            Key::RepointLibc => self.repoint_libc = parse_switch(text)?,
            Key::Heap => self.heap = Heap::parse(text)?,
            Key::Only => self.only = text,
            Key::Except => self.except = text,
            Key::Boost => self.boosts = Boosts::parse(text)?,
            Key::ZoneModel => self.zone_model = ZoneModel::parse(text)?,
            Key::MacosMode => self.macos_mode = MacosMode::parse(text)?,
            Key::Mimalloc => {
                mimalloc_options::parse(text).try_for_each(|option| option.map(drop))?;
                self.mimalloc = text;
            }
        }
        Ok(())
    }

    /// The settings that ask for something which macOS does not have.
    pub fn lacking_on_macos(&self) -> impl Iterator<Item = Key> {
        let usual = Self::DEFAULT;
        let asked = [
            (Key::HugePages, self.huge_pages != usual.huge_pages),
            // mimalloc always starts at once there.
            (Key::StartAfter, ![0, usual.start_after].contains(&self.start_after)),
            (Key::BackgroundThread, self.background_thread == BackgroundThread::On),
            (Key::RepointLibc, self.repoint_libc != usual.repoint_libc),
            (Key::Boost, self.boosts != usual.boosts),
            (Key::ZoneModel, self.zone_model != usual.zone_model),
        ];
        asked.into_iter().filter_map(|(key, is_asked)| is_asked.then_some(key))
    }

    /// Whether `only` and `except` let a program through, given the paths it is known by.
    pub fn selects(&self, paths: &[&[u8]]) -> bool {
        let names = |entries| {
            list(entries).any(|entry| {
                let entry = file_name(entry.as_bytes());
                paths.iter().any(|path| file_name(path) == entry)
            })
        };
        (list(self.only).next().is_none() || names(self.only)) && !names(self.except)
    }
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declared_defaults_are_the_real_ones() {
        for &key in Key::ALL {
            let mut settings = Settings::DEFAULT;
            settings.set(key, key.declaration().default).unwrap();
            assert_eq!(settings, Settings::DEFAULT, "{key:?}");
        }
    }

    #[test]
    fn variables_are_named_after_their_settings() {
        for &key in Key::ALL {
            let expected = format!("MISHIM_{}", key.name().replace('-', "_").to_uppercase());
            assert_eq!(key.declaration().variable, expected);
        }
    }

    #[test]
    fn macos_lacks_only_what_is_asked_for() {
        let mut settings = Settings { stats: true, start_after: 0, ..Settings::DEFAULT };
        assert_eq!(settings.lacking_on_macos().next(), None);
        settings.set(Key::Boost, "on").unwrap();
        settings.set(Key::HugePages, "always").unwrap();
        assert!(settings.lacking_on_macos().eq([Key::HugePages, Key::Boost]));
    }

    #[test]
    fn except_beats_only() {
        let settings = Settings { only: "jq, /bin/sort", except: "sort", ..Settings::DEFAULT };
        assert!(settings.selects(&[b"/usr/bin/jq"]));
        assert!(!settings.selects(&[b"sort"]));
        assert!(!settings.selects(&[b"jq2"]));
    }
}
