# Builds the library with cargo, as the targets experior::shared, experior::static and experior::experior.
cmake_minimum_required(VERSION 3.20)

file(STRINGS Cargo.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(experior VERSION ${version} DESCRIPTION "Posterior sampling with priors learned from experts" LANGUAGES C)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml)

set(EXPERIOR_CARGO_PROFILE release CACHE STRING "The cargo profile, used in every CMake configuration")
set(EXPERIOR_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
set(EXPERIOR_RUST_TARGET "" CACHE STRING "Rust's name for the platform, when cross-compiling")
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" is_top_level)
option(EXPERIOR_INSTALL "Install the libraries, headers and package files" ${is_top_level})

find_program(EXPERIOR_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH)
if(NOT EXPERIOR_CARGO)
  message(FATAL_ERROR "Building Experior needs Rust's cargo, from https://rustup.rs; a binary archive does not")
elseif(WIN32)
  message(FATAL_ERROR "Experior's CMake build is for Linux and macOS; on Windows, run `cargo build --release`")
elseif(CMAKE_CROSSCOMPILING AND NOT EXPERIOR_RUST_TARGET)
  message(FATAL_ERROR "To cross-compile Experior, set EXPERIOR_RUST_TARGET, for instance to aarch64-unknown-linux-gnu")
endif()

# The ABI's version is the part of the project's that a breaking change raises; build.rs puts it in the SONAME.
if(PROJECT_VERSION_MAJOR EQUAL 0)
  set(abi "0.${PROJECT_VERSION_MINOR}")
  set(compatibility SameMinorVersion)
else()
  set(abi "${PROJECT_VERSION_MAJOR}")
  set(compatibility SameMajorVersion)
endif()
set(link_name "libexperior${CMAKE_SHARED_LIBRARY_SUFFIX}")
if(APPLE)
  set(soname "libexperior.${abi}.dylib")
  set(file_name "libexperior.${PROJECT_VERSION}.dylib")
  set(system_libraries iconv m)
else()
  set(soname "${link_name}.${abi}")
  set(file_name "${link_name}.${PROJECT_VERSION}")
  set(system_libraries pthread m dl rt util)
endif()

set(cargo_arguments --profile "${EXPERIOR_CARGO_PROFILE}" --target-dir "${EXPERIOR_CARGO_TARGET_DIR}")
if(EXPERIOR_RUST_TARGET)
  list(APPEND cargo_arguments --target "${EXPERIOR_RUST_TARGET}"
       --config "target.${EXPERIOR_RUST_TARGET}.linker='${CMAKE_C_COMPILER}'")
endif()
string(REGEX REPLACE "^dev$" debug profile_folder "${EXPERIOR_CARGO_PROFILE}")
set(built "${EXPERIOR_CARGO_TARGET_DIR}/${EXPERIOR_RUST_TARGET}/${profile_folder}")
set(experior_library_dir "${PROJECT_BINARY_DIR}/lib")
set(experior_include_dir "${PROJECT_SOURCE_DIR}/include")
file(MAKE_DIRECTORY "${experior_library_dir}")

add_custom_target(experior_cargo ALL
  COMMAND "${EXPERIOR_CARGO}" rustc --locked --lib -p experior --crate-type cdylib,staticlib ${cargo_arguments}
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/libexperior.a" "${experior_library_dir}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/${link_name}" "${experior_library_dir}/${file_name}"
  COMMAND "${CMAKE_COMMAND}" -E create_symlink "${file_name}" "${experior_library_dir}/${soname}"
  COMMAND "${CMAKE_COMMAND}" -E create_symlink "${soname}" "${experior_library_dir}/${link_name}"
  BYPRODUCTS "${experior_library_dir}/libexperior.a" "${experior_library_dir}/${file_name}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

configure_file(cmake/experiorTargets.cmake.in experiorTargets.cmake @ONLY)
set(experior_scope GLOBAL)
include("${PROJECT_BINARY_DIR}/experiorTargets.cmake")
add_dependencies(experior::shared experior_cargo)
add_dependencies(experior::static experior_cargo)

if(EXPERIOR_INSTALL)
  include(cmake/install.cmake)
endif()
