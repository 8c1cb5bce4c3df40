cmake_minimum_required(VERSION 3.18)
project(warpline VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
option(WARPLINE_SANITIZE "Build all but the agent with ASan and UBSan" OFF)
option(WARPLINE_FUZZ "With WARPLINE_SANITIZE, link the fuzzer with libFuzzer" OFF)
option(WARPLINE_TESTS "Build the tests" ON)
option(WARPLINE_LINES_ONLY "Debug information for src/ has only lines, which compiles faster"
	$ENV{WARPLINE_LINES_ONLY})

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Sums of numbers from a hostile recording may overflow; with -fwrapv that is only a wrong sum.
add_compile_options(-fwrapv -Wall -Wextra -Wshadow -Wvla -Werror -fno-strict-aliasing)
add_compile_definitions(_GNU_SOURCE WARPLINE_VERSION="${PROJECT_VERSION}")
include_directories(src)

include(cmake/modules.cmake)
include(cmake/libraries.cmake)

if(WARPLINE_TESTS)
	enable_testing()
endif()

if(WARPLINE_LINES_ONLY)
	set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g1")
endif()
foreach(folder IN ITEMS src/base src/format src/unwind src/symbols src/agent src/record src/model
		src/analysis src/convert src/emulate src/simulate src/present src/export src/debug src/remote src/cli)
	if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
		add_subdirectory(${folder})
	endif()
endforeach()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
add_subdirectory(examples)
add_subdirectory(bench)
include(cmake/install.cmake)
if(WARPLINE_TESTS)
	add_subdirectory(tests)
endif()
