// Barely used buffers start at round addresses. Short blocks between them must not, since they are filled.
#include "footprint.h"

int main(void) {
    for (int i = 0; i < 8000; i++) {
        use(300 * KIB, 1);
        for (int j = 0; j < 8; j++) filled(4200);
    }
    return keeps_promise();
}
