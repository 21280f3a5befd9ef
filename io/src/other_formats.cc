#include "io/src/other_formats.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/internal/check.h"

namespace nestrnn::internal {
namespace {

using namespace std::string_view_literals;

// How reliable a match is, in a file that should hold raw elements.
enum class Evidence : uint8_t {
  weak,   // a few bytes that elements might have
  magic,  // four bytes or more, though elements may be stored further on
  text,   // raw elements never start with this text
};

struct Kind {
  std::string_view what;
  ErrorCode code = ErrorCode::unsupported;
  Evidence evidence = Evidence::magic;
};

constexpr auto kBad = ErrorCode::bad_file;

constexpr auto kPickle =
    "a Python pickle, as torch.save writes; run `nestrnn convert` on it, from the Python package, "
    "or export the model with torch.onnx.export"sv;
constexpr auto kSavedModel =
    "a TensorFlow SavedModel; convert its folder with `python -m tf2onnx.convert --saved-model "
    "FOLDER --output model.onnx`"sv;
constexpr auto kKeras =
    "a Keras archive; run `nestrnn convert` on it, from the Python package, or load it in Keras "
    "and call model.export(path, format=\"onnx\")"sv;
constexpr auto kCheckpoint =
    "part of a TensorFlow checkpoint; restore the model in TensorFlow, and convert that to ONNX "
    "with tf2onnx"sv;
constexpr auto kCoreMl = "a Core ML model; export the model that it was made from to ONNX"sv;

struct Magic {
  size_t offset;
  std::string_view bytes;
  Kind kind;
};

// A flatbuffer starts with a small offset, whose zeros set it apart from a producer's name in ONNX.
constexpr auto kMagics = std::to_array<Magic>({
    {0,
     "version https://git-lfs",
     {"a Git LFS pointer; fetch the content with `git lfs pull`", kBad, Evidence::text}},
    {0,
     "# xet version",
     {"a Xet pointer; download the content with `hf download`", kBad, Evidence::text}},
    {0,
     "/annex/objects/",
     {"a git-annex pointer; fetch the content with `git annex get`", kBad, Evidence::text}},
    {0, "outs:", {"a DVC pointer; fetch the content with `dvc pull`", kBad, Evidence::text}},
    {2,
     "\0\0TFL3"sv,
     {"a TFLite (LiteRT) model; convert it with `python -m tf2onnx.convert --tflite FILE --output "
      "model.onnx`"}},
    {2,
     "\0\0ORTM"sv,
     {"an ONNX Runtime .ort file; use the .onnx file that convert_onnx_models_to_ort made it "
      "from"}},
    {2, "\0\0ET12"sv, {"an ExecuTorch program; export the model with torch.onnx.export instead"}},
    {2,
     "\0\0PTMF"sv,
     {"a TorchScript flatbuffer; export the model with torch.onnx.export instead"}},
    {0, "GGUF", {"a GGUF file; export the model that it was made from to ONNX"}},
    {0, "lmgg", {"a ggml file; export the model that it was made from to ONNX"}},
    {0, "ftrt", {"a TensorRT engine; use the .onnx file that it was built from"}},
    {0, "7767517", {"an ncnn model; export the model that it was made from to ONNX"}},
    {0,
     "\x89HDF",
     {"an HDF5 file, as Keras saves; run `nestrnn convert` on it, from the Python package, or load "
      "it in Keras and convert it to ONNX with tf2onnx",
      kBad}},
    {0, "model_checkpoint_path:", {kCheckpoint}},
    {0, "saved_model_schema_version:", {kSavedModel}},
    {0, "ir_version:", {"ONNX as text; write it in binary with onnx.save(model, \"model.onnx\")"}},
    {0, "\x80\x02\x8a\x0a", {kPickle}},
    {0, "\x80", {kPickle, ErrorCode::unsupported, Evidence::weak}},
    {0, "\x1f\x8b", {"a gzip file; unpack it first", kBad, Evidence::weak}},
    {0, "BZh", {"a bzip2 file; unpack it first", kBad, Evidence::weak}},
    {0, "\xfd\x37zXZ", {"an xz file; unpack it first", kBad}},
    {0, "\x28\xb5\x2f\xfd", {"a Zstandard file; unpack it first", kBad}},
    {0, "7z\xbc\xaf", {"a 7z archive; unpack it first", kBad}},
    {257, "ustar\0\x30\x30"sv, {"a tar archive; unpack it first", kBad}},
    {257, "ustar  \0"sv, {"a tar archive; unpack it first", kBad}},
});

// Names of archive members. The first match wins, since several formats contain a pickle.
constexpr auto kMembers = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"/constants.pkl",
     "a TorchScript archive; load it with torch.jit.load, and export it with "
     "torch.onnx.export(..., dynamo=False)"},
    {"/archive_format",
     "a torch.export archive; load it with torch.export.load, and export it with "
     "torch.onnx.export"},
    {"serialized_exported_program",
     "a torch.export archive; load it with torch.export.load, and export it with "
     "torch.onnx.export"},
    {".pkl", kPickle},
    {".weights.h5", kKeras},
    {".weights.npz", kKeras},
    {".onnx", "a zip archive that holds an ONNX model; unpack it first"},
    {"saved_model.pb",
     "a zip archive of a TensorFlow SavedModel; unpack it, and convert it with "
     "tf2onnx"},
});

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Reads up to `bytes` bytes from `offset`.
std::string read_some(Input& file, int64_t offset, int64_t bytes) {
  file.seek(std::clamp<int64_t>(offset, 0, file.size()));
  std::string text = file.read_text(std::min(file.remaining(), bytes), "header");
  file.seek(0);
  return text;
}

