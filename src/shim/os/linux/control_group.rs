//! The files of the process's control group and of those above it, any of which may hold a limit.

use super::sys;
use crate::protocol::residency::leading_number;
use crate::shim::os::text::Text;

#[derive(Clone, Copy)]
pub struct Group<'a> {
    /// Empty in version 2.
    controller: &'a str,
    path: &'a str,
}

/// From the process's own upwards. Version 1 has a tree for each controller, and version 2 one for all.
pub fn groups<'a>(controller: &'a str, buffer: &'a mut [u8]) -> impl Iterator<Item = Group<'a>> {
    let text = sys::read_file(c"/proc/self/cgroup", buffer).unwrap_or_default();
    let lines = || core::str::from_utf8(text).unwrap_or_default().lines();
    let find = |controller| {
        let path = lines()
            .find_map(|line| line.split_once(':')?.1.strip_prefix(controller)?.strip_prefix(':'))?;
        Some(Group { controller, path })
    };
    let own = find(controller).or_else(|| find("")).unwrap_or(Group { controller: "", path: "" });
    core::iter::successors(Some(own), |group| {
        Some(Group { path: group.path.rsplit_once('/')?.0, ..*group })
    })
}

impl Group<'_> {
    /// The first two words of a file, if they are numbers.
    pub fn numbers(self, file: core::fmt::Arguments) -> [Option<u64>; 2] {
        let mut buffer = [0; 48];
        let path =
            Text::<300>::of(format_args!("/sys/fs/cgroup/{}{}/{file}", self.controller, self.path));
        let text = sys::read_file(path.as_c_str(), &mut buffer).unwrap_or_default();
        let mut words = text.split(|&byte| byte == b' ');
        [(); 2].map(|()| words.next().and_then(leading_number))
    }
}
