#define ONLY_THE_FOUR_REQUIRED
#include "mapped.h"
