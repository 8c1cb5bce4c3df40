pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each tests/MODULE/NAME_test.c is one cmocka program, linked with src/MODULE and with the other C
# files in its folder and in tests/support.
file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC base PkgConfig::CMOCKA)
target_compile_options(test_support PUBLIC -Wno-unused-parameter)
target_compile_definitions(test_support PUBLIC
	SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}")

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
foreach(test IN LISTS tests)
	get_filename_component(module ${test} DIRECTORY)
	get_filename_component(name ${test} NAME_WE)
	file(GLOB helpers CONFIGURE_DEPENDS ${module}/*.c)
	list(FILTER helpers EXCLUDE REGEX "_test\\.c$")
	add_executable(${module}_${name} ${test} ${helpers})
	target_link_libraries(${module}_${name} PRIVATE $<1:${module}> test_support)
	if(NOT module STREQUAL unwind) # those are about optimised frames
		warpline_spare_optimiser(${module}_${name})
	endif()
	add_test(NAME ${module}_${name} COMMAND ${module}_${name})
endforeach()

# A folder adds what else its tests need in a targets.cmake of its own.
file(GLOB extras CONFIGURE_DEPENDS */targets.cmake)
foreach(extra IN LISTS extras)
	include(${extra})
endforeach()
