/* The C API of nestrnn, in C99.
 *
 * - A function that can fail returns a status: null for success, and else one to read and free. A
 *   call that fails has changed none of its arguments, and no stream.
 * - Each handle has a function that frees it, and that accepts null. Handles may be freed in any
 *   order: each keeps alive what it needs.
 * - A struct starts with its own size, so that it can grow. Zero in a field, or a null pointer for
 *   a whole struct of options, means the default.
 * - A nest travels as an array with a tensor for each leaf, in the order of nestrnn_model_leaf.
 * - Any thread may use a model, streams or a batcher at any time. A session serves one caller at a
 *   time, and so does a tensor that is being written.
 */
#ifndef NESTRNN_H
#define NESTRNN_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* "major.minor.patch" of the library that is linked. */
const char* nestrnn_version(void);

/* ---- Errors ---- */

typedef struct nestrnn_status nestrnn_status;

enum {
  NESTRNN_OK = 0,
  NESTRNN_ERROR_INVALID_ARGUMENT = 1,
  NESTRNN_ERROR_TYPE_MISMATCH = 2,
  NESTRNN_ERROR_UNSUPPORTED = 3,
  NESTRNN_ERROR_BAD_FILE = 4,
  NESTRNN_ERROR_IO = 5,
  NESTRNN_ERROR_LIMIT_EXCEEDED = 6,
  NESTRNN_ERROR_OUT_OF_MEMORY = 7,
  NESTRNN_ERROR_DEVICE = 8,
  NESTRNN_ERROR_NOT_FOUND = 9,
  NESTRNN_ERROR_OVERLOADED = 10,
  NESTRNN_ERROR_CANCELLED = 11,
  NESTRNN_ERROR_ALREADY_EXISTS = 12,
  NESTRNN_ERROR_INTERNAL = 100
};

int32_t nestrnn_status_code(const nestrnn_status* status);
const char* nestrnn_status_message(const nestrnn_status* status);
void nestrnn_status_free(nestrnn_status* status);

/* ---- Logging ---- */

enum { NESTRNN_LOG_DEBUG = 0, NESTRNN_LOG_INFO = 1, NESTRNN_LOG_WARNING = 2 };

/* It is called by one thread at a time, and must not call nestrnn. */
typedef void (*nestrnn_log_callback)(void* user, int32_t level, const char* message);

/* For messages of at least this level. With a null callback, the default, they go nowhere. */
nestrnn_status* nestrnn_set_log_callback(nestrnn_log_callback callback, void* user, int32_t level);

/* ---- Tensors ---- */

typedef struct nestrnn_tensor nestrnn_tensor;
struct DLManagedTensor;
struct DLManagedTensorVersioned;

enum {
  NESTRNN_DTYPE_FLOAT32 = 0,
  NESTRNN_DTYPE_FLOAT64 = 1,
  NESTRNN_DTYPE_FLOAT16 = 2,
  NESTRNN_DTYPE_BFLOAT16 = 3,
  NESTRNN_DTYPE_INT32 = 4,
  NESTRNN_DTYPE_INT64 = 5,
  NESTRNN_DTYPE_BOOL = 6, /* a byte, which is 0 or 1 */
  NESTRNN_DTYPE_UINT8 = 7,
  NESTRNN_DTYPE_INT8 = 8,
  NESTRNN_DTYPE_INT16 = 9
};

/* GPU n is NESTRNN_DEVICE_CUDA + n. */
enum { NESTRNN_DEVICE_CPU = 0, NESTRNN_DEVICE_CUDA = 1 };

/* Your own row-major memory, with no copy. It must outlive the tensor. */
nestrnn_status* nestrnn_tensor_borrow(void* data, int32_t dtype, const int64_t* shape, int32_t rank,
                                      int32_t device, nestrnn_tensor** tensor);

/* A row-major copy, on any device. */
nestrnn_status* nestrnn_tensor_copy(const nestrnn_tensor* original, int32_t device,
                                    nestrnn_tensor** copy);

/* Borrows the memory of `managed`. On success, nestrnn calls its deleter when it is done. */
nestrnn_status* nestrnn_tensor_from_dlpack(struct DLManagedTensor* managed,
                                           nestrnn_tensor** tensor);

/* Shares the memory, which you should only read, until you call the deleter. */
nestrnn_status* nestrnn_tensor_to_dlpack(const nestrnn_tensor* tensor,
                                         struct DLManagedTensor** managed);

/* The same two for DLPack 1. nestrnn never writes a tensor that has the read-only flag, and sets
 * that flag on any that you must not write. */
