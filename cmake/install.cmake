# `cmake --install`. The program finds lib/warpline from its own place, so the tree can be moved,
# and that folder is never lib64 or a multiarch one.

# Installs every target below `folder` that is built into lib/warpline, at the same place there.
function(warpline_install_parts folder)
	get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
	foreach(target IN LISTS targets)
		get_target_property(type ${target} TYPE)
		if(type STREQUAL EXECUTABLE)
			get_target_property(place ${target} RUNTIME_OUTPUT_DIRECTORY)
		elseif(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
			get_target_property(place ${target} LIBRARY_OUTPUT_DIRECTORY)
		else()
			continue()
		endif()
		string(FIND "${place}" "${WARPLINE_AGENT_DIR}" found)
		if(found EQUAL 0)
			file(RELATIVE_PATH place ${PROJECT_BINARY_DIR} ${place})
			install(TARGETS ${target} DESTINATION ${place})
			add_dependencies(warpline-all ${target})
		endif()
	endforeach()
	get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
	foreach(child IN LISTS children)
		warpline_install_parts(${child})
	endforeach()
endfunction()

# All that is installed, without tests and examples.
add_custom_target(warpline-all)
add_dependencies(warpline-all warpline)
install(TARGETS warpline DESTINATION bin)
warpline_install_parts(${PROJECT_SOURCE_DIR})

install(FILES src/cli/completion/warpline.bash
	DESTINATION share/bash-completion/completions RENAME warpline)
install(FILES src/cli/completion/warpline.zsh DESTINATION share/zsh/site-functions RENAME _warpline)
install(FILES README.md LICENSE DESTINATION share/doc/warpline)
install(DIRECTORY docs DESTINATION share/doc/warpline)

install(CODE "set(RUN ${CMAKE_CROSSCOMPILING_EMULATOR} \"$<TARGET_FILE:warpline>\")
	set(FOLDER \"${PROJECT_BINARY_DIR}/man\")")
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
	install(SCRIPT cmake/manual.cmake)
endif()
