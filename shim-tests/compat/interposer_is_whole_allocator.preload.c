#include "mapped.h"
