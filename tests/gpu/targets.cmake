if(NOT TARGET cuda_headers)
	return()
endif()

add_library(cupti_stand_in SHARED gpu/stand_in.c)
set_target_properties(cupti_stand_in PROPERTIES OUTPUT_NAME cupti SOVERSION 13
	LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand_in)
add_library(cupti_capture OBJECT gpu/capture.c)
add_executable(play_tape gpu/play_tape.c)
add_executable(nvtx_ranges gpu/nvtx_ranges.c)
foreach(target IN ITEMS cupti_stand_in cupti_capture play_tape nvtx_ranges)
	target_link_libraries(${target} PRIVATE cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
