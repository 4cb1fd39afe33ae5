//! builtin_pages
