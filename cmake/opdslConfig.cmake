# opdsl_add_library(<name> [STATIC | SHARED] SOURCES <file>... [OPS <op>...] [INSTANCES <pattern>...]
#                   [PREFIX <prefix>] [LANGUAGE HIP | CUDA | CXX])
#
# A library of the hip back end's output for the .opdsl files, or with CXX of the cpu back end's. What links to
# it can include <prefix>_ops.h.

if(CMAKE_VERSION VERSION_LESS 3.21)
    message(FATAL_ERROR "opdsl needs CMake 3.21 or later")
endif()
cmake_policy(VERSION 3.21...3.31)

# The wheel puts this file in share/cmake/opdsl, and the command in bin.
find_program(OPDSL_EXECUTABLE opdsl HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin" REQUIRED
    DOC "The opdsl command")

function(opdsl_add_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "STATIC;SHARED" "PREFIX;LANGUAGE" "SOURCES;OPS;INSTANCES")
    if(DEFINED arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "opdsl_add_library: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
    elseif(DEFINED arg_KEYWORDS_MISSING_VALUES)
        message(FATAL_ERROR "opdsl_add_library: no value follows ${arg_KEYWORDS_MISSING_VALUES}")
    elseif(NOT DEFINED arg_SOURCES)
        message(FATAL_ERROR "opdsl_add_library: name the .opdsl files, after SOURCES")
    elseif(arg_STATIC AND arg_SHARED)
        message(FATAL_ERROR "opdsl_add_library: choose one of STATIC and SHARED")
    endif()
    _opdsl_choose_language("${arg_LANGUAGE}" language)

    set(arguments --backend=hip)
    if(language STREQUAL "CXX")
        set(arguments --backend=cpu)
    endif()
    foreach(source IN LISTS arg_SOURCES)
        cmake_path(ABSOLUTE_PATH source NORMALIZE)
        if(IS_DIRECTORY "${source}")
            message(FATAL_ERROR "opdsl_add_library: ${source} is a folder; name its files")
        endif()
        list(APPEND arguments "${source}")
    endforeach()
    foreach(op IN LISTS arg_OPS)
        list(APPEND arguments "--op=${op}")
    endforeach()
    if(DEFINED arg_INSTANCES)
        list(JOIN arg_INSTANCES "," patterns)
        list(APPEND arguments "--option=instances=${patterns}")
    endif()
    if(DEFINED arg_PREFIX)
        list(APPEND arguments "--option=prefix=${arg_PREFIX}")
    endif()

    set(folder "${CMAKE_CURRENT_BINARY_DIR}/opdsl/${name}")
    _opdsl_emit("${folder}" "${arguments}" files)
    set(kernels ${files})
    list(FILTER kernels INCLUDE REGEX "\\.hip$")
    set_source_files_properties(${kernels} PROPERTIES LANGUAGE ${language})

    set(kind "")
    if(arg_STATIC)
        set(kind STATIC)
    elseif(arg_SHARED)
        set(kind SHARED)
    endif()
    add_library(${name} ${kind} ${files})
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
    if(language STREQUAL "CXX")
        _opdsl_set_cpu_flags(${name})
    else()
        _opdsl_set_flags(${name} ${language})
    endif()
endfunction()

function(_opdsl_choose_language wanted result)
    get_property(enabled GLOBAL PROPERTY ENABLED_LANGUAGES)
    if(wanted STREQUAL "")
        set(wanted HIP)
        if("CUDA" IN_LIST enabled AND NOT "HIP" IN_LIST enabled)
            set(wanted CUDA)
        endif()
    elseif(NOT wanted MATCHES "^(HIP|CUDA|CXX)$")
        message(FATAL_ERROR "opdsl_add_library: LANGUAGE must be HIP, CUDA or CXX, and is ${wanted}")
    endif()
    if(NOT "CXX" IN_LIST enabled OR NOT wanted IN_LIST enabled)
        message(FATAL_ERROR
            "opdsl_add_library: enable CXX, and HIP or CUDA, as in project(... LANGUAGES CXX ${wanted})")
    endif()
    set(${result} ${wanted} PARENT_SCOPE)
endfunction()

# It runs while CMake configures, since an edit may add or remove a file to compile. opdsl leaves alone the
# files that are up to date, so only what changed is rebuilt.
function(_opdsl_emit folder arguments result)
    file(MAKE_DIRECTORY "${folder}")
    execute_process(
        COMMAND "${OPDSL_EXECUTABLE}" emit --output=. --prune --list-files ${arguments}
        WORKING_DIRECTORY "${folder}" RESULT_VARIABLE status OUTPUT_VARIABLE listing OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT status EQUAL 0)
        message(FATAL_ERROR "opdsl_add_library: ${OPDSL_EXECUTABLE} failed (${status})")
    endif()

    if(listing MATCHES "[^\n]*;[^\n]*")
        message(FATAL_ERROR "opdsl_add_library: CMake cannot track a path with a semicolon: ${CMAKE_MATCH_0}")
    endif()
    string(REPLACE "\n" ";" listing "${listing}")
    set(outputs "")
    set(inputs "${OPDSL_EXECUTABLE}")
    foreach(line IN LISTS listing)
        string(REGEX MATCH "^(input|output) (.*)" line "${line}")
        cmake_path(ABSOLUTE_PATH CMAKE_MATCH_2 BASE_DIRECTORY "${folder}" NORMALIZE OUTPUT_VARIABLE path)
        list(APPEND ${CMAKE_MATCH_1}s "${path}")
    endforeach()
    if(outputs STREQUAL "")
        message(FATAL_ERROR "opdsl_add_library: the sources have no op that the back end can emit")
    endif()
    # With the outputs, so that a deleted one comes back.
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs} ${outputs})
    set(${result} ${outputs} PARENT_SCOPE)
