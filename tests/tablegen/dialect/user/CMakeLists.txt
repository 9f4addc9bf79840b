# A user's project that holds the emitted one, whose folder is TOY.
cmake_minimum_required(VERSION 3.20)
project(user LANGUAGES C CXX)

add_subdirectory("${TOY}" toy)
add_executable(builders builders.cpp)
target_link_libraries(builders PRIVATE MLIRToy)
