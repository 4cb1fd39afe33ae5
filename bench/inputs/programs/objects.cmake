# What a large project's lists do for each source file.
cmake_minimum_required(VERSION 3.10)
foreach(number RANGE 15000)
    math(EXPR module "${number} % 40")
    string(REGEX REPLACE "\\.cpp$" ".o" object_${number} "module${module}/file${number}.cpp")
    string(TOUPPER "-Dmodule=${module}" flags_${number})
endforeach()
message(STATUS "${object_15000} ${flags_15000}")
