//! Sites gathered by the function that asked for the memory.

use std::collections::BTreeMap;

use super::histogram::SHORT_LIFE_NS;
use super::trace::{Call, Trace, Tracer};
use super::{Code, Estimate, Figures, Site, StackId};

/// A function and, if that is nameless, its nearest caller with a name.
pub type Identity<'a> = (&'a str, Option<&'a str>);

#[derive(Clone, Default)]
pub struct Caller<'a> {
    pub identity: Identity<'a>,
    /// The function, and then its callers for as long as all its stacks agree.
    pub chain: Vec<&'a str>,
    /// The function's file, and its line if all its stacks agree.
    pub call: Call<'a>,
    /// The [`Trace::callee`] that has allocated more than half of its bytes, if any.
    pub callee: Option<&'a str>,
    pub figures: Figures,
    /// Blocks that were freed within [`SHORT_LIFE_NS`].
    pub short_lived: Estimate,
    pub stacks: Vec<StackId>,
}

impl Caller<'_> {
    /// As many of the chain's names as fit in `columns`.
    pub fn label(&self, columns: usize) -> String {
        use unicode_width::UnicodeWidthStr;
        let mut label = brief(self.chain[0]);
        let with_callee = self.callee.map(|callee| format!("{label} (in {})", brief(callee)));
        label = with_callee.filter(|longer| longer.width() <= columns).unwrap_or(label);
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

/// A long name without its template arguments, as in `std::map<…>::insert`, and a lambda without
/// its `operator()`.
pub fn brief(name: &str) -> String {
    const SHORT_ENOUGH: usize = 40;
    let lambda = name.find("}::operator()").map(|end| &name[..=end]);
    let name =
        lambda.filter(|it| it.matches('<').count() == it.matches('>').count()).unwrap_or(name);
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

/// What the stacks of one row have in common: a call, and the rest of its [`Identity`].
pub type Key<'a> = (Call<'a>, Option<&'a str>);

pub fn key<'a>(Trace { calls, .. }: &Trace<'a>) -> Key<'a> {
    let named = calls.iter().position(|call| !call.is_nameless()).filter(|&at| at > 0);
    (calls[0], named.map(|at| calls[at].name))
}

/// One for each function, in order of name.
pub fn gather<'a, 'b>(code: &'a Code, sites: impl Iterator<Item = &'b Site>) -> Vec<Caller<'a>> {
    gather_by(code, sites, Call::without_line)
}

/// One for each line.
pub fn gather_lines<'a, 'b>(
    code: &'a Code,
    sites: impl Iterator<Item = &'b Site>,
) -> Vec<Caller<'a>> {
    gather_by(code, sites, |call| call)
}

fn gather_by<'a, 'b>(
    code: &'a Code,
    sites: impl Iterator<Item = &'b Site>,
    part: fn(Call<'a>) -> Call<'a>,
) -> Vec<Caller<'a>> {
    let mut by_stack = BTreeMap::<StackId, (Figures, Estimate)>::new();
    for site in sites {
        let sum = by_stack.entry(site.stack).or_default();
        sum.0 += site.figures;
        sum.1 += short_lived(site);
    }
    let (tracer, mut callers) = (Tracer::new(code), BTreeMap::<Key, Caller>::new());
    let mut by_callee = BTreeMap::new();
    for (stack, (figures, short_lived)) in by_stack {
        let trace = tracer.trace(stack);
        let ((call, named), callee) = (key(&trace), trace.callee);
        let chain = trace.calls.iter().map(|call| call.name);
        let caller = callers.entry((part(call), named)).or_insert_with(|| {
            let (identity, chain) = ((call.name, named), chain.clone().collect());
            Caller { identity, chain, call, ..Caller::default() }
        });
        let shared = chain.zip(&caller.chain).take_while(|(name, known)| name == *known).count();
        caller.chain.truncate(shared);
        caller.call.line = if caller.call.line == call.line { call.line } else { 0 };
        *by_callee.entry(((part(call), named), callee)).or_insert(0.0) += figures.allocated.bytes;
        caller.stacks.push(stack);
        caller.figures += figures;
        caller.short_lived += short_lived;
    }
    for ((key, callee), bytes) in by_callee {
        let caller = callers.get_mut(&key).filter(|it| 2.0 * bytes > it.figures.allocated.bytes);
        caller.into_iter().for_each(|caller| caller.callee = callee);
    }
    for Caller { identity: (_, named), chain, .. } in callers.values_mut() {
        if let Some(named) = named.filter(|named| !chain.contains(named)) {
            chain.extend(["…", named]);
        }
    }
    callers.into_values().collect()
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

/// The largest figures that sampling can tell from zero, and how many rows it cannot.
pub fn clearest<T>(items: &[T], limit: usize, figure: impl Fn(&T) -> Estimate) -> (Vec<&T>, usize) {
    let mut rows = heaviest(items, usize::MAX, |item| figure(item).value.round());
    let count = rows.len().min(limit);
    rows.retain(|item| figure(item).is_clear());
    rows.truncate(limit);
    let left_out = count - rows.len();
    (rows, left_out)
}

/// Pads the locations of a table's rows to one width, which is zero if none has any.
pub fn location_column(calls: impl Iterator<Item = String> + Clone) -> (Vec<String>, usize) {
    use unicode_width::UnicodeWidthStr;
    const MAX_LETTERS: usize = 36;
    let shorten = |location: String| {
        let location = crate::runner::base::output::printable(&location);
        match location.chars().count().checked_sub(MAX_LETTERS) {
            Some(excess @ 1..) => {
                ['…'].into_iter().chain(location.chars().skip(excess + 1)).collect()
            }
            _ => location,
        }
    };
    let widest = calls.clone().map(|it| shorten(it).width()).max().filter(|&width| width > 0);
    let width = widest.map_or(0, |width| width + 2);
    let pad = |text: String| format!("{text}{}", " ".repeat(width - text.width()));
    (calls.map(shorten).map(pad).collect(), width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_names_lose_their_arguments() {
        let cases = [
            ("make<int>", "make<int>"),
            ("parse()::{lambda()#1}::operator() const", "parse()::{lambda()#1}"),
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
