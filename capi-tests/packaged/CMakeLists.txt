cmake_minimum_required(VERSION 3.16)
project(digits C)

find_package(Millrace 0.1 REQUIRED)
add_executable(digits digits.c)
target_link_libraries(digits Millrace::tensorflow)

add_executable(digits_static digits.c)
target_link_libraries(digits_static Millrace::tensorflow_static)
