//! Picking a tree out of a list of processes.

/// The processes that `is_root` picks, followed by their descendants, each after its parent.
/// `ids` gives a process's own ID and its parent's.
pub fn with_descendants<P>(
    mut others: Vec<P>,
    is_root: impl Fn(&P) -> bool,
    ids: impl Fn(&P) -> (u32, u32),
) -> Vec<P> {
    let mut tree: Vec<_> = others.extract_if(.., |other| is_root(other)).collect();
    let mut next = 0;
    while let Some((parent, _)) = tree.get(next).map(&ids) {
        tree.extend(others.extract_if(.., |other| ids(other).1 == parent));
        next += 1;
    }
    tree
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descendants_follow_their_parents_and_strangers_stay_out() {
        let all = vec![(4, 3), (9, 1), (3, 2), (2, 1), (5, 2)];
        let tree = with_descendants(all, |&(pid, _)| pid == 2, |&ids| ids);
        assert_eq!(tree, [(2, 1), (3, 2), (5, 2), (4, 3)]);
    }
}
