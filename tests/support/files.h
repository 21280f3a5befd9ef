#pragma once

#include <filesystem>
#include <string>

#include "support/common.h"

namespace nestrnn::test {

/// A test with an empty folder of its own.
class FileTest : public ::testing::Test {
 protected:
  FileTest();
  ~FileTest() override;

  std::filesystem::path path(const std::string& name) const { return folder_ / name; }
  std::filesystem::path put(const std::string& name, const std::string& bytes) const;
  std::filesystem::path put_arrays(const std::string& name, const Arrays& arrays) const;
  std::string bytes_of(const std::string& name) const;
  int64_t file_count() const;

 private:
  std::filesystem::path folder_;
};

/// A file under tests/data.
std::filesystem::path data_file(const std::string& name);

/// The state_dict of a PyTorch module with these sizes.
Arrays state_dict(int64_t gates, int64_t inputs, int64_t units, int layers = 1,
                  const std::string& prefix = "");

Tensors as_nest(const Arrays& arrays);

}  // namespace nestrnn::test
