/* Request handlers that run a task for the host. All respond via result_stream_send_response(). */
#ifndef REPLAY_H
#define REPLAY_H

/* `begin`: starts a new detector for `task_name`, disconnected from its sensor. */
const char *replay_handle_begin(const char *task_name);

/* `hear`: feeds that detector little-endian int16 samples [count][channels], in base64. */
const char *replay_handle_samples(const char *base64_samples);

/* `play`: feeds it the whole file at `path` on the SD card, and then ends the signal. */
const char *replay_handle_play(const char *path);

/* `watch`: starts the `detect` application, and captures the events of `task_name`. */
const char *replay_handle_watch(const char *task_name);

/* `end`: ends the signal of `begin`, or the capture of `watch`. */
const char *replay_handle_end(const char *unused);

/* `more`: fetches further results. */
const char *replay_handle_poll(const char *unused);

#endif
