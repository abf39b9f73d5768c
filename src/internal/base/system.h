#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "internal/base/file.h"

// What POSIX lacks. base/linux.cpp has the only calls of Linux and glibc themselves, so a port
// replaces that file.
namespace graftwork::os {

/// The cores that this process may run on.
unsigned allowed_cores();

/// How many cores' worth of time its container gives it, rounded up. `root` is for tests.
std::optional<unsigned> cpu_quota(const std::filesystem::path& root = "/");

/// Differs between machines, and after a restart.
std::string boot_identifier();

/// The program or the shared library that holds this code.
std::filesystem::path file_of_this_code();

/// Whether only one machine can have the folder's file system mounted.
bool is_on_local_disk(const std::filesystem::path& folder);

/// Whether its entries stand for a process's open files, as those of /dev/fd do.
bool is_process_folder(const std::filesystem::path& folder);

bool is_mount_point(const std::filesystem::path& folder);

/// A file that vanishes unless it is linked. Not open if the file system has no such files.
Descriptor open_unnamed(const std::filesystem::path& folder, unsigned mode);

/// A name for an open file, under which another process can open or link it too.
std::filesystem::path path_of(const Descriptor& file);

// These two return 0, or the number of the error.
int reserve_space(const Descriptor& file, uint64_t size);
int exchange(const std::filesystem::path& one, const std::filesystem::path& other);

/// Gives the heap's free pages back to the system.
void release_free_pages();

/// Keeps a graph's many small nodes together in the heap. It changes the whole process.
void tune_heap_for_graphs();

}  // namespace graftwork::os
