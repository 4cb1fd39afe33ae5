// Allocates through a container, from a function with a mangled name.
#include <vector>

namespace shop {
struct Cart {
    std::vector<long> items;
    __attribute__((noinline)) void add(long item) { items.push_back(item); }
};
}

int main() {
    shop::Cart cart;
    for (long item = 0; item < 100000; item++) cart.add(item);
    return cart.items.empty();
}