nestrnn_status* nestrnn_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned* managed,
                                                     nestrnn_tensor** tensor);
nestrnn_status* nestrnn_tensor_to_dlpack_versioned(const nestrnn_tensor* tensor,
                                                   struct DLManagedTensorVersioned** managed);

typedef struct nestrnn_tensor_info {
  size_t struct_size;
  const void* data;
  int32_t dtype;
  int32_t device;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* in elements; results are row-major */
} nestrnn_tensor_info;

/* The pointers hold until the tensor is freed, or receives another result. */
nestrnn_status* nestrnn_tensor_describe(const nestrnn_tensor* tensor, nestrnn_tensor_info* info);
void nestrnn_tensor_free(nestrnn_tensor* tensor);

/* ---- Models ---- */

typedef struct nestrnn_model nestrnn_model;

enum { NESTRNN_WEIGHTS_PYTORCH = 0, NESTRNN_WEIGHTS_KERAS = 1 };

enum {
  NESTRNN_ACTIVATION_TANH = 1,
  NESTRNN_ACTIVATION_SIGMOID = 2,
  NESTRNN_ACTIVATION_RELU = 3,
  NESTRNN_ACTIVATION_SOFTSIGN = 4,
  NESTRNN_ACTIVATION_LINEAR = 5,
  NESTRNN_ACTIVATION_HARD_SIGMOID = 6,       /* Keras 2's, with a slope of 0.2 */
  NESTRNN_ACTIVATION_HARD_SIGMOID_KERAS3 = 7 /* with a slope of 1/6 */
};

enum {
  NESTRNN_PRECISION_FLOAT32 = 0,
  NESTRNN_PRECISION_FLOAT16 = 1,
  NESTRNN_PRECISION_INT8 = 2,
  NESTRNN_PRECISION_TF32 = 3
};

/* As nestrnn::Limits, but that zero means the default. */
typedef struct nestrnn_limits {
  size_t struct_size;
  int64_t max_bytes;
  int64_t max_header_bytes;
  int64_t max_tensors;
  int64_t max_depth;
  int64_t max_iterations;
  int64_t max_load_ms;
  int64_t max_run_bytes;
  int64_t max_operations;
} nestrnn_limits;

/* As nestrnn::LoadOptions. */
typedef struct nestrnn_load_options {
  size_t struct_size;
  int32_t device;
  int32_t weights;
  const char* prefix;
  int32_t activation;
  int32_t gate_activation;
  const char* const* state_inputs;
  const char* const* state_outputs;
  size_t state_count;
  const char* const* bound_names;
  nestrnn_tensor* const* bound_values;
  size_t bound_count;
  int32_t carry_state;
  int32_t precision;
  const nestrnn_limits* limits;
  int32_t auto_state;
  const char* const* time_axis_names;
  const int32_t* time_axes;
  size_t time_axis_count;
  const char* const* context_names;
  const int64_t* context_sizes;
  size_t context_count;
  const char* const* state_shape_names;
  const int64_t* const* state_shapes;
  const size_t* state_shape_ranks;
  size_t state_shape_count;
  const char* embedding;
  const char* head;
  const int32_t* directions;
  size_t direction_count;
} nestrnn_load_options;

nestrnn_status* nestrnn_model_load(const char* path, const nestrnn_load_options* options,
                                   nestrnn_model** model);

/* The same from the bytes of a file, which are not needed afterwards. A graph can then have no
 * external data. */
nestrnn_status* nestrnn_model_load_bytes(const void* bytes, size_t size,
                                         const nestrnn_load_options* options,
                                         nestrnn_model** model);
void nestrnn_model_free(nestrnn_model* model);

enum { NESTRNN_ROLE_INPUT = 0, NESTRNN_ROLE_OUTPUT = 1, NESTRNN_ROLE_STATE = 2 };

typedef struct nestrnn_model_info {
  size_t struct_size;
  const char* description;
  const char* fingerprint;
  size_t input_count;
  size_t output_count;
  size_t state_count;
} nestrnn_model_info;

typedef struct nestrnn_leaf_info {
  size_t struct_size;
  const char* name;
  int32_t dtype;
  int32_t rank;
  const int64_t* shape; /* of one step: [batch, ...], with -1 for a size that may vary */
} nestrnn_leaf_info;

/* As nestrnn::ModelMetadata. A text that the file lacks is empty. */
typedef struct nestrnn_metadata_info {
  size_t struct_size;
  const char* producer_name;
  const char* producer_version;
  const char* domain;
  int64_t model_version;
  const char* doc_string;
  const char* graph_name;
  const char* const* property_keys; /* sorted */
  const char* const* property_values;
  size_t property_count;
} nestrnn_metadata_info;

