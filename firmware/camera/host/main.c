/* Host entry point of the camera learner. Standard input and output are the serial port. */
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "access_point.h"
#include "app.h"
#include "board.h"
#include "platform.h"

#define USAGE "usage: %s --picture PPM --flash FILE [--port N]\n"

camera_host_options options;
pthread_mutex_t app_mutex = PTHREAD_MUTEX_INITIALIZER;

uint32_t board_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000);
}

size_t board_receive(char *bytes, size_t capacity) {
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) < 1) return 0;
    ssize_t byte_count = read(STDIN_FILENO, bytes, capacity);
    return byte_count < 0 ? 0 : (size_t)byte_count;
}

void device_light(int led_index) {
    printf(led_index < 0 ? "LEDs off\n" : "LED D%d on\n", led_index);
}

void device_secret(uint8_t *bytes, size_t byte_count) {
    if (getentropy(bytes, byte_count)) abort();
}

uint32_t board_random(void) {
    uint32_t value;
    device_secret((uint8_t *)&value, sizeof value);
    return value;
}

static bool parse_arguments(int argc, char **argv) {
    static const struct option OPTIONS[] = {
        {"picture", 1, 0, 'i'}, {"flash", 1, 0, 'f'}, {"port", 1, 0, 'p'}, {0}};
    for (int option; (option = getopt_long(argc, argv, "", OPTIONS, NULL)) != -1;) {
        switch (option) {
        case 'i': options.image_path = optarg; break;
        case 'f': options.flash_path = optarg; break;
        case 'p': options.port = atoi(optarg); break;
        default: return false;
        }
    }
    bool is_valid_port = options.port >= 0 && options.port <= UINT16_MAX;
    return optind == argc && options.image_path && options.flash_path && is_valid_port;
}

int main(int argc, char **argv) {
    if (!parse_arguments(argc, argv)) {
        fprintf(stderr, USAGE, argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    signal(SIGPIPE, SIG_IGN); /* A browser may disconnect at any time. */
    signal(SIGTTIN, SIG_IGN); /* A background job must not be stopped for reading its terminal. */
    const char *error = flash_map_file();
    if (error || (error = app_start()) || (error = access_point_start_server())) {
        fprintf(stderr, "error: %s\n", error);
        return EXIT_FAILURE;
    }
    for (;;) {
        uint32_t start_ms = board_ms();
        pthread_mutex_lock(&app_mutex);
        app_run_step();
        pthread_mutex_unlock(&app_mutex);
        uint32_t elapsed_ms = board_ms() - start_ms;
        poll(NULL, 0, elapsed_ms < APP_STEP_MS ? (int)(APP_STEP_MS - elapsed_ms) : 1);
    }
}
