/* Steps two live streams as one batch, moves one to another table, and continues it there.
 *
 *   nestrnn_example_streams lstm.safetensors
 */
#include <nestrnn.h>
#include <stdio.h>
#include <stdlib.h>

static void check(nestrnn_status* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", nestrnn_status_message(status));
  nestrnn_status_free(status);
  exit(EXIT_FAILURE);
}

/* Gives each of these streams a frame of one value, and returns the first stream's first output. */
static float step(nestrnn_streams* streams, const uint64_t* ids, int64_t count, int64_t features,
                  float value) {
  float* frames = malloc(sizeof(float) * count * features);
  if (frames == NULL) exit(EXIT_FAILURE);
  for (int64_t i = 0; i < count * features; ++i) frames[i] = value;

  const int64_t shape[] = {1, count, features};
  nestrnn_tensor* input = NULL;
  nestrnn_tensor* output = NULL; /* a real host keeps both, and then a step allocates nothing */
  check(nestrnn_tensor_borrow(frames, NESTRNN_DTYPE_FLOAT32, shape, 3, NESTRNN_DEVICE_CPU, &input));
  const nestrnn_call call = {.struct_size = sizeof call,
                             .inputs = &input,
                             .input_count = 1,
                             .outputs = &output,
                             .output_count = 1};
  check(nestrnn_streams_step(streams, ids, count, &call));

  nestrnn_tensor_info result = {.struct_size = sizeof result};
  check(nestrnn_tensor_describe(output, &result));
  const float first = *(const float*)result.data;
  nestrnn_tensor_free(output);
  nestrnn_tensor_free(input);
  free(frames);
  return first;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s WEIGHTS\n", argv[0]);
    return 2;
  }
  nestrnn_model* model = NULL;
  nestrnn_leaf_info input = {.struct_size = sizeof input};
  check(nestrnn_model_load(argv[1], NULL, &model));
  check(nestrnn_model_leaf(model, NESTRNN_ROLE_INPUT, 0, &input));
  const int64_t features = input.shape[1];

  const uint64_t ids[] = {7, 8};
  nestrnn_streams* here = NULL;
  check(nestrnn_streams_create(model, NULL, &here));
  check(nestrnn_streams_open(here, ids[0]));
  check(nestrnn_streams_open(here, ids[1]));
  step(here, ids, 2, features, 0.5F);

  void* bytes = NULL;
  size_t size = 0;
  nestrnn_streams* there = NULL;
  check(nestrnn_streams_export(here, ids, 1, &bytes, &size));
  check(nestrnn_streams_create(model, NULL, &there));
  check(nestrnn_streams_import(there, bytes, size, NULL));
  nestrnn_bytes_free(bytes);

  const float stayed = step(here, ids, 2, features, -1);
  const float moved = step(there, ids, 1, features, -1);
  printf("nestrnn %s: stream 7 gives %.9g where it was, and %.9g where it moved to\n",
         nestrnn_version(), stayed, moved);

  nestrnn_streams_free(there);
  nestrnn_streams_free(here);
  nestrnn_model_free(model);
  return stayed == moved ? EXIT_SUCCESS : EXIT_FAILURE;
}