endfunction()

function(_opdsl_set_flags name language)
    set_target_properties(${name} PROPERTIES
        CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden
        ${language}_STANDARD 17 ${language}_VISIBILITY_PRESET hidden)
    target_compile_options(${name} PRIVATE "$<$<NOT:$<CONFIG:Debug>>:-O3>"
        # The kernels need none of HIP's headers, which take longer to compile than they do.
        "$<$<COMPILE_LANG_AND_ID:HIP,Clang>:-nogpuinc>")
    # The launch code is plain C++ that calls the GPU's runtime, as callers must, to allocate their tensors.
    if(language STREQUAL "CUDA" OR CMAKE_HIP_PLATFORM STREQUAL "nvidia")
        set(platform NVIDIA)
        set(headers ${CMAKE_${language}_TOOLKIT_INCLUDE_DIRECTORIES})
    else()
        set(platform AMD)
        set(headers "${CMAKE_HIP_COMPILER_ROCM_ROOT}/include")
    endif()
    target_compile_definitions(${name} PUBLIC __HIP_PLATFORM_${platform}__=1)
    target_include_directories(${name} SYSTEM PUBLIC "$<BUILD_INTERFACE:${headers}>")
endfunction()

function(_opdsl_set_cpu_flags name)
    set_target_properties(${name} PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
    target_compile_options(${name} PRIVATE "$<$<NOT:$<CONFIG:Debug>>:-O3>"
        -ffp-contract=off -fno-math-errno -fno-trapping-math)
    # The project's own choice of a processor stands.
    if(NOT CMAKE_CROSSCOMPILING AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT CMAKE_CXX_FLAGS MATCHES "-march=")
        target_compile_options(${name} BEFORE PRIVATE -march=native)
    endif()
    find_package(OpenMP REQUIRED COMPONENTS CXX)
    target_link_libraries(${name} PRIVATE OpenMP::OpenMP_CXX)
endfunction()
