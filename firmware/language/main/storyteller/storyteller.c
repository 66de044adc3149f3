/* Generates stories on the console and the display. */
#include <stdlib.h>
#include <string.h>

#include "app.h"
#include "model_loader.h"
#include "text_pager.h"
#include "view.h"

#define LONG_SUMMARY_COLUMN_COUNT 26

static app_settings settings;
static language_sampling_params sampling;
static bool is_seed_fixed, is_story_active;
static uint32_t max_token_count = 512;
static char prompt[BOARD_LONGEST_LINE];

/* These describe the latest story. */
static language_sampling_params story_sampling;
static uint32_t step_count;
static uint64_t cycle_count;

static void print_text(const char *text) {
    board_send(text, strlen(text));
    pager_append_text(text);
}

static unsigned long get_token_count(void) {
    return language_get_generated_token_count(model_generator);
}

/* Includes the prompt's tokens, and excludes time spent on the console and the display. */
static double compute_tokens_per_second(void) {
    return cycle_count ? step_count * (double)settings.cycle_rate_hz / (double)cycle_count : 0;
}

static void finish_story(void) {
    if (!is_story_active) return;
    is_story_active = false;
    console_print_line("\n[%lu tokens at %.1f a second; temperature %g, top-p %g, seed %lu]",
                       get_token_count(), compute_tokens_per_second(),
                       (double)story_sampling.temperature, (double)story_sampling.top_p,
                       (unsigned long)story_sampling.seed);
}

static const char *start_story(const char *new_prompt) {
    finish_story();
    story_sampling = sampling;
    if (!is_seed_fixed) story_sampling.seed = board_random();
    const char *error = language_start_generation(model_generator, new_prompt, story_sampling);
    if (error) return error;
    memmove(prompt, new_prompt, strlen(new_prompt) + 1);
    is_story_active = true;
    cycle_count = step_count = 0;
    pager_clear_text();
    print_text(prompt);
    return NULL;
}

static void run_step(void) {
    if (!is_story_active) return;
    uint32_t start_cycles = board_cycles();
    const char *text = language_generate_text(model_generator);
    cycle_count += board_cycles() - start_cycles;
    step_count++;
    if (text) print_text(text);
    if (!text || get_token_count() >= max_token_count) finish_story();
}

static bool parse_number(const char *text, double min_value, double max_value, double *value) {
    char *end;
    *value = strtod(text, &end);
    return end != text && !end[strspn(end, " ")] && *value >= min_value && *value <= max_value;
}

static bool parse_uint32(const char *text, uint32_t min_value, uint32_t *value) {
    double number;
    if (!parse_number(text, min_value, UINT32_MAX, &number)) return false;
    if (number != (uint32_t)number) return false;
    *value = (uint32_t)number;
    return true;
}

static const char *set_temperature(const char *text) {
    double value;
    if (!parse_number(text, 0, 10, &value)) return "temperature must be a number from 0 to 10";
    sampling.temperature = (float)value;
    return NULL;
}

static const char *set_top_p(const char *text) {
    double value;
    if (!parse_number(text, 0.001, 1, &value)) return "top-p must be a number from 0.001 to 1";
    sampling.top_p = (float)value;
    return NULL;
}

static const char *set_seed(const char *text) {
    if (*text && !parse_uint32(text, 0, &sampling.seed)) {
        return "seed must be an integer from 0 to 4294967295";
    }
    is_seed_fixed = *text;
    return NULL;
}

static const char *set_max_token_count(const char *text) {
    return parse_uint32(text, 1, &max_token_count) ? NULL : "tokens must be a positive integer";
}

static const char *stop_story(const char *unused) {
    (void)unused;
    finish_story();
    return NULL;
}

static void on_button(button_event event) {
    if (event == HOLD_1) return;
    if (event != PRESS_1) {
        pager_advance_page();
    } else if (is_story_active) {
        finish_story();
    } else {
        start_story(prompt);
    }
}

static void on_touch(int unused, bool is_right_half) {
    (void)unused;
    on_button(is_right_half ? PRESS_2 : PRESS_1);
}

static void draw_view(void) {
    view_add_row(BUTTON, is_story_active ? RED : GREEN, "%s | page",
                 is_story_active ? "stop" : "tell");
    view_set_touch_handler(on_touch, 0);
    pager_draw_page(1);
    if (!step_count) return;
    bool is_wide = view_get_column_count() >= LONG_SUMMARY_COLUMN_COUNT;
    view_add_row(TEXT, GRAY, is_wide ? "%lu tokens, %.0f a second" : "%lu at %.0f/s",
                 get_token_count(), compute_tokens_per_second());
}

static const char *start_storyteller(app_settings initial_settings) {
    settings = initial_settings;
    sampling = language_get_default_sampling(model_generator);
    console_print_line("type: tell Once upon a time");
    return settings.autostart ? start_story("") : NULL;
}

static bool is_generating(void) { return is_story_active; }

static const console_command COMMANDS[] = {
    {"tell", start_story}, {"stop", stop_story}, {"temperature", set_temperature},
    {"top-p", set_top_p},  {"seed", set_seed},   {"tokens", set_max_token_count},
    {NULL, NULL},
};

const application app = {
    /* Internal RAM is for stacks and drivers, and PSRAM for the frame buffer. */
    .reserved_bytes = {[INTERNAL_RAM] = 40 << 10, [PSRAM] = 64 << 10},
    .start = start_storyteller,
    .commands = COMMANDS,
    .on_button = on_button,
    .run_step = run_step,
    .is_generating = is_generating,
    .draw_view = draw_view,
};
