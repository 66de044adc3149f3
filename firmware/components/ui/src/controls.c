#include "controls.h"

#include "queue.h"
#include "view.h"

#define DEBOUNCE_MS 20
#define HOLD_MS 1000
#define REPEAT_INTERVAL_MS 500
#define MAX_BUTTON_COUNT 3
#define TOUCH_POLL_INTERVAL_MS 30

static board_finger touch_items[4];
static queue touch_queue = QUEUE_INITIALIZER(touch_items);
static unsigned touch_count;

typedef struct {
    bool is_down, is_held;
    uint32_t last_event_ms; /* of the press, or of the last hold event */
} button_state;

static unsigned read_debounced_buttons(void) {
    static unsigned raw_mask, debounced_mask;
    static uint32_t last_change_ms;
    unsigned current_mask = board_buttons();
    if (current_mask != raw_mask) last_change_ms = board_ms();
    raw_mask = current_mask;
    if (board_ms() - last_change_ms >= DEBOUNCE_MS) debounced_mask = raw_mask;
    return debounced_mask;
}

static void update_button(int index, bool is_down, void (*on_button)(button_event event)) {
    static const button_event HOLD_EVENTS[MAX_BUTTON_COUNT] = {HOLD_1, HOLD_2, PRESS_3};
    static button_state states[MAX_BUTTON_COUNT];
    button_state *state = &states[index];
    if (is_down != state->is_down) {
        if (!is_down && !state->is_held) on_button((button_event)index);
        *state = (button_state){is_down, false, board_ms()};
    }
    button_event event = board.buttons == 1 ? PRESS_2 : HOLD_EVENTS[index];
    if (!is_down || (state->is_held && event != HOLD_1)) return;
    if (board_ms() - state->last_event_ms < (state->is_held ? REPEAT_INTERVAL_MS : HOLD_MS)) return;
    *state = (button_state){true, true, board_ms()};
    on_button(event);
}

void controls_dispatch_events(void (*on_button)(button_event event)) {
    unsigned down_mask = read_debounced_buttons();
    for (int i = 0; i < board.buttons && i < MAX_BUTTON_COUNT; i++) {
        update_button(i, down_mask >> i & 1, on_button);
    }
    for (board_finger *touch; (touch = queue_peek_item(&touch_queue));) {
        touch_count++;
        view_dispatch_touch(touch->x, touch->y);
        queue_pop_item(&touch_queue);
    }
}

unsigned controls_get_touch_count(void) { return touch_count; }

void controls_poll_touch(void) {
    static uint32_t last_poll_ms;
    static bool was_down;
    board_finger touch;
    if (!board.touch || board_ms() - last_poll_ms < TOUCH_POLL_INTERVAL_MS) return;
    last_poll_ms = board_ms();
    if (board_touch(&touch)) return;
    if (touch.down && !was_down) queue_push_item(&touch_queue, &touch);
    was_down = touch.down;
}
