nestrnn_add_program(nestrnn_cuda_row_benchmark SOURCES rows.cc LIBRARIES CUDA::cudart_static fmt::fmt)

find_library(NESTRNN_CUDNN cudnn HINTS "${CUDAToolkit_LIBRARY_DIR}")
if(NESTRNN_CUDNN)
  nestrnn_add_program(nestrnn_cudnn_benchmark SOURCES cudnn.cc
                      LIBRARIES CUDA::cudart_static fmt::fmt "${NESTRNN_CUDNN}")
endif()
