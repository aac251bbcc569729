# `make setup` gives this to llama.cpp's build, so that it compiles only what oczy calls, sooner, and soundly.

# llama.cpp's tools need this library, with its HTTP client; the Python binding never loads it.
set(LLAMA_BUILD_COMMON OFF)

# libllama loads files and plans the work. The arithmetic is in ggml, which keeps all of its optimisation.
function(oczy_compile_llama_sooner)
    if(NOT MSVC)
        target_compile_options(llama PRIVATE -O1)
    endif()
    target_precompile_headers(llama PRIVATE
        <algorithm> <array> <bitset> <cmath> <functional> <map> <memory> <regex> <set> <sstream> <string>
        <unordered_map> <unordered_set> <vector>)
endfunction()
cmake_language(DEFER CALL oczy_compile_llama_sooner)

# GCC 12.2 takes the stores that set up AMX's tiles for dead ones, and the first batch then crashes.
function(oczy_keep_amx_tiles)
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND TARGET ggml-cpu)
        set_property(SOURCE ggml/src/ggml-cpu/amx/mmq.cpp TARGET_DIRECTORY ggml-cpu
            APPEND PROPERTY COMPILE_OPTIONS -fno-tree-dse -fno-dse)
    endif()
endfunction()
cmake_language(DEFER CALL oczy_keep_amx_tiles)
