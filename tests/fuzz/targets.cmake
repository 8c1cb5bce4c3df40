# The whole program, with the driver in place of its main().
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
add_executable(fuzzer ${fuzz_sources} emulate/rig.c $<TARGET_OBJECTS:warpline>)
get_target_property(program_libraries warpline LINK_LIBRARIES)
target_link_libraries(fuzzer PRIVATE ${program_libraries} emulate test_support)
target_link_options(fuzzer PRIVATE LINKER:--wrap=main)
if(WARPLINE_FUZZ)
	execute_process(OUTPUT_VARIABLE libfuzzer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND
		${CMAKE_C_COMPILER} -print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a)
	target_link_libraries(fuzzer PRIVATE ${libfuzzer} stdc++ m)
	target_compile_definitions(fuzzer PRIVATE WARPLINE_FUZZ)
endif()

list(FILTER fuzz_sources EXCLUDE REGEX "/driver\\.c$")
foreach(source IN LISTS fuzz_sources)
	get_filename_component(name ${source} NAME_WE)
	add_test(NAME fuzz_${name} COMMAND fuzzer ${name} mutate 40)
endforeach()
