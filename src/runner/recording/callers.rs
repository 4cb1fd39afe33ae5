//! Sites gathered by the function that asked for the memory.

use std::collections::BTreeMap;

use super::histogram::SHORT_LIFE_NS;
use super::{Code, Figures, Site, StackId, wrappers};

#[derive(Clone, Default)]
pub struct Caller<'a> {
    /// The function, and then its callers for as long as all its stacks agree.
    pub chain: Vec<&'a str>,
    pub figures: Figures,
    /// Blocks that were freed within [`SHORT_LIFE_NS`].
    pub short_lived: f64,
}

impl Caller<'_> {
    /// As many of the chain's names as fit in `columns`.
    pub fn label(&self, columns: usize) -> String {
        use unicode_width::UnicodeWidthStr;
        let mut label = brief(self.chain[0]);
        for name in &self.chain[1..] {
            let longer = format!("{label} ← {}", brief(name));
            if longer.width() > columns {
                break;
            }
            label = longer;
        }
        crate::runner::output::clipped(&label, columns)
    }
}

/// A long name without its template arguments: `std::map<…>::insert`.
pub fn brief(name: &str) -> String {
    const SHORT_ENOUGH: usize = 40;
    let (mut kept, mut depth) = (String::new(), 0);
    for letter in name.chars() {
        // Rust's `<Type as Trait>` follows no name, and stays.
        let opens = letter == '<' && kept.ends_with(char::is_alphanumeric);
        match (depth, letter) {
            (0, _) if opens => (kept, depth) = (kept + "<…>", 1),
            (0, _) => kept.push(letter),
            (_, '<') => depth += 1,
            (_, '>') => depth -= 1,
            _ => {}
        }
    }
    if depth == 0 && name.len() > SHORT_ENOUGH { kept } else { name.to_owned() }
}

/// In order of name.
pub fn gather<'a, 'b>(code: &'a Code, sites: impl Iterator<Item = &'b Site>) -> Vec<Caller<'a>> {
    let mut by_stack = BTreeMap::<StackId, Caller>::new();
    for site in sites {
        let sum = by_stack.entry(site.stack).or_default();
        sum.figures += site.figures;
        let short = site.lifetimes.iter().filter(|bucket| bucket.high <= SHORT_LIFE_NS);
        sum.short_lived += short.map(|bucket| bucket.count).sum::<f64>();
    }
    let mut by_name = BTreeMap::<&str, Caller>::new();
    for (stack, sum) in by_stack {
        let functions: Vec<_> = code.functions_of(stack).collect();
        let chain = functions[wrappers::count(&functions)..].iter().map(|it| it.name.as_str());
        let caller = by_name
            .entry(chain.clone().next().unwrap_or_default())
            .or_insert_with(|| Caller { chain: chain.clone().collect(), ..Caller::default() });
        let shared = chain.zip(&caller.chain).take_while(|(name, known)| name == *known).count();
        caller.chain.truncate(shared);
        caller.figures += sum.figures;
        caller.short_lived += sum.short_lived;
    }
    by_name.into_values().collect()
}

/// The items with the greatest weights above zero, greatest first.
pub fn heaviest<T>(items: &[T], limit: usize, weight: impl Fn(&T) -> f64) -> Vec<&T> {
    let mut ranked: Vec<_> = items.iter().filter(|item| weight(item) > 0.0).collect();
    ranked.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    ranked.truncate(limit);
    ranked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_names_lose_their_arguments() {
        let cases = [
            ("make<int>", "make<int>"),
            ("shop::Index<std::vector<long, std::allocator<long> > >::add", "shop::Index<…>::add"),
            (
                "<shop::Cart<shop::Item> as core::clone::Clone>::clone",
                "<shop::Cart<…> as core::clone::Clone>::clone",
            ),
        ];
        for (name, shown) in cases {
            assert_eq!(brief(name), shown);
        }
    }
}
