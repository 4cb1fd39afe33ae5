//! pg_json
