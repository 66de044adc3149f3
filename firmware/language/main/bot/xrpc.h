/* A client for XRPC, the AT Protocol's JSON over HTTP. */
#ifndef XRPC_H
#define XRPC_H

#include <stdint.h>

#include "json.h"

typedef struct {
    const char *origin;           /* shorter than ORIGIN_BYTES */
    const char *method;           /* such as com.atproto.repo.getRecord */
    const char *token;            /* a bearer token shorter than TOKEN_BYTES, or NULL */
    bool is_procedure;            /* true for POST, false for GET */
    const char *parameters[3][2]; /* name and value; a NULL or empty value is omitted */
    cJSON *input;                 /* the body, or NULL; xrpc_send_request() deletes it */
} xrpc_request;

typedef struct {
    int status;            /* the HTTP status code, or 0 if there was no response */
    char error[40];        /* the error's name in the lexicon, or "" */
    cJSON *output;         /* the body, or NULL */
    int64_t retry_time_ms; /* Unix time from Retry-After or RateLimit-Reset, or 0 */
} xrpc_response;

/* Valid until the next request. */
extern xrpc_response last_response;

/* Returns NULL if the response has status 200 and a JSON object, and otherwise an error message. */
const char *xrpc_send_request(xrpc_request request);

/* Returns whether the last response has the lexicon error `name`. */
bool xrpc_has_error(const char *name);

#endif
