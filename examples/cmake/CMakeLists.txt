# cmake -B build --toolchain "$WASI_SDK_PATH/share/cmake/wasi-sdk-p1.cmake" && cmake --build build
cmake_minimum_required(VERSION 3.21)
project(app C)

find_program(FERMATA fermata REQUIRED)
execute_process(COMMAND "${FERMATA}" header OUTPUT_VARIABLE header COMMAND_ERROR_IS_FATAL ANY)
file(GENERATE OUTPUT include/fermata.h CONTENT "${header}")

add_executable(app main.c)
set_target_properties(app PROPERTIES SUFFIX .wasm)
target_include_directories(app PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/include")

# This runs after the linker, and after any wasm-opt that clang finds on PATH.
add_custom_command(TARGET app POST_BUILD VERBATIM
  COMMAND "${FERMATA}" instrument $<TARGET_FILE:app> -o $<TARGET_FILE:app> $<IF:$<CONFIG:Debug>,-O0,-O2>)
