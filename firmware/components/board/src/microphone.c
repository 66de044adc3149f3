/* The PDM microphone, on I2S port 0: the only one that converts PDM to PCM. */
#include "board_config.h"
#include "capture.h"
#include "driver/i2s_pdm.h"
#include "esp_attr.h"

/* A read consumes one whole DMA buffer, because the driver silently drops the remainder of a
 * partly read buffer when its queue is nearly full. */
#define BLOCK_SAMPLES MAX_BLOCK_VALUES
#define DMA_BUFFER_COUNT 6
#define READ_TIMEOUT_MS 200

static i2s_chan_handle_t channel;
static volatile uint32_t overrun_count;
static uint32_t reported_overrun_count;

static bool IRAM_ATTR count_overrun(i2s_chan_handle_t source, i2s_event_data_t *event,
                                    void *context) {
    overrun_count++;
    return false;
}

static const char *start_capture(const tinyml_sensor *sensor) {
    if (!HAS_MICROPHONE) return "this board has no microphone";
    i2s_chan_config_t channel_config = I2S_CHANNEL_DEFAULT_CONFIG(I2S_NUM_0, I2S_ROLE_MASTER);
    channel_config.dma_frame_num = BLOCK_SAMPLES;
    channel_config.dma_desc_num = DMA_BUFFER_COUNT;
    const i2s_pdm_rx_config_t pdm_config = {
        .clk_cfg = I2S_PDM_RX_CLK_DEFAULT_CONFIG(sensor->rate_hz),
        .slot_cfg = I2S_PDM_RX_SLOT_DEFAULT_CONFIG(I2S_DATA_BIT_WIDTH_16BIT, I2S_SLOT_MODE_MONO),
        .gpio_cfg = {.clk = PIN_MICROPHONE_CLOCK, .din = PIN_MICROPHONE_DATA},
    };
    const i2s_event_callbacks_t callbacks = {.on_recv_q_ovf = count_overrun};
    if (i2s_new_channel(&channel_config, NULL, &channel) ||
        i2s_channel_init_pdm_rx_mode(channel, &pdm_config) ||
        i2s_channel_register_event_callback(channel, &callbacks, NULL) ||
        i2s_channel_enable(channel)) {
        return "cannot start the microphone: I2S port 0 is in use, or rejected the task's rate_hz";
    }
    return NULL;
}

static bool read_block(int16_t *samples, uint32_t *position) {
    size_t byte_count = BLOCK_SAMPLES * sizeof *samples;
    bool succeeded = !i2s_channel_read(channel, samples, byte_count, &byte_count, READ_TIMEOUT_MS);
    uint32_t new_overrun_count = overrun_count - reported_overrun_count;
    reported_overrun_count += new_overrun_count;
    *position += new_overrun_count * BLOCK_SAMPLES;
    return succeeded;
}

static void stop_capture(void) {
    if (!channel) return;
    i2s_channel_disable(channel);
    i2s_del_channel(channel);
    channel = NULL;
}

const capture_source microphone_source = {
    .name = "microphone",
    .block_length = BLOCK_SAMPLES,
    .start_capture = start_capture,
    .read_block = read_block,
    .stop_capture = stop_capture,
    .timeout_error = "timed out waiting for I2S samples from the microphone",
};
