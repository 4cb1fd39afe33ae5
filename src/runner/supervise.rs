//! Running a program as a child, as if the runner were not there.
