/* The bot's state machine. It polls for mentions once a minute, and for each mention it checks for
 * an existing reply, generates one and posts it. */
#include <stdio.h>
#include <string.h>

#include "app.h"
#include "inbox.h"
#include "mention_history.h"
#include "model_loader.h"
#include "network.h"
#include "reply_generator.h"
#include "reply_record.h"
#include "session.h"
#include "text_pager.h"
#include "timestamps.h"
#include "view.h"

#define POLL_INTERVAL_MS MINUTE_MS
#define MAX_INDEXING_DELAY_MS HOUR_MS /* A mention that is listed any later is missed. */
#define MAX_BACKOFF_MS (15 * MINUTE_MS)
#define MAX_RETRY_DELAY_MS DAY_MS /* the server's longest rate limit window */
#define MAX_POST_ATTEMPTS 5       /* for a reply that gets HTTP 500 */

static enum { STARTING, IDLE, POLLING, CHECKING, GENERATING, POSTING } state;
static int64_t last_poll_ms, next_step_ms, backoff_ms;
static int failed_post_count;
static unsigned reply_count;
static const char *blocked_reason; /* a condition that only waiting or the user can resolve */
static char warning[160];

static void start_poll(void) {
    last_poll_ms = network_get_time_ms();
    inbox_start_poll();
    state = POLLING;
}

static void select_next_mention(void) {
    failed_post_count = 0;
    if (inbox_peek_mention()) {
        state = CHECKING;
    } else if (inbox_has_overflowed()) {
        start_poll();
    } else {
        history_advance_watermark(last_poll_ms - MAX_INDEXING_DELAY_MS);
        next_step_ms = last_poll_ms + POLL_INTERVAL_MS;
        backoff_ms = *warning = 0;
        state = IDLE;
    }
}

static const char *finish_mention(void) {
    const char *error = history_add_mention(inbox_peek_mention());
    inbox_pop_mention();
    backoff_ms = 0;
    select_next_mention();
    return error;
}

static const char *skip_mention(const char *reason) {
    console_print_line("no reply to %s: %s", inbox_peek_mention()->post.uri, reason);
    return finish_mention();
}

static const char *poll_notifications(void) {
    const char *error = inbox_fetch_page();
    if (error) state = IDLE; /* The poll restarts, because its cursor may become stale. */
    if (!error && !inbox_is_polling()) select_next_mention();
    return error;
}

static const char *check_mention(void) {
    bool has_reply;
    const char *skip_reason = history_check_reply_limits(inbox_peek_mention());
    if (skip_reason) return skip_mention(skip_reason);
    const char *error = reply_find_record(inbox_peek_mention(), &has_reply);
    if (error) return error;
    if (has_reply) return skip_mention("a reply already exists");
    reply_start_generation(inbox_peek_mention()->prompt);
    state = GENERATING;
    return NULL;
}

static const char *post_reply(void) {
    const char *text = reply_get_text();
    if (!*text) return skip_mention("the model generated no text");
    const char *error = reply_create_record(inbox_peek_mention(), text);
    if (error) {
        state = CHECKING; /* The server may have created the record despite the error. */
        bool is_permanent =
            xrpc_has_error("InvalidRequest") ||
            (last_response.status == 500 && ++failed_post_count == MAX_POST_ATTEMPTS);
        return is_permanent ? skip_mention(error) : error;
    }
    reply_count++;
    console_print_line("replied to %s", inbox_peek_mention()->post.uri);
    board_send(text, strlen(text));
    board_send("\n", 1);
    pager_clear_text();
    pager_append_text(text);
    return finish_mention();
}

static const char *start_first_poll(void) {
    const char *error = history_load_entries(session_did);
    if (error) return error;
    console_print_line("logged in; polling for mentions every minute");
    start_poll();
    return NULL;
}

static const char *advance_state(void) {
    if (!session_is_open()) return session_request_tokens();
    switch (state) {
    case STARTING: return start_first_poll();
    case IDLE: start_poll(); break;
    case POLLING: return poll_notifications();
    case CHECKING: return check_mention();
    case GENERATING: state = reply_generate_token() ? GENERATING : POSTING; break;
    case POSTING: return post_reply();
    }
    return NULL;
}

