#include "case.h"

__attribute__((constructor)) static void wait_for_thread(void) { in_thread(churn, NULL); }
