// Claims a glibc from the future.
const char *gnu_get_libc_version(void) { return "2.99"; }

int version_is_overridden(void) { return gnu_get_libc_version()[2] == '9'; }
