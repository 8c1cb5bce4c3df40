file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(warpline ${sources})
# A bare "debug" is a keyword here.
target_link_libraries(warpline PRIVATE convert export $<1:debug> present record remote simulate
	${CMAKE_DL_LIBS})
warpline_find_copied_libraries(warpline ../lib)
warpline_spare_optimiser(warpline)
set_target_properties(warpline PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${WARPLINE_BIN_DIR})
add_dependencies(warpline warpline-debug warpline-debug-heap warpline-agent warpline-http)
if(TARGET warpline-emulator)
	add_dependencies(warpline warpline-emulator)
endif()
