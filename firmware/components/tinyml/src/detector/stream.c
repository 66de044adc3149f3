#include "tinyml/stream.h"

#include <string.h>

void tinyml_stream_start(tinyml_stream *stream) {
    const tinyml_model *model = stream->model;
    memset(stream->column, model->input_zero_point, model->feature_count);
    stream->tick = 0;
    for (int32_t n = model->window_length; n > 0; n--) {
        tinyml_stream_push_column(stream, stream->column);
    }
}

const int8_t *tinyml_stream_push_column(tinyml_stream *stream, const int8_t *column) {
    const tinyml_model *model = stream->model;
    model->run(stream->kernels, stream->arena, column, stream->output, stream->tick++);
    int32_t phase = stream->tick - model->window_length; /* negative until the window is full */
    if (phase == model->cycle_length) stream->tick = model->window_length;
    return phase < 0 || phase % model->stride ? NULL : stream->output;
}
