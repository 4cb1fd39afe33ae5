//! Sites gathered by the function that asked for the memory.

use std::collections::BTreeMap;

use super::histogram::SHORT_LIFE_NS;
use super::{Code, Estimate, Figures, Function, Site, StackId, wrappers};

/// A function and, if that is nameless, its nearest caller with a name.
pub type Identity<'a> = (&'a str, Option<&'a str>);

#[derive(Clone, Default)]
pub struct Caller<'a> {
    pub identity: Identity<'a>,
    /// The function, and then its callers for as long as all its stacks agree.
    pub chain: Vec<&'a str>,
    pub figures: Figures,
    /// Blocks that were freed within [`SHORT_LIFE_NS`].
    pub short_lived: Estimate,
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
        crate::runner::base::output::clipped(&label, columns)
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
    let mut by_stack = BTreeMap::<StackId, (Figures, Estimate)>::new();
    for site in sites {
        let sum = by_stack.entry(site.stack).or_default();
        sum.0 += site.figures;
        sum.1 += short_lived(site);
    }
    let mut callers = BTreeMap::<Identity, Caller>::new();
    for (stack, (figures, short_lived)) in by_stack {
        let functions = telling_part(code.functions_of(stack).collect());
        let chain = functions.iter().map(|function| function.name.as_str());
        let identity = identity(&functions);
        let new = || Caller { identity, chain: chain.clone().collect(), ..Caller::default() };
        let caller = callers.entry(identity).or_insert_with(new);
        let shared = chain.zip(&caller.chain).take_while(|(name, known)| name == *known).count();
        caller.chain.truncate(shared);
        caller.figures += figures;
        caller.short_lived += short_lived;
    }
    for Caller { identity: (_, named), chain, .. } in callers.values_mut() {
        if let Some(named) = named.filter(|named| !chain.contains(named)) {
            chain.extend(["…", named]);
        }
    }
    callers.into_values().collect()
}

/// A stack without its wrappers and without the code that starts every program or thread.
fn telling_part(mut stack: Vec<&Function>) -> Vec<&Function> {
    let is_startup = |function: &&Function| {
        function.name.starts_with("__libc_start_") || function.name == "start_thread"
    };
    let after_main =
        stack.iter().rposition(|function| function.name == "main").map(|main| main + 1);
    let end = after_main.or(stack.iter().position(is_startup).filter(|&end| end > 0));
    stack.truncate(end.unwrap_or(stack.len()));
    stack.split_off(wrappers::count(&stack))
}

fn identity<'a>(stack: &[&'a Function]) -> Identity<'a> {
    let named = stack.iter().position(|function| !function.is_nameless()).filter(|&at| at > 0);
    (&stack[0].name, named.map(|at| stack[at].name.as_str()))
}

/// Its error is that of the same number of any of the site's blocks.
fn short_lived(site: &Site) -> Estimate {
    let short = site.lifetimes.iter().filter(|bucket| bucket.high <= SHORT_LIFE_NS);
    let (value, all) = (short.map(|bucket| bucket.count).sum(), site.figures.allocated.count());
    Estimate { value, variance: all.variance * value / all.value.max(value).max(1.0) }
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