std::optional<Kind> archive_kind(std::string_view names) {
  for (const auto& [member, what] : kMembers) {
    if (has(names, member)) return Kind{what};
  }
  return std::nullopt;
}

std::optional<Kind> text_kind(std::string text) {
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  text.erase(0, text.find_first_not_of(" \t\r\n"));
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  const bool is_xml = text.starts_with("<?xml");
  if ((is_xml || text.starts_with("<net ")) && has(text, "<net ")) {
    return Kind{"an OpenVINO IR model; use the ONNX file or export the model that it was made from",
                ErrorCode::unsupported, Evidence::text};
  }
  if (text.starts_with('<') && has(text, "ir_version:"))
    return Kind{"ONNX as text; parse it with onnx.parser.parse_model, and save it with onnx.save"};
  if (text.starts_with('<')) {
    const bool is_sure = is_xml || text.starts_with("<!doctype") || text.starts_with("<html");
    return Kind{"a web page (HTML or XML); was the download refused? Fetch the raw file", kBad,
                is_sure ? Evidence::text : Evidence::weak};
  }
  if (!text.starts_with('{') || !has(text, "\"")) return std::nullopt;
  if (has(text, "\"modeltopology\"") || has(text, "\"weightsmanifest\"")) {
    return Kind{
        "a TensorFlow.js model; convert it with `python -m tf2onnx.convert --tfjs FILE "
        "--output model.onnx`"};
  }
  return Kind{"JSON text; give the model's .onnx, .safetensors or .npz file", kBad, Evidence::weak};
}

// Removes a varint from the front of `text`.
uint64_t take_varint(std::string_view& text) {
  uint64_t value = 0;
  for (int shift = 0; !text.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(text[0]);
    text.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

// Other protobufs. A SavedModel and a Core ML model start with a version, as ONNX does, but their
// field 2 is a message where ONNX has the producer's name. A GraphDef starts with a node.
std::optional<Kind> protobuf_kind(std::string_view start, int64_t size) {
  std::string_view rest = start;
  const uint64_t first = take_varint(rest);
  const uint64_t value = take_varint(rest);
  if (first == 0x0a && rest.starts_with('\x0a') &&
      (has(rest, "\x12\x0bPlaceholder") || has(rest, "\x12\x05\x43onst"))) {
    return Kind{
        "a TensorFlow GraphDef; convert it with `python -m tf2onnx.convert --graphdef FILE "
        "--inputs IN:0 --outputs OUT:0 --output model.onnx`"};
  }
  if (first != 0x08 || take_varint(rest) != 0x12) return std::nullopt;
  const uint64_t length = take_varint(rest);
  if (length < 8 || !rest.starts_with('\x0a')) return std::nullopt;
  // In a SavedModel, that message is most of the file.
  const bool is_saved_model =
      value == 1 && (length > 4096 || length >= static_cast<uint64_t>(size) / 2);
  return Kind{is_saved_model ? kSavedModel : kCoreMl, ErrorCode::unsupported, Evidence::weak};
}

std::optional<Kind> kind_of(Input& file) {
  if (file.size() == 0) return Kind{"an empty file", kBad, Evidence::weak};
  const std::string start = read_some(file, 0, 512);
  // ONNX starts with this byte, and any bytes may follow.
  const bool may_be_onnx = start[0] == '\x08';
  for (const auto& [offset, bytes, kind] : kMagics) {
    if (offset <= start.size() && start.compare(offset, bytes.size(), bytes) == 0 &&
        (offset < 8 || !may_be_onnx))
      return kind;
  }
  if (start.starts_with("PK\x03\x04")) {
    constexpr int64_t kTail = 1 << 16;  // which holds the last names in the directory
    return archive_kind(start + read_some(file, file.size() - kTail, kTail));
  }
  if (const std::optional<Kind> kind = protobuf_kind(start, file.size())) return kind;
  // The index of a checkpoint is a LevelDB table.
  if (!may_be_onnx && read_some(file, file.size() - 8, 8) == "\x57\xfb\x80\x8b\x24\x75\x47\xdb")
    return Kind{kCheckpoint};
  return text_kind(start);
}

void refuse(const std::optional<Kind>& kind) {
  if (kind) fail(kind->code, "this is {}", kind->what);
}

}  // namespace

void refuse_other_formats(Input& file) { refuse(kind_of(file)); }

// Elements may well lie further on in an archive, or in a file of another format.
void refuse_other_formats_as_data(Input& file, int64_t offset, int64_t bytes) {
  const std::optional<Kind> kind = kind_of(file);
  if (!kind) return;
  const bool is_short = bytes > file.size() - offset;
  if (kind->evidence == Evidence::text ||
      (kind->evidence == Evidence::magic && (offset == 0 || is_short)))
    fail(kBad, "this is {}", kind->what);
  if (is_short) fail(kBad, "it is truncated, or else it is {}", kind->what);
}

void refuse_other_archives(std::string_view names) { refuse(archive_kind(names)); }

void refuse_model_folders(const std::filesystem::path& path) {
  const auto holds = [&](const char* name) {
    std::error_code error;
    return !path.empty() && std::filesystem::exists(path / name, error);
  };
  if (holds("saved_model.pb") || holds("saved_model.pbtxt")) refuse(Kind{kSavedModel});
  if (holds("model.weights.h5")) refuse(Kind{kKeras});
  if (holds("Data/com.apple.CoreML") || holds("coremldata.bin")) refuse(Kind{kCoreMl});
  for (const char* name : {"model.onnx", "onnx/model.onnx", "model.safetensors"}) {
    if (holds(name))
      fail(ErrorCode::io, "expected a file, got a folder; give the path of {} in it", name);
  }
}

}  // namespace nestrnn::internal