/* The pointers hold until the model is freed. */
nestrnn_status* nestrnn_model_metadata(const nestrnn_model* model, nestrnn_metadata_info* info);
nestrnn_status* nestrnn_model_describe(const nestrnn_model* model, nestrnn_model_info* info);
nestrnn_status* nestrnn_model_leaf(const nestrnn_model* model, int32_t role, size_t index,
                                   nestrnn_leaf_info* info);

/* As nestrnn::Timing: how the chunks of a graph with carried state relate to a whole sequence. */
typedef struct nestrnn_timing_info {
  size_t struct_size;
  int64_t chunk_multiple;
  int64_t delay; /* the steps of input that the model looks ahead */
} nestrnn_timing_info;

typedef struct nestrnn_leaf_timing_info {
  size_t struct_size;
  int32_t axis;  /* the time axis, among the graph's own axes, or -1 if there is none */
  int64_t delay; /* both as in nestrnn::OutputTiming, and 0 for an input */
  int64_t extra;
} nestrnn_leaf_timing_info;

nestrnn_status* nestrnn_model_timing(const nestrnn_model* model, nestrnn_timing_info* info);

/* For an input or an output. */
nestrnn_status* nestrnn_model_leaf_timing(const nestrnn_model* model, int32_t role, size_t index,
                                          nestrnn_leaf_timing_info* info);

/* A sentence for each recurrence along time that starts afresh in every call, and null for an index
 * past the last. It holds until the model is freed. */
nestrnn_status* nestrnn_model_uncarried(const nestrnn_model* model, size_t index,
                                        const char** sentence);

/* ---- Running ---- */

/* What one call reads and writes. A place for a result may hold:
 * - null, to receive a new tensor, which is yours to free;
 * - a tensor that an earlier call put there, whose memory is then used again;
 * - a borrowed tensor of the right shape, which is written in place. */
typedef struct nestrnn_call {
  size_t struct_size;
  nestrnn_tensor* const* inputs; /* each [steps, batch, ...] */
  size_t input_count;
  const nestrnn_tensor* lengths; /* int32 or int64 [batch], or null if no row is padded */
  nestrnn_tensor** outputs;      /* places for results, each [steps, batch, ...] */
  size_t output_count;
} nestrnn_call;

typedef struct nestrnn_session nestrnn_session;

typedef struct nestrnn_session_options {
  size_t struct_size;
  int64_t threads;
  void* cuda_stream; /* your cudaStream_t, or null for one of the session's own */
  int64_t time_limit_ms;
} nestrnn_session_options;

nestrnn_status* nestrnn_session_create(const nestrnn_model* model,
                                       const nestrnn_session_options* options,
                                       nestrnn_session** session);
void nestrnn_session_free(nestrnn_session* session);

/* `state` holds the initial state, each leaf [batch, ...] or null for its first value, and is the
 * place for the final one. A first value is zeros, unless a graph has its own. With a `state_count`
 * of 0, it starts from those and is not kept. */
nestrnn_status* nestrnn_session_run(nestrnn_session* session, const nestrnn_call* call,
                                    nestrnn_tensor** state, size_t state_count);

/* ---- Streams: see nestrnn::Streams ---- */

typedef struct nestrnn_streams nestrnn_streams;

typedef struct nestrnn_streams_options {
  size_t struct_size;
  int64_t capacity;
  int64_t idle_timeout_ms;
  /* What a stream starts from, which is copied: each leaf [1, ...] or null for its first value. */
  nestrnn_tensor* const* initial_state;
  size_t initial_state_count;
  const char* initial_state_path; /* in its place, a file that `nestrnn tune` wrote */
  const nestrnn_session_options* session;
  const nestrnn_limits* limits; /* for that file, and for imported state */
  int32_t reject_nan;
} nestrnn_streams_options;

nestrnn_status* nestrnn_streams_create(const nestrnn_model* model,
                                       const nestrnn_streams_options* options,
                                       nestrnn_streams** streams);
void nestrnn_streams_free(nestrnn_streams* streams);

nestrnn_status* nestrnn_streams_open(nestrnn_streams* streams, uint64_t id);
nestrnn_status* nestrnn_streams_close(nestrnn_streams* streams, uint64_t id);
nestrnn_status* nestrnn_streams_reset(nestrnn_streams* streams, uint64_t id);
nestrnn_status* nestrnn_streams_fork(nestrnn_streams* streams, uint64_t original, uint64_t copy);

nestrnn_status* nestrnn_streams_contains(const nestrnn_streams* streams, uint64_t id,
                                         int32_t* is_open);

