# Part of the install script: has the program RUN write its manual pages, and installs them.

function(warpline_write_manual page)
	execute_process(COMMAND ${RUN} help --man ${ARGN} OUTPUT_FILE "${FOLDER}/${page}.1"
		RESULT_VARIABLE status)
	if(status)
		message(FATAL_ERROR "cannot write the manual page ${page}.1: ${status}")
	endif()
	file(INSTALL "${FOLDER}/${page}.1" DESTINATION "${CMAKE_INSTALL_PREFIX}/share/man/man1")
	set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()

# A folder of its own for each run, which may be root's in a user's build.
string(RANDOM suffix)
string(APPEND FOLDER "-${suffix}")
file(MAKE_DIRECTORY "${FOLDER}")
warpline_write_manual(warpline)
file(STRINGS "${FOLDER}/warpline.1" lines REGEX "^\\.BR warpline")
foreach(line IN LISTS lines)
	string(REGEX REPLACE ".*-([a-z]+) .*" "\\1" command "${line}")
	warpline_write_manual(warpline-${command} ${command})
endforeach()
file(REMOVE_RECURSE "${FOLDER}")
