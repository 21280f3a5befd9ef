// The type constraints of ONNX's operators, as far as they tell a result's type.
#include "io/src/onnx/dtypes/passes.h"

namespace nestrnn::internal::onnx {
namespace {

// The input whose type the result has.
size_t type_source_input(const NodeProto& node, size_t output) {
  if (is_one_of(node, " CastLike DequantizeLinear RMSNormalization Where ")) return 1;
  if (is_one_of(node, " OneHot QuantizeLinear com.microsoft.MatMulIntegerToFloat ")) return 2;
  if (node.op == "QLinearMatMul") return 7;
  if (node.op == "com.microsoft.QGemm") return 8;
  if (node.op == "BatchNormalization" && output > 0) return 3;
  return node.op == "Attention" && output == 2 ? 2 : 0;
}

// The output's type if the operator fixes it, and otherwise 0.
int64_t fixed_type(const NodeProto& node, size_t output) {
  if (is_one_of(node,
                " Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual OptionalHasElement ") ||
      (node.op == "Dropout" && output == 1))
    return kBoolType;
  if (is_one_of(node, " ArgMax ArgMin NonZero SequenceLength Shape Size ") ||
      (is_one_of(node, " MaxPool TopK Unique ") && output > 0))
    return kInt64Type;
  if (node.op == "MatMulInteger") return kInt32Type;
  if (node.op == "DynamicQuantizeLinear") return output == 1 ? kFloat32Type : kUint8Type;
  if (node.op == "LayerNormalization" && output > 0)
    return integer_attribute(node, "stash_type", kFloat32Type);
  return 0;
}

}  // namespace

int64_t output_type(const NodeProto& node, std::span<const int64_t> inputs, size_t output) {
  if (const int64_t fixed = fixed_type(node, output); fixed != 0) return fixed;
  for (const std::string_view attribute : {"to", "dtype", "output_dtype", "output_datatype"}) {
    if (const int64_t named = integer_attribute(node, attribute, 0); named != 0) return named;
  }
  if (is_one_of(node, " BlackmanWindow HammingWindow HannWindow MelWeightMatrix "))
    return kFloat32Type;
  const size_t source = type_source_input(node, output);
  if (source < inputs.size() && inputs[source] != 0) return inputs[source];
  return node.op == "QuantizeLinear" ? kUint8Type : kFloat32Type;
}

bool takes_held_integers(const NodeProto& node) {
  return is_one_of(
      node,
      " ArgMax ArgMin CenterCropPad Clip Compress Concat ConcatFromSequence Constant "
      "ConstantOfShape DepthToSpace DequantizeLinear DynamicQuantizeLinear Equal Expand EyeLike "
      "Flatten Gather GatherElements GatherND Greater GreaterOrEqual Identity Less LessOrEqual "
      "MatMulInteger Max MaxPool Min NonZero Optional OptionalGetElement OptionalHasElement Pad "
      "QLinearMatMul QuantizeLinear ReduceMax ReduceMin Relu Reshape ReverseSequence SequenceAt "
      "SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength Shape Size "
      "Slice SpaceToDepth Split SplitToSequence Squeeze Tile TopK Transpose Trilu Unique "
      "Unsqueeze Where com.microsoft.MatMulIntegerToFloat com.microsoft.MatMulNBits "
      "com.microsoft.QGemm ");
}

}  // namespace nestrnn::internal::onnx
