// Only compiled: a small program that uses the standard containers.
#include <cstdio>
#include <map>
#include <string>
#include <vector>

int main() {
    std::map<std::string, std::vector<std::string>> shelves;
    for (char shelf[64], item[64]; std::scanf("%63s %63s", shelf, item) == 2;) shelves[shelf].emplace_back(item);
    for (const auto &[shelf, items] : shelves)
        for (const std::string &item : items) std::printf("%s %s\n", shelf.c_str(), item.c_str());
}