static int64_t max_int64(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t min_int64(int64_t a, int64_t b) { return a < b ? a : b; }

/* A delay that the server requested persists across a restart. Both deadlines are clamped, in case
 * they were set while the clock was wrong. */
static int64_t update_deadline_ms(void) {
    int64_t max_retry_time_ms = network_get_time_ms() + MAX_RETRY_DELAY_MS;
    account.retry_time_ms = min_int64(account.retry_time_ms, max_retry_time_ms);
    next_step_ms = min_int64(next_step_ms, network_get_time_ms() + MAX_BACKOFF_MS);
    return max_int64(max_int64(next_step_ms, account.retry_time_ms),
                     session_is_open() ? 0 : session_get_next_login_ms());
}

static long get_delay_s(void) {
    int64_t delay_ms = update_deadline_ms() - network_get_time_ms();
    return (long)max_int64((delay_ms + SECOND_MS - 1) / SECOND_MS, 0);
}

static void schedule_retry(const char *error) {
    backoff_ms = min_int64(max_int64(2 * backoff_ms, POLL_INTERVAL_MS), MAX_BACKOFF_MS);
    next_step_ms = network_get_time_ms() + backoff_ms;
    if (last_response.retry_time_ms > account.retry_time_ms) {
        account.retry_time_ms =
            min_int64(last_response.retry_time_ms, network_get_time_ms() + MAX_RETRY_DELAY_MS);
        account_save_record();
    }
    snprintf(warning, sizeof warning, "%s", error);
    if (session_get_login_error()) return;
    console_print_line("warning: %s; retrying in %ld s", error, get_delay_s());
}

static const char *get_blocked_reason(void) {
    const char *reason = network_poll_connection();
    if (!reason) reason = account_get_setup_prompt();
    return reason ? reason : session_get_login_error();
}

static void run_step(void) {
    const char *previous_reason = blocked_reason;
    blocked_reason = get_blocked_reason();
    if (blocked_reason && blocked_reason != previous_reason) {
        console_print_line("%s", blocked_reason);
    }
    if (blocked_reason || network_get_time_ms() < update_deadline_ms()) return;
    const char *error = advance_state();
    if (error && error != SESSION_EXPIRED) schedule_retry(error);
}

static const char *print_status(const char *unused) {
    (void)unused;
    if (blocked_reason) {
        console_print_line("status: %s", blocked_reason);
    } else {
        console_print_line("status: %u replies; next step in %ld s%s%s", reply_count, get_delay_s(),
                           *warning ? "; " : "", warning);
    }
    return NULL;
}

/* Restarts the state machine once the account is loaded or changed, unless `error` is set. */
static const char *reset_state(const char *error) {
    if (error) return error;
    session_reset_state();
    state = STARTING;
    next_step_ms = backoff_ms = *warning = 0;
    return NULL;
}

static const char *set_server(const char *text) { return reset_state(account_set_server(text)); }

static const char *set_handle(const char *text) { return reset_state(account_set_handle(text)); }

static const char *set_password(const char *text) {
    return reset_state(account_set_password(text));
}

static const char *erase_store(const char *text) {
    if (strcmp(text, "everything")) return "type: forget everything";
    return reset_state(account_erase_store());
}

static void on_button(button_event event) {
    if (event == PRESS_1 && state == IDLE) next_step_ms = 0;
    if (event == PRESS_2) pager_advance_page();
}

static bool is_generating(void) { return state == GENERATING && !blocked_reason; }

static void draw_view(void) {
    const char *message = blocked_reason ? blocked_reason : warning;
    view_add_row(BUTTON, *message ? RED : BLUE, "%s", is_generating() ? "generating" : "bot");
    if (*message) view_add_paragraph(YELLOW, message);
    if (!blocked_reason) {
        char status[64];
        snprintf(status, sizeof status, "%u replies; next in %ld s", reply_count, get_delay_s());
        view_add_paragraph(GRAY, status);
    }
    view_add_row(TEXT, GRAY, "%s", "");
    view_set_drop_rank(1);
    pager_draw_page(0);
}

static const char *start_bot(app_settings unused) {
    (void)unused;
    return reset_state(account_load_record());
}

static const console_command COMMANDS[] = {
    {"wifi", account_set_wifi_ssid}, {"wifi-password", account_set_wifi_password},
    {"server", set_server},          {"handle", set_handle},
    {"password", set_password},      {"forget", erase_store},
    {"status", print_status},        {NULL, NULL},
};

const application app = {
    /* Internal RAM is for Wi-Fi, and PSRAM for TLS and JSON. */
    .reserved_bytes = {[INTERNAL_RAM] = 140 << 10, [PSRAM] = 1 << 20},
    .start = start_bot,
    .commands = COMMANDS,
    .on_button = on_button,
    .run_step = run_step,
    .is_generating = is_generating,
    .draw_view = draw_view,
};
