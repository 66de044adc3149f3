/* Runs the task's model on TensorFlow Lite Micro, instead of the generated model.c. */
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "model_data.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

extern "C" {
#include "task.h"
}

#define SYMBOL(suffix) TINYML_TASK_SYMBOL(TINYML_TASK, suffix)

namespace {

constexpr int feature_count = SYMBOL(tflite_features), output_count = SYMBOL(tflite_outputs);
constexpr int window_length = SYMBOL(tflite_window), stride = SYMBOL(tflite_stride);
constexpr int arena_bytes = SYMBOL(tflite_arena_bytes);

/* Returns null if allocation fails, which then makes the golden vectors fail. */
tflite::MicroInterpreter *create_interpreter() {
    static tflite::MicroMutableOpResolver<SYMBOL(tflite_operator_count)> resolver;
    SYMBOL(tflite_add_operators)(resolver);
    auto *arena = static_cast<uint8_t *>(malloc(arena_bytes));
    if (arena) {
        static tflite::MicroInterpreter interpreter(tflite::GetModel(SYMBOL(model_data)), resolver,
                                                    arena, arena_bytes);
        if (interpreter.AllocateTensors() == kTfLiteOk) return &interpreter;
    }
    printf("error: TensorFlow Lite Micro cannot allocate its tensors in %d bytes\n", arena_bytes);
    return nullptr;
}

void run_model(const tinyml_kernels *, int8_t *, const int8_t *column, int8_t *output,
               int32_t tick) {
    static tflite::MicroInterpreter *interpreter = create_interpreter();
    static int8_t window[window_length * feature_count]; /* the interpreter overwrites its input */
    memmove(window, window + feature_count, sizeof window - feature_count);
    memcpy(window + sizeof window - feature_count, column, feature_count);
    if (!interpreter || tick + 1 < window_length || (tick + 1 - window_length) % stride) return;
    memcpy(interpreter->input(0)->data.int8, window, sizeof window);
    if (interpreter->Invoke() == kTfLiteOk) {
        memcpy(output, interpreter->output(0)->data.int8, output_count);
    }
}

} // namespace

const tinyml_model SYMBOL(model) = {
    run_model, nullptr, 0, feature_count, output_count, window_length, stride, stride,
    SYMBOL(tflite_rest),
};
