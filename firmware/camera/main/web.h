/* The HTTP routes, independent of any server. docs/camera.md lists them. */
#ifndef WEB_H
#define WEB_H

#include <stdbool.h>
#include <stddef.h>

/* A server may truncate a header value or a body to this length, since no valid one is so long. */
#define WEB_MAX_FIELD_BYTES 255

typedef struct {
    bool is_post;     /* false for GET */
    const char *path; /* may include a query string */
    char host[WEB_MAX_FIELD_BYTES + 1], origin[WEB_MAX_FIELD_BYTES + 1]; /* "" if not sent */
    char body[WEB_MAX_FIELD_BYTES + 1];                                  /* NUL-terminated */
    size_t body_bytes;
} web_request;

typedef struct {
    const char *status, *content_type;
    const char *body;  /* NULL tells the server to send a new image, in any format */
    char buffer[2048]; /* `body` may point into this */
} web_response;

/* The names and values of the headers to send with every response. */
#define WEB_HEADER_COUNT 4
extern const char *const WEB_HEADERS[WEB_HEADER_COUNT][2];

/* The header of an image that gives the result of app_cache_frame(), in decimal. */
#define WEB_FRAME_ID_HEADER "Frame-Id"

void web_handle_request(const web_request *request, web_response *response);

#endif
