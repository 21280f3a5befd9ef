/** @defgroup c_api The C API
 * It is C99. Include `<nestrnn.h>`.
 *
 * - A function that can fail returns a status: null for success, or else an error to read and free.
 *   A call that fails has changed none of its arguments, and no stream.
 * - Each handle has a function that frees it, and that accepts null. Handles may be freed in any
 *   order: each keeps alive what it needs.
 * - A struct starts with its own size, so that it can grow. Zero in a field, or a null pointer for
 *   a whole struct of options, means the default.
 * - A nest is passed as an array with a tensor for each leaf, in the order of nestrnn_model_leaf().
 * - Any thread may use a model, streams or a batcher at any time. A session serves one caller at a
 *   time, and so does a tensor that is being written.
 * @{
 */
#ifndef NESTRNN_H
#define NESTRNN_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The version of the linked library, as "major.minor.patch". */
const char* nestrnn_version(void);

/* ---- Errors ---- */

/** An error's code and message. A null pointer means success. */
typedef struct nestrnn_status nestrnn_status;

/** The codes that nestrnn_status_code() returns. */
enum {
  NESTRNN_OK = 0,                     /**< Success: the status is null. */
  NESTRNN_ERROR_INVALID_ARGUMENT = 1, /**< A wrong shape, size or value. */
  NESTRNN_ERROR_TYPE_MISMATCH = 2,    /**< A wrong kind of container. */
  NESTRNN_ERROR_UNSUPPORTED = 3,      /**< Valid, but beyond what nestrnn does. */
  NESTRNN_ERROR_BAD_FILE = 4,         /**< A file is damaged, or of the wrong kind. */
  NESTRNN_ERROR_IO = 5,               /**< A file could not be read or written. */
  NESTRNN_ERROR_LIMIT_EXCEEDED = 6,   /**< A limit on size or time was reached. */
  NESTRNN_ERROR_OUT_OF_MEMORY = 7,    /**< An allocation failed. */
  NESTRNN_ERROR_DEVICE = 8,           /**< A device is missing, or has failed. */
  NESTRNN_ERROR_NOT_FOUND = 9,        /**< No open stream has this id. */
  NESTRNN_ERROR_OVERLOADED = 10,      /**< A queue or table is full for now. */
  NESTRNN_ERROR_CANCELLED = 11,       /**< A chunk was cancelled, or came after a shutdown. */
  NESTRNN_ERROR_ALREADY_EXISTS = 12,  /**< A stream with this id is open already. */
  NESTRNN_ERROR_INTERNAL = 100        /**< An unexpected exception. */
};

/** One of the NESTRNN_ERROR codes, or NESTRNN_OK for a null status. */
int32_t nestrnn_status_code(const nestrnn_status* status);

/** The message, valid until the status is freed. It is empty for a null status. */
const char* nestrnn_status_message(const nestrnn_status* status);

/** Frees a status. */
void nestrnn_status_free(nestrnn_status* status);

/* ---- Logging ---- */

/** Log levels, from the least severe. */
enum {
  NESTRNN_LOG_DEBUG = 0,  /**< Details for debugging. */
  NESTRNN_LOG_INFO = 1,   /**< Normal events, such as loading a model. */
  NESTRNN_LOG_WARNING = 2 /**< Likely mistakes, such as state that is not carried. */
};

/** Receives a log message. It is called by one thread at a time, and must not call nestrnn. */
typedef void (*nestrnn_log_callback)(void* user, int32_t level, const char* message);

/** Sends messages of at least `level` to `callback`. With a null callback, the default, they are
 * dropped. */
nestrnn_status* nestrnn_set_log_callback(nestrnn_log_callback callback, void* user, int32_t level);

/* ---- Tensors ---- */

/** A handle to an n-dimensional array, on the CPU or a GPU. */
typedef struct nestrnn_tensor nestrnn_tensor;

struct DLManagedTensor;
struct DLManagedTensorVersioned;

