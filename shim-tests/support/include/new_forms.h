// Every form of operator new, and what each must do when memory runs out.
#pragma once
#include <new>

#include "case.h"

static int handler_calls;

static inline void expect_every_new_to_fail(size_t size) {
    constexpr std::align_val_t wide{256};
    void *(*forms[])(size_t) = {
        [](size_t n) { return operator new(n); },
        [](size_t n) { return operator new[](n); },
        [](size_t n) { return operator new(n, wide); },
        [](size_t n) { return operator new[](n, wide); },
        [](size_t n) { return operator new(n, std::nothrow); },
        [](size_t n) { return operator new[](n, std::nothrow); },
        [](size_t n) { return operator new(n, wide, std::nothrow); },
        [](size_t n) { return operator new[](n, wide, std::nothrow); },
    };
    for (size_t i = 0; i < COUNT(forms); i++) {
        handler_calls = 0;
        std::set_new_handler([] { if (++handler_calls == 3) std::set_new_handler(nullptr); });
        bool threw = false;
        try {
            CHECK(!forms[i](size), "form %zu returned a block", i);
        } catch (const std::bad_alloc &) {
            threw = true;
        }
        CHECK(threw == (i < 4), "form %zu %s", i, threw ? "threw" : "did not throw");
        CHECK(handler_calls == 3, "form %zu called the handler %d times", i, handler_calls);
    }
}
