/* The recorder's request handlers, which protocol/clip_transfer.h specifies. */
#ifndef RECORD_H
#define RECORD_H

const char *record_handle_attach(const char *argument);
const char *record_handle_job(const char *unused);
const char *record_handle_detach(const char *unused);

#endif
