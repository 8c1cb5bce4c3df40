add_library(warpline-heap SHARED heap.c)
set_target_properties(warpline-heap PROPERTIES
	LIBRARY_OUTPUT_DIRECTORY ${WARPLINE_AGENT_DIR}
	C_VISIBILITY_PRESET hidden
	BUILD_WITH_INSTALL_RPATH ON
	INSTALL_RPATH $ORIGIN)
target_compile_options(warpline-heap PRIVATE -O2 -fno-plt -fno-builtin -ftls-model=initial-exec
	-fasynchronous-unwind-tables)
target_link_options(warpline-heap PRIVATE LINKER:-z,now,-z,nodelete,-z,defs,--as-needed)
target_link_libraries(warpline-heap PRIVATE warpline-agent ${CMAKE_DL_LIBS})
