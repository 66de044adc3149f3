/* Delivers recordings to the host, which stores them in place of an SD card. Use it from the main
 * task. The client is pipeline/device/recorder.py, and these are its requests:
 *
 *     record TASK MARGIN CLASS   Starts the `record` application for TASK, and attaches the host.
 *                                A MARGIN of 0 keeps the margin. A CLASS, if any, starts recording.
 *     job                        Responds with the oldest job: "save PATH" or "delete PATH". If
 *                                there is none: "warning TEXT", once for the latest error; "idle";
 *                                "recording"; or "ended", if the sensor's signal has ended.
 *     chunk                      Responds with a byte that is 1 if more chunks follow, the CRC-32
 *                                of the file so far as a little-endian uint32, and its next bytes.
 *                                `job` rewinds the file.
 *     done ERROR                 Completes the job. ERROR is empty if it succeeded.
 *     detach                     Stops recording, and fails the remaining jobs.
 *
 * A recording counts as saved only after `done`. Its samples stay in the sensor's history, so the
 * host must start to fetch them within 750 ms. Otherwise `chunk` may fail, and the job with it. */
#ifndef CLIP_TRANSFER_H
#define CLIP_TRANSFER_H

#include "storage/clip.h"

#define CLIP_TRANSFER_DETACHED_ERROR "no computer is receiving: run `tinyml board record`"

void clip_transfer_attach_host(void);

/* Fails the pending jobs. */
void clip_transfer_detach_host(void);

bool clip_transfer_is_attached(void);
bool clip_transfer_has_jobs(void);

/* The counterparts of clip_save_file() and clip_delete_file(). */
void clip_transfer_save_file(clip_request *clip);
void clip_transfer_delete_file(const clip_request *clip);

/* Keeps a copy of `text` for the host's next `job` request. */
void clip_transfer_set_warning(const char *text);

/* Detaches a host that has sent no request for 5 s. Call it at every step. */
void clip_transfer_check_timeout(void);

/* Returns whether a host is attached, and either has a job or has not polled for a second. */
bool clip_transfer_is_request_due(void);

/* Responds to `job`, with `state` if there is neither a job nor a warning. */
void clip_transfer_send_job(const char *state);

const char *clip_transfer_handle_chunk(const char *unused);
const char *clip_transfer_handle_done(const char *error);

#endif
