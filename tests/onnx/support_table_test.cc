// The tables of docs/operators.md are made from the code. `./dev op-table` writes them.
#include <algorithm>
#include <fstream>
#include <sstream>

#include "io/src/onnx/canonical.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/support.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

namespace onnx = internal::onnx;

std::string row(std::string_view title, std::vector<std::string> names) {
  std::ranges::sort(names);
  std::string text = "| " + std::string(title) + " |";
  for (const std::string& name : names) text += " " + name + (&name == &names.back() ? " |" : ",");
  return text + "\n";
}

std::string as_code(std::string_view name) { return "`" + std::string(name) + "`"; }

std::string supported_table() {
  std::string text = "nestrnn reads opsets " + std::to_string(onnx::kFirstOpset) + " to " +
                     std::to_string(onnx::kLastOpset) +
                     ".\n\n| family | operators |\n| --- | --- |\n";
  std::vector<std::string> names;
  const std::span families = onnx::operator_families();
  for (size_t i = 0; i < families.size(); ++i) {
    for (const onnx::Operator& op : families[i].operators()) {
      if (!op.name.starts_with("nestrnn.")) names.push_back(as_code(op.name));
    }
    if (i + 1 == families.size() || families[i + 1].title != families[i].title)
      text += row(families[i].title, std::exchange(names, {}));
  }
  for (const std::string_view name : onnx::expanded_quantized_operators())
    names.push_back(as_code(name));
  text += row("quantised, run as their float forms", std::exchange(names, {}));
  for (const std::string_view name : onnx::contrib_operators()) names.push_back(as_code(name));
  return text + row("from ONNX Runtime's optimiser", names);
}

std::string dtype_list() {
  std::string text = "Inputs and outputs may be";
  for (int i = 0; i <= static_cast<int>(DType::int16); ++i)
    text += (i == 0 ? " " : ", ") + as_code(to_string(static_cast<DType>(i)));
  return text + ".\n";
}

std::vector<std::string> words_in(std::string_view text) {
  std::istringstream words{std::string(text)};
  return {std::istream_iterator<std::string>(words), {}};
}

std::string left_out_table() {
  std::string text = "| reason | operators |\n| --- | --- |\n";
  for (const auto& [reason, list] : onnx::left_out_operators()) {
    std::vector<std::string> names = words_in(list);
    for (std::string& name : names) name = as_code(name.append(name.ends_with('.') ? "*" : ""));
    text += row(reason, names);
  }
  return text;
}

TEST(SupportTable, IsWhatTheCodeSays) {
  const std::filesystem::path page = data_file("../../docs/operators.md");
  const std::string old = (std::ostringstream() << std::ifstream(page).rdbuf()).str();
  std::string text = old;
  size_t at = 0;
  for (const std::string& table : {supported_table(), dtype_list(), left_out_table()}) {
    constexpr std::string_view kBegin = "<!-- generated -->\n";
    const size_t begin = text.find(kBegin, at);
    at = text.find("<!-- end -->", begin);
    ASSERT_NE(at, std::string::npos);
    at = text.replace(begin + kBegin.size(), at - begin - kBegin.size(), table)
             .find("<!-- end", begin);
  }
  if (std::getenv("NESTRNN_WRITE_TABLE") != nullptr) {  // NOLINT(concurrency-mt-unsafe)
    std::ofstream(page) << text;
  } else {
    EXPECT_EQ(old, text) << "run ./dev op-table";
  }
}

TEST(SupportTable, LeavesOutNothingThatItLists) {
  for (const onnx::LeftOut& group : onnx::left_out_operators()) {
    for (const std::string& name : words_in(group.names))
      EXPECT_EQ(onnx::find_operator(name), nullptr)
          << name << " is supported: remove it from kLeftOut in io/src/onnx/support.cc";
  }
}

}  // namespace
}  // namespace nestrnn::test
