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
    // On bytes, because searching a string could panic.
    let find = |controller: &'a str| {
        let path = text.split(|&byte| byte == b'\n').find_map(|line| {
            let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
            (fields.next()? == controller.as_bytes()).then(|| fields.next())?
        })?;
        Some(Group { controller, path: core::str::from_utf8(path).ok()? })
    };
    let own = find(controller).or_else(|| find("")).unwrap_or(Group { controller: "", path: "" });
    core::iter::successors(Some(own), |group| {
        Some(Group {
            path: group.path.get(..group.path.bytes().rposition(|byte| byte == b'/')?)?,
            ..*group
        })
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