/** The types of a tensor's elements. */
enum {
  NESTRNN_DTYPE_FLOAT32 = 0,  /**< `float`. */
  NESTRNN_DTYPE_FLOAT64 = 1,  /**< `double`. */
  NESTRNN_DTYPE_FLOAT16 = 2,  /**< IEEE 754 half precision. */
  NESTRNN_DTYPE_BFLOAT16 = 3, /**< The top 16 bits of a `float`. */
  NESTRNN_DTYPE_INT32 = 4,    /**< `int32_t`. */
  NESTRNN_DTYPE_INT64 = 5,    /**< `int64_t`. */
  NESTRNN_DTYPE_BOOL = 6,     /**< A byte, which is 0 or 1. */
  NESTRNN_DTYPE_UINT8 = 7,    /**< `uint8_t`. */
  NESTRNN_DTYPE_INT8 = 8,     /**< `int8_t`. */
  NESTRNN_DTYPE_INT16 = 9     /**< `int16_t`. */
};

/** Where a tensor or a model is. */
enum {
  NESTRNN_DEVICE_CPU = 0, /**< The CPU. */
  NESTRNN_DEVICE_CUDA = 1 /**< GPU 0. GPU n is NESTRNN_DEVICE_CUDA + n. */
};

/** Wraps your own row-major memory, with no copy. The memory must outlive the tensor. */
nestrnn_status* nestrnn_tensor_borrow(void* data, int32_t dtype, const int64_t* shape, int32_t rank,
                                      int32_t device, nestrnn_tensor** tensor);

/** Makes a row-major copy on any device, and waits for it. */
nestrnn_status* nestrnn_tensor_copy(const nestrnn_tensor* original, int32_t device,
                                    nestrnn_tensor** copy);

/** Borrows the memory of `managed`. On success, nestrnn calls its deleter when done with it. */
nestrnn_status* nestrnn_tensor_from_dlpack(struct DLManagedTensor* managed,
                                           nestrnn_tensor** tensor);

/** Shares the tensor's memory, which you should only read, until you call the deleter. */
nestrnn_status* nestrnn_tensor_to_dlpack(const nestrnn_tensor* tensor,
                                         struct DLManagedTensor** managed);

/** Like nestrnn_tensor_from_dlpack(), for DLPack 1. nestrnn never writes a tensor that has the
 * read-only flag. */
nestrnn_status* nestrnn_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned* managed,
                                                     nestrnn_tensor** tensor);

/** Like nestrnn_tensor_to_dlpack(), for DLPack 1. It sets the read-only flag if you must not
 * write the memory. */
nestrnn_status* nestrnn_tensor_to_dlpack_versioned(const nestrnn_tensor* tensor,
                                                   struct DLManagedTensorVersioned** managed);

/** A tensor's memory and layout, from nestrnn_tensor_describe(). */
typedef struct nestrnn_tensor_info {
  size_t struct_size;     /**< Set it to the `sizeof` of this struct. */
  const void* data;       /**< The first element, on the tensor's device. */
  int32_t dtype;          /**< One of the NESTRNN_DTYPE constants. */
  int32_t device;         /**< NESTRNN_DEVICE_CPU, or NESTRNN_DEVICE_CUDA + n. */
  int32_t rank;           /**< The number of axes. */
  const int64_t* shape;   /**< The size of each axis. */
  const int64_t* strides; /**< Each axis's stride, in elements. Results are row-major. */
} nestrnn_tensor_info;

/** Fills `info`. Its pointers are valid until the tensor is freed, or receives another result. */
nestrnn_status* nestrnn_tensor_describe(const nestrnn_tensor* tensor, nestrnn_tensor_info* info);

/** Frees a tensor. Memory given to nestrnn_tensor_borrow() stays yours. */
void nestrnn_tensor_free(nestrnn_tensor* tensor);

/* ---- Models ---- */

/** A handle to a loaded, immutable model: see nestrnn::Model. */
typedef struct nestrnn_model nestrnn_model;

/** The framework that saved a file of weights. */
enum {
  NESTRNN_WEIGHTS_PYTORCH = 0, /**< A `state_dict()`. */
  NESTRNN_WEIGHTS_KERAS = 1    /**< The arrays of `get_weights()`. */
};

