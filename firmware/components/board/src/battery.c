/* Measures the battery voltage through a divider, using the ADC's factory calibration. */
#include "board_config.h"
#include "esp_adc/adc_cali_scheme.h"
#include "esp_adc/adc_oneshot.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"

#define READING_COUNT 16
#define READING_INTERVAL_MS 2 /* lets the pin recover behind the divider's high impedance */
#define ATTENUATION ADC_ATTEN_DB_12

static bool read_mean_voltage(adc_oneshot_unit_handle_t adc, adc_cali_handle_t curve,
                              adc_channel_t channel, int *millivolts) {
    const adc_oneshot_chan_cfg_t channel_config = {.atten = ATTENUATION};
    if (adc_oneshot_config_channel(adc, channel, &channel_config)) return false;
    int sum = 0;
    for (int i = 0; i < READING_COUNT; i++) {
        int reading;
        vTaskDelay(pdMS_TO_TICKS(READING_INTERVAL_MS));
        if (adc_oneshot_get_calibrated_result(adc, curve, channel, &reading)) return false;
        sum += reading;
    }
    *millivolts = sum / READING_COUNT;
    return true;
}

const char *board_battery(int *millivolts) {
    if (PIN_BATTERY < 0) return "this board has no battery pin";
    adc_unit_t unit;
    adc_channel_t channel;
    adc_oneshot_unit_handle_t adc;
    if (adc_oneshot_io_to_channel(PIN_BATTERY, &unit, &channel) ||
        adc_oneshot_new_unit(&(adc_oneshot_unit_init_cfg_t){.unit_id = unit}, &adc)) {
        return "PIN_BATTERY has no ADC channel, or its ADC is in use";
    }

    const char *error = "the ADC has no factory calibration";
    adc_cali_handle_t curve;
    const adc_cali_curve_fitting_config_t curve_config = {
        .unit_id = unit, .chan = channel, .atten = ATTENUATION};
    if (!adc_cali_create_scheme_curve_fitting(&curve_config, &curve)) {
        error = read_mean_voltage(adc, curve, channel, millivolts) ? NULL : "the ADC read failed";
        adc_cali_delete_scheme_curve_fitting(curve);
    }
    adc_oneshot_del_unit(adc);
    if (!error) *millivolts += *millivolts * BATTERY_UPPER_KOHM / BATTERY_LOWER_KOHM;
    return error;
}
