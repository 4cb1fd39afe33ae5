//! huge_pages