/** Activations for a file of weights. Zero means the default. */
enum {
  NESTRNN_ACTIVATION_TANH = 1,               /**< tanh(x). */
  NESTRNN_ACTIVATION_SIGMOID = 2,            /**< 1 / (1 + exp(-x)). */
  NESTRNN_ACTIVATION_RELU = 3,               /**< max(x, 0). */
  NESTRNN_ACTIVATION_SOFTSIGN = 4,           /**< x / (1 + abs(x)). */
  NESTRNN_ACTIVATION_LINEAR = 5,             /**< The identity. */
  NESTRNN_ACTIVATION_HARD_SIGMOID = 6,       /**< Keras 2's, with a slope of 0.2. */
  NESTRNN_ACTIVATION_HARD_SIGMOID_KERAS3 = 7 /**< Keras 3's, with a slope of 1/6. */
};

/** How the kernels hold weights: see nestrnn::Precision. */
enum {
  NESTRNN_PRECISION_FLOAT32 = 0, /**< Exact. */
  NESTRNN_PRECISION_FLOAT16 = 1, /**< Each weight is rounded to half precision. */
  NESTRNN_PRECISION_INT8 = 2,    /**< Quantised, with a scale for each output. CPU only. */
  NESTRNN_PRECISION_TF32 = 3     /**< Matmuls use tensor cores. GPU only. */
};

/** What a file may ask for. It mirrors nestrnn::Limits, except that zero means the default. */
typedef struct nestrnn_limits {
  size_t struct_size;       /**< Set it to the `sizeof` of this struct. */
  int64_t max_bytes;        /**< The memory of a file's tensors. */
  int64_t max_header_bytes; /**< The size of a safetensors header or an npz directory. */
  int64_t max_tensors;      /**< A file's arrays, or a graph's tensors, nodes and attributes. */
  int64_t max_depth;        /**< The nesting of subgraphs and function calls. */
  int64_t max_iterations;   /**< The iterations of a graph's loops in one call. */
  int64_t max_load_ms;      /**< The time that loading may take. */
  int64_t max_run_bytes;    /**< The memory of one call of a graph, for one stream. */
  int64_t max_operations;   /**< The multiply-adds of one call of a graph, for one stream. */
} nestrnn_limits;

/** How to load a model: see nestrnn::LoadOptions. */
typedef struct nestrnn_load_options {
  size_t struct_size;                   /**< Set it to the `sizeof` of this struct. */
  int32_t device;                       /**< NESTRNN_DEVICE_CPU, or NESTRNN_DEVICE_CUDA + n. */
  int32_t weights;                      /**< One of the NESTRNN_WEIGHTS constants. */
  const char* prefix;                   /**< Selects one module of a larger checkpoint. */
  int32_t activation;                   /**< A NESTRNN_ACTIVATION constant; tanh by default. */
  int32_t gate_activation;              /**< The gates' activation; sigmoid by default. */
  const char* const* state_inputs;      /**< The names of a graph's state inputs. */
  const char* const* state_outputs;     /**< The output that feeds each state input. */
  size_t state_count;                   /**< The number of state pairs. */
  const char* const* bound_names;       /**< Inputs that become constants, such as a sample rate. */
  nestrnn_tensor* const* bound_values;  /**< The value of each bound input. */
  size_t bound_count;                   /**< The number of bound inputs. */
  int32_t carry_state;                  /**< If nonzero, carries the state that a graph hides. */
  int32_t precision;                    /**< One of the NESTRNN_PRECISION constants. */
  const nestrnn_limits* limits;         /**< Limits on the file, or null for the defaults. */
  int32_t auto_state;                   /**< If nonzero, finds state pairs and carries the rest. */
  const char* const* time_axis_names;   /**< Inputs whose time axis is ambiguous. */
  const int32_t* time_axes;             /**< The time axis of each of those inputs. */
  size_t time_axis_count;               /**< The number of time axes. */
  const char* const* context_names;     /**< Inputs whose last values precede the next chunk. */
  const int64_t* context_sizes;         /**< How many values each of those inputs keeps. */
  size_t context_count;                 /**< The number of inputs with context. */
  const char* const* state_shape_names; /**< State inputs with unknown sizes. */
  const int64_t* const* state_shapes;   /**< The shape of each of those inputs. */
  const size_t* state_shape_ranks;      /**< The rank of each shape. */
  size_t state_shape_count;             /**< The number of shapes. */
  const char* embedding;                /**< The name of an `nn.Embedding` before the module. */
  const char* head;                     /**< The name of an `nn.Linear` after the module. */
  const int32_t* directions;            /**< Per Keras layer: 2 if Bidirectional, otherwise 1. */
  size_t direction_count;               /**< The length of `directions`. */
} nestrnn_load_options;

