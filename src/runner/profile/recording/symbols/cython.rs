//! The names that Cython gives its C functions, such as `__pyx_pw_6pandas_5_libs_5algos_13take`.

/// Each kind, and whether its last part always begins with a serial number.
const KINDS: [(&str, bool); 5] =
    [("pw_", true), ("gb_", true), ("pf_", false), ("f_", false), ("tp_new_", false)];

pub fn demangle(symbol: &str) -> Option<String> {
    // A fused function has a prefix for each choice of types.
    let (_, rest) = symbol.starts_with("__pyx_").then(|| symbol.rsplit_once("__pyx_"))??;
    let (mut rest, is_numbered) = KINDS
        .iter()
        .find_map(|&(kind, is_numbered)| Some((rest.strip_prefix(kind)?, is_numbered)))?;
    let mut parts = Vec::new();
    while let Some((scope, after)) =
        scope(rest).filter(|(_, after)| !is_numbered || after.starts_with(is_digit))
    {
        parts.push(scope);
        rest = after;
    }
    (!parts.is_empty())
        .then(|| format!("{}.{}", parts.join("."), rest.trim_start_matches(is_digit)))
}

fn is_digit(letter: char) -> bool {
    letter.is_ascii_digit()
}

/// A length, that many letters and an underscore, with something after it.
fn scope(text: &str) -> Option<(&str, &str)> {
    let (length, rest) = text.split_at(text.find(|letter| !is_digit(letter))?);
    let (name, after) = rest.split_at_checked(length.parse().ok()?)?;
    Some((name, after.strip_prefix('_').filter(|after| !after.is_empty())?))
}
