#pragma once

#include <cstdlib>

#include <sys/wait.h>

#include "support/cells.h"
#include "support/files.h"

namespace nestrnn::test {

/// Runs the nestrnn program in a folder that has a model and an input.
class Program : public FileTest {
 protected:
  Program() {
    put_arrays("model.safetensors", state_dict(4, 3, 5, 2));
    put_arrays("input.npz", {{"input", x_}});
  }

  // Runs the program in the test's folder, and returns its exit code.
  int run(const std::string& arguments, const std::string& setup = "") const {
    const std::string command = "cd '" + path("").string() + "'; " + setup + "'" + program_ + "' " +
                                arguments + " >out 2>err";
    // NOLINTNEXTLINE(bugprone-command-processor): the tests need its redirections
    const int status = std::system(command.c_str());
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  Verdict says(const std::string& stream, const std::string& text) const {
    return Verdict(bytes_of(stream).find(text) != std::string::npos) << bytes_of(stream);
  }

  Arrays arrays_in(const std::string& name) const { return read_arrays(path(name)).arrays; }

  std::string program_ = NESTRNN_PROGRAM;
  Tensor x_ = Weights()({6, 2, 3});
};

}  // namespace nestrnn::test
