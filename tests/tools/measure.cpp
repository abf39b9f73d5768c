// Usage: measure RESULT_FILE SECONDS_ALLOWED COMMAND...
//
// Runs a command and writes "seconds peak_kib status" to a file; status is -1 after a signal.
// A child's peak memory starts at its parent's, so the parent has to be as small as this.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <string>

int main(int argc, char** argv) {
  if (argc < 4) {
    return 2;
  }
  const auto seconds_allowed = static_cast<unsigned>(std::stoul(argv[2]));
  const auto start = std::chrono::steady_clock::now();
  const pid_t child = fork();
  if (child == 0) {
    alarm(seconds_allowed);
    execvp(argv[3], argv + 3);
    _exit(127);
  }
  int status = 0;
  rusage usage{};
  if (child < 0 || wait4(child, &status, 0, &usage) < 0) {
    return 1;
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::ofstream(argv[1]) << elapsed.count() << ' ' << usage.ru_maxrss << ' '
                         << (WIFEXITED(status) ? WEXITSTATUS(status) : -1) << '\n';
  return 0;
}