nestrnn_status* nestrnn_streams_count_nan(const nestrnn_streams* streams, size_t* count);

/* Where a call tells which streams it listed, closed or opened. Pass null if you don't care. */
typedef struct nestrnn_ids {
  size_t struct_size;
  uint64_t* ids; /* receives the first `room` of them */
  size_t room;
  size_t count; /* receives the number of all */
} nestrnn_ids;

/* In both, the stream that has been idle longest comes first. */
nestrnn_status* nestrnn_streams_list(const nestrnn_streams* streams, nestrnn_ids* open);
nestrnn_status* nestrnn_streams_expire(nestrnn_streams* streams, int64_t idle_ms,
                                       nestrnn_ids* closed);

/* Row b of the call is the next chunk of stream ids[b]. */
nestrnn_status* nestrnn_streams_step(nestrnn_streams* streams, const uint64_t* ids, size_t id_count,
                                     const nestrnn_call* call);

/* The same for the last chunks, which closes the streams. A model with a delay is flushed: each row
 * of the outputs has ceil(delay / steps in a call) more calls than that row of the inputs. */
nestrnn_status* nestrnn_streams_finish(nestrnn_streams* streams, const uint64_t* ids,
                                       size_t id_count, const nestrnn_call* call);

/* A safetensors file in memory, of these streams or of all. */
nestrnn_status* nestrnn_streams_export(const nestrnn_streams* streams, const uint64_t* ids,
                                       size_t id_count, void** bytes, size_t* size);
nestrnn_status* nestrnn_streams_export_all(const nestrnn_streams* streams, void** bytes,
                                           size_t* size);
/* Exports the streams and closes them, so that no chunk can run in between. */
nestrnn_status* nestrnn_streams_export_and_close(nestrnn_streams* streams, const uint64_t* ids,
                                                 size_t id_count, void** bytes, size_t* size);
void nestrnn_bytes_free(void* bytes);
nestrnn_status* nestrnn_streams_import(nestrnn_streams* streams, const void* bytes, size_t size,
                                       nestrnn_ids* opened);

/* ---- The batcher: see nestrnn::Batcher ---- */

typedef struct nestrnn_batcher nestrnn_batcher;

typedef struct nestrnn_batcher_options {
  size_t struct_size;
  int64_t max_batch;
  int64_t max_wait_us;
  int64_t max_queue;
} nestrnn_batcher_options;

nestrnn_status* nestrnn_batcher_create(nestrnn_streams* streams,
                                       const nestrnn_batcher_options* options,
                                       nestrnn_batcher** batcher);

/* Both return when every chunk has been run and answered. */
nestrnn_status* nestrnn_batcher_shutdown(nestrnn_batcher* batcher);
void nestrnn_batcher_free(nestrnn_batcher* batcher);

typedef struct nestrnn_chunk {
  size_t struct_size;
  uint64_t stream;
  nestrnn_tensor* const* inputs; /* each [steps, ...]; free to change once submitted */
  size_t input_count;
  int32_t starts; /* opens or resets the stream first */
  int32_t ends;   /* closes it afterwards, as nestrnn_streams_finish does */
} nestrnn_chunk;

/* All of it is lent until the callback returns: keep an output with nestrnn_tensor_copy. */
typedef struct nestrnn_answer {
  size_t struct_size;
  uint64_t stream;
  const nestrnn_status* status;         /* null for success */
  const nestrnn_tensor* const* outputs; /* each [steps, ...]; none after a failure */
  size_t output_count;
} nestrnn_answer;

/* It runs on the batcher's thread, or on the one that cancels, so it should be quick. */
typedef void (*nestrnn_chunk_callback)(void* user, const nestrnn_answer* answer);

/* The callback is called once if this succeeds, and never if it fails. */
nestrnn_status* nestrnn_batcher_submit(nestrnn_batcher* batcher, const nestrnn_chunk* chunk,
                                       nestrnn_chunk_callback callback, void* user);

/* `count`, which may be null, receives the number of chunks that were withdrawn. */
nestrnn_status* nestrnn_batcher_cancel(nestrnn_batcher* batcher, uint64_t stream, size_t* count);

typedef struct nestrnn_batcher_counters {
  size_t struct_size;
  int64_t queue_depth;
  int64_t refused;
  int64_t succeeded;
  int64_t failed;
  int64_t cancelled;
  int64_t batches;
  int64_t latency_buckets[26];
  int64_t total_latency_ns;
} nestrnn_batcher_counters;

nestrnn_status* nestrnn_batcher_describe(const nestrnn_batcher* batcher,
                                         nestrnn_batcher_counters* counters);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
