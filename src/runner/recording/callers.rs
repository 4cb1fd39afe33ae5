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
    pub fn name(&self) -> &str {
        self.chain[0]
    }

    /// As many of the chain's names as fit in `columns`.
    pub fn label(&self, columns: usize) -> String {
        use unicode_width::UnicodeWidthStr;
        let mut label = self.name().to_owned();
        for name in &self.chain[1..] {
            let longer = format!("{label} ← {name}");
            if longer.width() > columns {
                break;
            }
            label = longer;
        }
        crate::runner::output::clipped(&label, columns)
    }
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
