// Allocates from functions for which GCC writes no mangled name, and through std::make_shared.
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <vector>

void *volatile kept;

namespace shop {
struct Order {
    char text[5000];
};

namespace {
struct Cache {
    void fill() { kept = malloc(3000); }
};
}

__attribute__((noinline)) void parse() {
    [] { kept = malloc(1000); }();
    [] { kept = malloc(2000); }();
    Cache().fill();
}

std::map<std::string, std::vector<std::shared_ptr<Order>>> orders;

__attribute__((noinline)) void take_order() { orders["today"].push_back(std::make_shared<Order>()); }
}

int main() {
    shop::parse();
    shop::take_order();
}
