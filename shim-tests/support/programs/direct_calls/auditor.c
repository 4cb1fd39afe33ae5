// The least that the loader takes for an audit library.

unsigned la_version(unsigned version) { return version; }
