# Builds with the Clang in PyPI's ziglang, which needs no other compiler or SDK. Windows always uses
# it: the kernel needs vector extensions that MSVC lacks, and MinGW's GCC misaligns them on the stack.
# PT_TARGET in the environment names another system, such as aarch64-macos.
set(target "$ENV{PT_TARGET}")
if(NOT target)
  set(target x86_64-windows-gnu)
elseif(target MATCHES windows)
  set(CMAKE_SYSTEM_NAME Windows)
elseif(target MATCHES macos)
  set(CMAKE_SYSTEM_NAME Darwin)
else()
  set(CMAKE_SYSTEM_NAME Linux)
endif()

find_program(zig NAMES python-zig REQUIRED)
set(CMAKE_C_COMPILER ${zig} cc -target ${target})
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)

# CMake tests the compiler by building a program, for which zig would compile its whole C library.
# A static library is quicker, but takes an archiver, and the system may have none: zig has its own.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_AR ${zig})
set(CMAKE_C_CREATE_STATIC_LIBRARY "<CMAKE_AR> ar rcs <TARGET> <OBJECTS>")

# CMake insists on these, for Windows and for macOS, but this project never runs them.
set(CMAKE_RC_COMPILER ${zig})
set(CMAKE_INSTALL_NAME_TOOL ${zig})
