#pragma once

// Seconds after which a process counts as hung.
enum { TIME_LIMIT = 30 };
