#include "case.h"

void *plugin_churn(void *result) { return churn(result); }