/** Loads an ONNX graph, or PyTorch or Keras weights from npz or safetensors. */
nestrnn_status* nestrnn_model_load(const char* path, const nestrnn_load_options* options,
                                   nestrnn_model** model);

/** Like nestrnn_model_load(), from the bytes of a file, which are not needed afterwards. A graph
 * can then have no external data. */
nestrnn_status* nestrnn_model_load_bytes(const void* bytes, size_t size,
                                         const nestrnn_load_options* options,
                                         nestrnn_model** model);

/** Frees a model's handle. Its sessions and streams stay usable. */
void nestrnn_model_free(nestrnn_model* model);

/** Which of a model's nests a leaf belongs to. */
enum {
  NESTRNN_ROLE_INPUT = 0,  /**< The inputs of a step. */
  NESTRNN_ROLE_OUTPUT = 1, /**< The outputs of a step. */
  NESTRNN_ROLE_STATE = 2   /**< The state that passes from step to step. */
};

/** A summary of a model, from nestrnn_model_describe(). */
typedef struct nestrnn_model_info {
  size_t struct_size;      /**< Set it to the `sizeof` of this struct. */
  const char* description; /**< Readable text, such as "LSTM, 2 layers, 40 features, 256 units". */
  const char* fingerprint; /**< A hash of the weights and of what they compute. */
  size_t input_count;      /**< The number of input leaves. */
  size_t output_count;     /**< The number of output leaves. */
  size_t state_count;      /**< The number of state leaves. */
} nestrnn_model_info;

/** One input, output or state tensor of a model, from nestrnn_model_leaf(). */
typedef struct nestrnn_leaf_info {
  size_t struct_size;   /**< Set it to the `sizeof` of this struct. */
  const char* name;     /**< Its name in files and requests, such as "state/0/h". */
  int32_t dtype;        /**< One of the NESTRNN_DTYPE constants. */
  int32_t rank;         /**< The number of axes. */
  const int64_t* shape; /**< For one step: [batch, ...], with -1 for a size that may vary. */
} nestrnn_leaf_info;

/** What a model's file says about itself: see nestrnn::ModelMetadata. Missing strings are empty. */
typedef struct nestrnn_metadata_info {
  size_t struct_size;                 /**< Set it to the `sizeof` of this struct. */
  const char* producer_name;          /**< The tool that wrote the file. */
  const char* producer_version;       /**< That tool's version. */
  const char* domain;                 /**< The model's namespace, such as "com.example". */
  int64_t model_version;              /**< The model's own version, or 0. */
  const char* doc_string;             /**< The model's documentation. */
  const char* graph_name;             /**< The name of the main graph. */
  const char* const* property_keys;   /**< The keys of the custom metadata, sorted. */
  const char* const* property_values; /**< The value of each key. */
  size_t property_count;              /**< The number of keys. */
} nestrnn_metadata_info;

/** Fills `info` with the file's metadata. Its pointers are valid until the model is freed. */
nestrnn_status* nestrnn_model_metadata(const nestrnn_model* model, nestrnn_metadata_info* info);

/** Fills `info` with a summary. Its pointers are valid until the model is freed. */
nestrnn_status* nestrnn_model_describe(const nestrnn_model* model, nestrnn_model_info* info);

/** Describes leaf `index` of the nest that a NESTRNN_ROLE constant selects. The pointers in
 * `info` are valid until the model is freed. */
nestrnn_status* nestrnn_model_leaf(const nestrnn_model* model, int32_t role, size_t index,
                                   nestrnn_leaf_info* info);

/** How the chunks of a graph with carried state relate to a whole sequence: see nestrnn::Timing. */
typedef struct nestrnn_timing_info {
  size_t struct_size;     /**< Set it to the `sizeof` of this struct. */
  int64_t chunk_multiple; /**< A chunk's steps must be a multiple of this. */
  int64_t delay;          /**< The steps of input that the model looks ahead. */
} nestrnn_timing_info;

