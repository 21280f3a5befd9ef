#include "core/internal/fourier.h"
#include "graph/src/lowering/lower.h"

namespace nestrnn::internal::graph {

View lower(const primitive::Dft& op, const Site& site) {
  Builder& builder = site.builder;
  const View x = row_major(builder, site[0]);
  View out = builder.allocate(site.dtype(), site.shape());
  const auto kernel = DftKernel::make(x.dtype, x.shape, op, builder.lanes());
  const View scratch = builder.allocate_scratch(kernel->scratch_bytes());
  builder.emit(kernel_name(op.is_inverse ? "inverse dft" : "dft", out), kernel->cycles(),
               [kernel, from = builder.address(x), to = builder.address(out),
                work = builder.address(scratch)](const Context& context) {
                 kernel->run(context.at<std::byte>(from), context.at<std::byte>(to),
                             context.at<std::byte>(work));
               });
  return out;
}

}  // namespace nestrnn::internal::graph
