# The agent is loaded into other people's programs: it is never sanitized, needs libc alone, and
# compiles its own copy of what it shares with the recorder.
file(GLOB core CONFIGURE_DEPENDS core/*.c marks/*.c python/*.c waits/*.c
	nccl/*.c opencl/*.c openmp/*.c
	${PROJECT_SOURCE_DIR}/src/unwind/*.c
	${PROJECT_SOURCE_DIR}/src/format/ring_*.c)
list(FILTER core EXCLUDE REGEX "/(table_file|ring_reader)\\.c$")
add_library(warpline-agent SHARED ${core})
set_target_properties(warpline-agent PROPERTIES
	LIBRARY_OUTPUT_DIRECTORY ${WARPLINE_AGENT_DIR}
	C_VISIBILITY_PRESET hidden)
# Optimised in every build, because its tail calls keep its wrappers out of the program's stacks.
# Fortified string functions would be libc's again, which core/bytes.c is there to avoid.
target_compile_options(warpline-agent PRIVATE -O2 -U_FORTIFY_SOURCE -fno-plt
	-ftls-model=initial-exec -fasynchronous-unwind-tables)
set_source_files_properties(core/bytes.c PROPERTIES COMPILE_OPTIONS -ffreestanding)
# Bound at once, because the loader's resolver must not run in a signal handler.
target_link_options(warpline-agent PRIVATE
	LINKER:-z,now,-z,nodelete,-z,defs,-z,noseparate-code,--as-needed)
target_link_libraries(warpline-agent PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(debug)
add_subdirectory(heap)
add_subdirectory(mpi)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cuda/CMakeLists.txt)
	add_subdirectory(cuda)
endif()