/** The timing of one input or output: see nestrnn::OutputTiming. */
typedef struct nestrnn_leaf_timing_info {
  size_t struct_size; /**< Set it to the `sizeof` of this struct. */
  int32_t axis;       /**< The time axis, among the graph's own axes, or -1 if there is none. */
  int64_t delay;      /**< The leading elements to drop from the joined chunks; 0 for an input. */
  int64_t extra;      /**< The elements that the flush adds to the result; 0 for an input. */
} nestrnn_leaf_timing_info;

/** Fills `info` with the model's timing. */
nestrnn_status* nestrnn_model_timing(const nestrnn_model* model, nestrnn_timing_info* info);

/** Fills `info` with a leaf's timing. `role` is NESTRNN_ROLE_INPUT or NESTRNN_ROLE_OUTPUT. */
nestrnn_status* nestrnn_model_leaf_timing(const nestrnn_model* model, int32_t role, size_t index,
                                          nestrnn_leaf_timing_info* info);

/** Gives one message for each recurrence along time whose state is not carried, and so restarts
 * in every call. `sentence` is null for an index past the last, and is valid until the model is
 * freed. */
nestrnn_status* nestrnn_model_uncarried(const nestrnn_model* model, size_t index,
                                        const char** sentence);

/* ---- Running ---- */

/** What one call reads and writes. Each slot for a result may hold:
 * - null, to receive a new tensor, which you must free;
 * - a tensor that an earlier call put there, whose memory is then reused;
 * - a borrowed tensor of the right shape, which is written in place. */
typedef struct nestrnn_call {
  size_t struct_size;            /**< Set it to the `sizeof` of this struct. */
  nestrnn_tensor* const* inputs; /**< The input leaves, each [steps, batch, ...]. */
  size_t input_count;            /**< The number of input leaves. */
  const nestrnn_tensor* lengths; /**< int32 or int64 [batch], or null if no row is padded. */
  nestrnn_tensor** outputs;      /**< Slots for the results, each [steps, batch, ...]. */
  size_t output_count;           /**< The number of output leaves. */
} nestrnn_call;

/** Runs a model over whole sequences, for one caller at a time: see nestrnn::Session. */
typedef struct nestrnn_session nestrnn_session;

/** How calls run: see nestrnn::SessionOptions. */
typedef struct nestrnn_session_options {
  size_t struct_size;    /**< Set it to the `sizeof` of this struct. */
  int64_t threads;       /**< The most threads for a call, including the caller's; 1 by default. */
  void* cuda_stream;     /**< Your cudaStream_t, or null for one of the session's own. */
  int64_t time_limit_ms; /**< The longest that a call may take; no limit by default. */
} nestrnn_session_options;

/** Makes a session for a model. */
nestrnn_status* nestrnn_session_create(const nestrnn_model* model,
                                       const nestrnn_session_options* options,
                                       nestrnn_session** session);

/** Frees a session and its scratch memory. */
void nestrnn_session_free(nestrnn_session* session);

/** Runs all the steps of a call. `state` holds the initial state, each leaf [batch, ...], and
 * receives the final state like the slots of nestrnn_call. A null leaf starts from the model's
 * initial value: zeros, unless a graph has its own. With a `state_count` of 0, all leaves start
 * from those values, and the final state is dropped. */
nestrnn_status* nestrnn_session_run(nestrnn_session* session, const nestrnn_call* call,
                                    nestrnn_tensor** state, size_t state_count);

/* ---- Streams ---- */

/** The state of many live streams of one model: see nestrnn::Streams. */
typedef struct nestrnn_streams nestrnn_streams;

/** The capacity of a table, and how its streams start and expire: see nestrnn::StreamsOptions. */
typedef struct nestrnn_streams_options {
  size_t struct_size;      /**< Set it to the `sizeof` of this struct. */
  int64_t capacity;        /**< The most streams that may be open; 10,000 by default. */
  int64_t idle_timeout_ms; /**< Closes a stream that is idle this long; never by default. */
  /** What a stream starts from, which is copied. Each leaf is [1, ...], or null for the model's
   * initial value. */
  nestrnn_tensor* const* initial_state;
  size_t initial_state_count; /**< The number of state leaves, or 0. */
  /** A file that `nestrnn tune` wrote, instead of `initial_state`. */
  const char* initial_state_path;
  const nestrnn_session_options* session; /**< How batches run, or null for the defaults. */
  const nestrnn_limits* limits; /**< Limits on the initial state's file, and on imported state. */
  int32_t reject_nan;           /**< If nonzero, a call that would put NaN into a state fails. */
} nestrnn_streams_options;

