# What the debugger preloads; see format/probe.h. They have no debug information, so that `step`
# passes over them.
function(warpline_probe name)
	foreach(part IN ITEMS err map mem vec)
		list(APPEND ARGN ${PROJECT_SOURCE_DIR}/src/base/${part}.c)
	endforeach()
	add_library(${name} SHARED stack.c ${ARGN})
	set_target_properties(${name} PROPERTIES
		LIBRARY_OUTPUT_DIRECTORY ${WARPLINE_AGENT_DIR}
		C_VISIBILITY_PRESET hidden)
	target_compile_options(${name} PRIVATE -O2 -g0 -fno-plt -ftls-model=initial-exec
		-fasynchronous-unwind-tables)
	target_link_options(${name} PRIVATE LINKER:-z,now,-z,nodelete,-z,defs,--as-needed)
	target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

file(GLOB mpi CONFIGURE_DEPENDS ../mpi/*.c)
warpline_probe(warpline-debug probe.c alarms.c messages.c launches.c ${mpi})
warpline_probe(warpline-debug-heap heap.c heap_sites.c heap_leaks.c)
target_compile_options(warpline-debug-heap PRIVATE -fno-builtin)
