file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(name IN ITEMS err map mem vec)
	list(APPEND sources ${PROJECT_SOURCE_DIR}/src/base/${name}.c)
endforeach()
add_library(warpline-mpi SHARED ${sources})
set_target_properties(warpline-mpi PROPERTIES
	LIBRARY_OUTPUT_DIRECTORY ${WARPLINE_AGENT_DIR}
	C_VISIBILITY_PRESET hidden
	BUILD_WITH_INSTALL_RPATH ON
	INSTALL_RPATH $ORIGIN)
target_compile_options(warpline-mpi PRIVATE -O2 -fno-plt -ftls-model=initial-exec
	-fasynchronous-unwind-tables)
target_link_options(warpline-mpi PRIVATE LINKER:-z,now,-z,nodelete,-z,defs,--as-needed)
target_link_libraries(warpline-mpi PRIVATE warpline-agent Threads::Threads ${CMAKE_DL_LIBS})
