//! Turning a symbol into the name that its author wrote.

use cpp_demangle::{DemangleOptions, Symbol};

use super::cython;
use crate::runner::profile::recording::Function;

/// Some C++ templates demangle to megabytes.
const MAX_NAME_BYTES: usize = 1024;
const MAX_TRIES: usize = 100;
/// What compilers append to the copies and pieces that they make of a function.
const SUFFIXES: [&str; 8] =
    ["@", ".cold", ".constprop", ".isra", ".part.", ".lto_priv", ".llvm.", ".localalias"];

pub fn function(symbol: &str) -> Function {
    let ends = SUFFIXES.iter().filter_map(|suffix| symbol.find(suffix));
    let symbol = &symbol[..ends.filter(|&end| end > 0).min().unwrap_or(symbol.len())];
    let symbol = symbol.strip_prefix("__GI_").unwrap_or(symbol);
    let name = demangle(symbol);
    match cython::demangle(name.as_deref().unwrap_or(symbol)).or(name) {
        Some(name) => Function { symbol: shortened(symbol), ..Function::named(&shortened(&name)) },
        None => Function::named(&shortened(symbol)),
    }
}

fn demangle(symbol: &str) -> Option<String> {
    // C names such as `f` and `Si` are also the mangled forms of types.
    if !symbol.starts_with("_Z") && !symbol.starts_with("_R") {
        return None;
    }
    // Rust's older scheme is valid C++ too, so it goes first.
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return Some(format!("{rust:#}"));
    }
    // What the demangler cannot read is mostly an expression in the signature, which is not shown.
    // The name ends with an E, and is a symbol by itself.
    let name_of = |symbol: &str| {
        let starts = symbol.match_indices('E').map(|(at, _)| &symbol[..=at]);
        starts.take(MAX_TRIES).find_map(demangle_cpp)
    };
    let local_to = || name_of(&format!("_Z{}", symbol.strip_prefix("_ZZ")?));
    demangle_cpp(symbol).or_else(|| name_of(symbol)).or_else(|| Some(local_to()? + "::{local}"))
}

fn demangle_cpp(symbol: &str) -> Option<String> {
    let options = DemangleOptions::new().no_params().no_return_type();
    Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()
}

pub fn shortened(name: &str) -> String {
    match name.floor_char_boundary(MAX_NAME_BYTES) {
        end if end < name.len() => format!("{}…", &name[..end]),
        _ => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_out_bare() {
        let cases = [
            ("_ZN4shop4Cart3addEiPKc", "shop::Cart::add"),
            ("_ZN4shop4Cart3addEiPKc.constprop.0.cold", "shop::Cart::add"),
            ("_Znwm", "operator new"),
            ("_Z4makeIiEPT_v", "make<int>"),
            (
                "_ZSt11make_sharedI5OrderJiEESt10shared_ptrINSt9enable_ifIXntsrSt8is_arrayIT_E5valueES4_E4typeEEDpOT0_",
                "std::make_shared<Order, int>",
            ),
            (
                "_ZZ4makeIiENSt9enable_ifIXntsrSt8is_arrayIT_E5valueEvE4typeEvENKUlvE_clEv",
                "make<int>::{local}",
            ),
            ("_ZN5alloc7raw_vec11finish_grow17h0123456789abcdefE", "alloc::raw_vec::finish_grow"),
            ("_RNvCs1234_4shop5order", "shop::order"),
            ("fopen@@GLIBC_2.2.5", "fopen"),
            ("__GI__IO_doallocbuf", "_IO_doallocbuf"),
            ("main.particles", "main.particles"),
            ("__pyx_pw_6pandas_5_libs_5algos_7take_2d_axis0", "pandas._libs.algos.take_2d_axis0"),
            ("__pyx_f_7pyarrow_3lib_5Table_from_batches.isra.0", "pyarrow.lib.Table.from_batches"),
            ("__pyx_fuse_0_1__pyx_pf_4shop_4Cart_2add", "shop.Cart.add"),
            ("__pyx_pymod_exec_lib", "__pyx_pymod_exec_lib"),
            ("_ZL32__pyx_pw_7pyarrow_3lib_209repeatP7_object", "pyarrow.lib.repeat"),
            ("f", "f"),
            ("_Zbroken", "_Zbroken"),
        ];
        for (symbol, name) in cases {
            assert_eq!(function(symbol).name, name);
        }
    }

    #[test]
    fn a_long_name_is_cut_between_characters() {
        assert_eq!(function(&"€".repeat(1000)).name, "€".repeat(341) + "…");
    }
}
