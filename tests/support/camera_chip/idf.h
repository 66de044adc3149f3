/* The declarations of ESP-IDF and esp32-camera that firmware/camera/main/esp32s3 uses. The files
 * in this directory define them, with the behavior that they have in ESP-IDF 6.1.1. */
#ifndef IDF_H
#define IDF_H

#include <assert.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

typedef int esp_err_t;
enum { ESP_OK = 0, ESP_FAIL = -1, ESP_ERR_NO_MEM = 0x101, ESP_ERR_TIMEOUT = 0x107 };
#define ESP_ERROR_CHECK(call) assert((call) == ESP_OK)
const char *esp_err_to_name(esp_err_t error);

#undef strlcpy /* Only recent versions of glibc have it. */
#define strlcpy copy_string
size_t copy_string(char *destination, const char *source, size_t capacity);

/* ---- FreeRTOS, with ticks of 1 ms ---- */
typedef int BaseType_t;
typedef uint32_t TickType_t;
typedef pthread_mutex_t StaticSemaphore_t, *SemaphoreHandle_t;
enum { pdPASS = 1 };
#define pdMS_TO_TICKS(ms) (ms)
#define xSemaphoreCreateMutexStatic(storage) (pthread_mutex_init(storage, NULL), storage)
#define xSemaphoreTake(mutex, ticks) pthread_mutex_lock(mutex)
#define xSemaphoreGive(mutex) pthread_mutex_unlock(mutex)
TickType_t xTaskGetTickCount(void);
void vTaskDelay(TickType_t ticks);
BaseType_t xTaskDelayUntil(TickType_t *last_wake_ticks, TickType_t period_ticks);
BaseType_t xTaskCreatePinnedToCore(void run(void *), const char *name, int stack_bytes,
                                   void *argument, int priority, void *handle, int core);

/* ---- GPIO ---- */
typedef int gpio_num_t;
typedef struct {
    enum { GPIO_MODE_OUTPUT = 2 } mode;
    uint64_t pin_bit_mask;
} gpio_config_t;
esp_err_t gpio_config(const gpio_config_t *config);
esp_err_t gpio_set_level(gpio_num_t pin, uint32_t level);

/* ---- Camera ---- */
enum { LEDC_TIMER_0, LEDC_CHANNEL_0, PIXFORMAT_RGB565, FRAMESIZE_QVGA };
enum { CAMERA_FB_IN_PSRAM, CAMERA_GRAB_LATEST };
typedef struct {
    int pin_pwdn, pin_reset, pin_xclk, pin_sccb_sda, pin_sccb_scl, pin_vsync, pin_href, pin_pclk;
    int pin_d0, pin_d1, pin_d2, pin_d3, pin_d4, pin_d5, pin_d6, pin_d7, xclk_freq_hz;
    int ledc_timer, ledc_channel, pixel_format, frame_size, fb_count, fb_location, grab_mode;
} camera_config_t;
typedef struct {
    uint8_t *buf;
    size_t len, width, height;
} camera_fb_t;
esp_err_t esp_camera_init(const camera_config_t *config);
camera_fb_t *esp_camera_fb_get(void);
void esp_camera_fb_return(camera_fb_t *frame);
bool esp_camera_available_frames(void);
bool frame2jpg(camera_fb_t *frame, uint8_t quality, uint8_t **jpeg, size_t *jpeg_bytes);

/* ---- Flash ---- */
enum { ESP_PARTITION_TYPE_DATA = 1, ESP_PARTITION_SUBTYPE_ANY = 0xFF };
typedef struct esp_partition esp_partition_t;
const esp_partition_t *esp_partition_find_first(int type, int subtype, const char *label);
esp_err_t esp_partition_erase_range(const esp_partition_t *partition, size_t offset, size_t size);
esp_err_t esp_partition_write(const esp_partition_t *partition, size_t offset, const void *bytes,
                              size_t size);
esp_err_t esp_partition_read(const esp_partition_t *partition, size_t offset, void *bytes,
                             size_t size);

/* ---- Wi-Fi and random numbers ---- */
enum { WIFI_IF_AP = 1, WIFI_MODE_AP, WIFI_AUTH_WPA2_PSK };
typedef struct {
    struct {
        uint8_t ssid[32], password[64], channel, authmode, max_connection;
    } ap;
} wifi_config_t;
typedef int wifi_init_config_t;
#define WIFI_INIT_CONFIG_DEFAULT() 0
esp_err_t esp_netif_init(void);
esp_err_t esp_event_loop_create_default(void);
void *esp_netif_create_default_wifi_ap(void);
esp_err_t esp_wifi_init(const wifi_init_config_t *config);
esp_err_t esp_wifi_set_mode(int mode);
esp_err_t esp_wifi_set_config(int interface, wifi_config_t *config);
esp_err_t esp_wifi_start(void);
void bootloader_random_enable(void);
void bootloader_random_disable(void);
void esp_fill_random(void *bytes, size_t byte_count);

/* ---- HTTP server ---- */
enum { HTTP_GET = 1, HTTP_POST = 3 };
#define HTTPD_200 "200 OK"
typedef void *httpd_handle_t;
typedef bool httpd_uri_matcher(const char *pattern, const char *uri, size_t length);
typedef struct {
    int method;
    char uri[513];
    size_t content_len;
} httpd_req_t;
typedef struct {
    int stack_size, core_id;
    bool lru_purge_enable;
    httpd_uri_matcher *uri_match_fn;
} httpd_config_t;
#define HTTPD_DEFAULT_CONFIG() {.stack_size = 4096}
typedef struct {
    const char *uri;
    int method;
    esp_err_t (*handler)(httpd_req_t *request);
} httpd_uri_t;
httpd_uri_matcher httpd_uri_match_wildcard;
esp_err_t httpd_start(httpd_handle_t *server, const httpd_config_t *config);
esp_err_t httpd_register_uri_handler(httpd_handle_t server, const httpd_uri_t *route);
esp_err_t httpd_req_get_hdr_value_str(httpd_req_t *request, const char *name, char *value,
                                      size_t capacity);
int httpd_req_recv(httpd_req_t *request, char *bytes, size_t capacity);
esp_err_t httpd_resp_set_hdr(httpd_req_t *request, const char *name, const char *value);
esp_err_t httpd_resp_set_status(httpd_req_t *request, const char *status);
esp_err_t httpd_resp_set_type(httpd_req_t *request, const char *content_type);
esp_err_t httpd_resp_send(httpd_req_t *request, const char *body, ssize_t body_bytes);
#define httpd_resp_sendstr(request, body) httpd_resp_send(request, body, (ssize_t)strlen(body))

#endif
