#include <stdexcept>
#include <string>
#include <typeinfo>
#include <cxxabi.h>

#include "new_forms.h"

extern "C" void exercise() {
    expect_every_new_to_fail(size_t(1) << 60);
    // The runtime replaces a buffer that libc allocated.
    size_t length = 2;
    free(abi::__cxa_demangle(typeid(std::string).name(), strdup("x"), &length, nullptr));
    try {
        throw std::runtime_error(std::string(5000, 'x'));
    } catch (const std::exception &error) {
        MUST(strlen(error.what()) == 5000);
    }
}