/** Makes an empty table of streams. It refuses a bidirectional model. */
nestrnn_status* nestrnn_streams_create(const nestrnn_model* model,
                                       const nestrnn_streams_options* options,
                                       nestrnn_streams** streams);

/** Frees a table's handle. Its batchers stay usable. */
void nestrnn_streams_free(nestrnn_streams* streams);

/** Opens a stream at the initial state. It fails if the id is open already, or the table is
 * full. */
nestrnn_status* nestrnn_streams_open(nestrnn_streams* streams, uint64_t id);

/** Closes a stream, and drops its state. */
nestrnn_status* nestrnn_streams_close(nestrnn_streams* streams, uint64_t id);

/** Returns a stream to the initial state. */
nestrnn_status* nestrnn_streams_reset(nestrnn_streams* streams, uint64_t id);

/** Opens the stream `copy` with the present state of `original`. */
nestrnn_status* nestrnn_streams_fork(nestrnn_streams* streams, uint64_t original, uint64_t copy);

/** Sets `is_open` to 1 if a stream with this id is open, and otherwise to 0. */
nestrnn_status* nestrnn_streams_contains(const nestrnn_streams* streams, uint64_t id,
                                         int32_t* is_open);

/** Counts the open streams whose state holds NaN. */
nestrnn_status* nestrnn_streams_count_nan(const nestrnn_streams* streams, size_t* count);

/** Receives the ids of the streams that a call listed, closed or opened. Pass null to ignore
 * them. */
typedef struct nestrnn_ids {
  size_t struct_size; /**< Set it to the `sizeof` of this struct. */
  uint64_t* ids;      /**< Your array, which receives the first `room` ids. */
  size_t room;        /**< The length of your array. */
  size_t count;       /**< Receives the total number of ids, which may exceed `room`. */
} nestrnn_ids;

/** Lists the open streams, with the one that has been idle longest first. */
nestrnn_status* nestrnn_streams_list(const nestrnn_streams* streams, nestrnn_ids* open);

/** Closes the streams that have been idle for at least `idle_ms`, and lists them, longest idle
 * first. */
nestrnn_status* nestrnn_streams_expire(nestrnn_streams* streams, int64_t idle_ms,
                                       nestrnn_ids* closed);

/** Advances distinct streams as one batch. Row b of the call is the next chunk of stream ids[b]. */
nestrnn_status* nestrnn_streams_step(nestrnn_streams* streams, const uint64_t* ids, size_t id_count,
                                     const nestrnn_call* call);

/** Steps the last chunks, and closes the streams. A model with a delay is flushed: each row of
 * the outputs has ceil(delay / steps in a call) more calls than that row of the inputs. */
nestrnn_status* nestrnn_streams_finish(nestrnn_streams* streams, const uint64_t* ids,
                                       size_t id_count, const nestrnn_call* call);

/** Copies the state of these streams to a safetensors file in memory. They stay open. Free
 * `bytes` with nestrnn_bytes_free(). */
nestrnn_status* nestrnn_streams_export(const nestrnn_streams* streams, const uint64_t* ids,
                                       size_t id_count, void** bytes, size_t* size);

/** Like nestrnn_streams_export(), for all open streams. */
nestrnn_status* nestrnn_streams_export_all(const nestrnn_streams* streams, void** bytes,
                                           size_t* size);

/** Exports the streams and closes them, so that no chunk can run in between. */
nestrnn_status* nestrnn_streams_export_and_close(nestrnn_streams* streams, const uint64_t* ids,
                                                 size_t id_count, void** bytes, size_t* size);

/** Frees the bytes of an export. */
void nestrnn_bytes_free(void* bytes);

/** Opens the exported streams under their own ids, or on failure opens none. */
nestrnn_status* nestrnn_streams_import(nestrnn_streams* streams, const void* bytes, size_t size,
                                       nestrnn_ids* opened);

/* ---- The batcher ---- */

