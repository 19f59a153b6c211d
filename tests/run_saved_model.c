/* Runs a SavedModel through TensorFlow's C library, as the server does, with no Python.
 *
 *   run_saved_model DIRECTORY INPUT_OP IMAGE OUTPUT_OP INDEX [OUTPUT_OP INDEX ...]
 *
 * Writes each output's bytes to the files 0, 1, ... A zero byte follows each string but the last.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

#define MAX_OUTPUTS 8

/* Resolves TF_name in LIBRARY at run time, because linking against it takes many seconds. */
#define TF(name) ((__typeof__(&TF_##name))dlsym(library, "TF_" #name))
static void *library;

static void require(int condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static TF_Output find_output(TF_Graph *graph, const char *name, int index) {
  TF_Operation *operation = TF(GraphOperationByName)(graph, name);
  require(operation != NULL, "The graph has no such op.");
  return (TF_Output){operation, index};
}

static TF_Tensor *read_input_batch(const char *path) {
  static char bytes[1 << 24];
  FILE *file = fopen(path, "rb");
  require(file != NULL, "Cannot open the image file.");
  size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);

  TF_Tensor *batch = TF(AllocateTensor)(TF_STRING, (int64_t[]){1}, 1, sizeof(TF_TString));
  TF(StringInit)(TF(TensorData)(batch));
  TF(StringCopy)(TF(TensorData)(batch), bytes, size);
  return batch;
}

static void write_output(TF_Tensor *tensor, int index) {
  FILE *file = fopen((char[]){'0' + index, 0}, "wb");
  require(file != NULL, "Cannot create an output file.");
  if (TF(TensorType)(tensor) == TF_STRING) {
    TF_TString *strings = TF(TensorData)(tensor);
    for (int64_t i = 0; i < TF(TensorElementCount)(tensor); i++) {
      if (i) fputc(0, file);
      fwrite(TF(StringGetDataPointer)(&strings[i]), 1, TF(StringGetSize)(&strings[i]), file);
    }
  } else {
    fwrite(TF(TensorData)(tensor), 1, TF(TensorByteSize)(tensor), file);
  }
  fclose(file);
}

int main(int argc, char **argv) {
  int count = (argc - 4) / 2;
  require(count > 0 && count <= MAX_OUTPUTS, "Expected DIRECTORY INPUT_OP IMAGE and 1 to 8 outputs.");
  library = dlopen(LIBRARY, RTLD_LAZY | RTLD_GLOBAL);
  if (!library) require(0, dlerror());

  TF_Status *status = TF(NewStatus)();
  TF_Graph *graph = TF(NewGraph)();
  const char *tag = "serve";
  TF_Session *session = TF(LoadSessionFromSavedModel)(TF(NewSessionOptions)(), NULL, argv[1],
                                                      &tag, 1, graph, NULL, status);
  require(TF(GetCode)(status) == TF_OK, TF(Message)(status));

  TF_Output input = find_output(graph, argv[2], 0), outputs[MAX_OUTPUTS];
  for (int i = 0; i < count; i++) outputs[i] = find_output(graph, argv[4 + 2 * i], atoi(argv[5 + 2 * i]));
  TF_Tensor *batch = read_input_batch(argv[3]), *results[MAX_OUTPUTS];
  TF(SessionRun)(session, NULL, &input, &batch, 1, outputs, results, count, NULL, 0, NULL, status);
  require(TF(GetCode)(status) == TF_OK, TF(Message)(status));

  for (int i = 0; i < count; i++) write_output(results[i], i);
  return 0;
}
