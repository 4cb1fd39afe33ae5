#include <iostream>
#include <map>
#include <string>
#include <vector>

int main() {
    std::map<std::string, std::vector<int>> places;
    for (int i = 0; i < 100000; i++) places["word " + std::to_string(i * 7919 % 5003)].push_back(i);
    std::cout << places.size() << ' ' << places.rbegin()->second.back() << '\n';
}