/** Gathers chunks from any threads into batches, on its own thread: see nestrnn::Batcher. */
typedef struct nestrnn_batcher nestrnn_batcher;

/** Limits on batches and the queue: see nestrnn::BatcherOptions. */
typedef struct nestrnn_batcher_options {
  size_t struct_size;  /**< Set it to the `sizeof` of this struct. */
  int64_t max_batch;   /**< The most chunks in one batch; 64 by default. */
  int64_t max_wait_us; /**< How long a chunk may wait for a fuller batch. */
  int64_t max_queue;   /**< The most chunks that may be queued; 4,096 by default. */
} nestrnn_batcher_options;

/** Starts a batcher, which runs batches on `streams`. */
nestrnn_status* nestrnn_batcher_create(nestrnn_streams* streams,
                                       const nestrnn_batcher_options* options,
                                       nestrnn_batcher** batcher);

/** Refuses new chunks, and returns when every queued chunk has been run and answered. */
nestrnn_status* nestrnn_batcher_shutdown(nestrnn_batcher* batcher);

/** Shuts down as nestrnn_batcher_shutdown() does, and frees the batcher. */
void nestrnn_batcher_free(nestrnn_batcher* batcher);

/** The next steps of one stream. */
typedef struct nestrnn_chunk {
  size_t struct_size;            /**< Set it to the `sizeof` of this struct. */
  uint64_t stream;               /**< The stream's id. */
  nestrnn_tensor* const* inputs; /**< Each [steps, ...]. You may change them once submitted. */
  size_t input_count;            /**< The number of input leaves. */
  int32_t starts;                /**< If nonzero, opens or resets the stream first. */
  int32_t ends; /**< If nonzero, closes it afterwards, like nestrnn_streams_finish(). */
} nestrnn_chunk;

/** The result of a chunk. It is valid only until the callback returns: keep an output with
 * nestrnn_tensor_copy(). */
typedef struct nestrnn_answer {
  size_t struct_size;                   /**< Set it to the `sizeof` of this struct. */
  uint64_t stream;                      /**< The stream's id. */
  const nestrnn_status* status;         /**< The error, or null for success. */
  const nestrnn_tensor* const* outputs; /**< Each [steps, ...]; none after a failure. */
  size_t output_count;                  /**< The number of output leaves. */
} nestrnn_answer;

/** Receives a chunk's answer. It runs on the batcher's thread, or on the thread that cancels, so
 * it should be quick. */
typedef void (*nestrnn_chunk_callback)(void* user, const nestrnn_answer* answer);

/** Queues a chunk. The callback is called once if this succeeds, and never if it fails. */
nestrnn_status* nestrnn_batcher_submit(nestrnn_batcher* batcher, const nestrnn_chunk* chunk,
                                       nestrnn_chunk_callback callback, void* user);

/** Fails the stream's queued chunks with NESTRNN_ERROR_CANCELLED. `count`, which may be null,
 * receives their number. */
nestrnn_status* nestrnn_batcher_cancel(nestrnn_batcher* batcher, uint64_t stream, size_t* count);

/** Totals since the batcher was made, except for `queue_depth`. */
typedef struct nestrnn_batcher_counters {
  size_t struct_size;  /**< Set it to the `sizeof` of this struct. */
  int64_t queue_depth; /**< The chunks that are queued now. */
  int64_t refused;     /**< Chunks refused because of a full queue or a shutdown. */
  int64_t succeeded;   /**< Chunks answered with an output. */
  int64_t failed;      /**< Chunks whose run ended in an error. */
  int64_t cancelled;   /**< Chunks withdrawn by nestrnn_batcher_cancel(). */
  int64_t batches;     /**< The runs of the model that succeeded. */
  /** A histogram of the time from submission to answer. Bucket i counts the chunks that took
   * under 2^i microseconds and fit no earlier bucket; the last takes all the rest. */
  int64_t latency_buckets[26];
  int64_t total_latency_ns; /**< The sum of the latencies in the histogram. */
} nestrnn_batcher_counters;

/** Fills `counters` with a snapshot. */
nestrnn_status* nestrnn_batcher_describe(const nestrnn_batcher* batcher,
                                         nestrnn_batcher_counters* counters);

#ifdef __cplusplus
}
#endif
/** @} */
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
