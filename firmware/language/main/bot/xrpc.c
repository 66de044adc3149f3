#include "xrpc.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "account.h"
#include "common_macros.h"
#include "network.h"
#include "timestamps.h"

#define URL_BYTES 1600
#define APP_VIEW "did:web:api.bsky.app#bsky_appview" /* the service of the app.bsky methods */
#define YEAR_S 31536000 /* A larger RateLimit-Reset is a Unix time, and a smaller one a delay. */

xrpc_response last_response;
static int64_t retry_after_ms, rate_limit_reset_ms; /* Unix times from the headers, or 0 */

static bool format_url(char url[URL_BYTES], const xrpc_request *request) {
    char *end = url + sprintf(url, "%s/xrpc/%s", request->origin, request->method);
    char separator = '?';
    for (int i = 0; i < ARRAY_LENGTH(request->parameters); i++) {
        const char *name = request->parameters[i][0], *value = request->parameters[i][1];
        if (!value || !*value) continue;
        if ((size_t)(end - url) + strlen(name) + 3 * strlen(value) + 3 > URL_BYTES) return false;
        end += sprintf(end, "%c%s=", separator, name);
        for (int byte; (byte = (unsigned char)*value++);) {
            end += sprintf(end, isalnum(byte) || strchr("-._", byte) ? "%c" : "%%%02X", byte);
        }
        separator = '&';
    }
    return true;
}

static void on_header(const char *name, const char *value) {
    double value_s = atof(value);
    int64_t value_ms = value_s > 0 && value_s < 1e12 ? (int64_t)(value_s * 1000) : 0;
    int64_t delay_end_ms = network_get_time_ms() + value_ms;
    if (!strcasecmp(name, "Retry-After")) {
        retry_after_ms = value_ms ? delay_end_ms : timestamp_parse_http(value);
    } else if (!strcasecmp(name, "RateLimit-Reset")) {
        /* The server rounds this header down to whole seconds. */
        rate_limit_reset_ms = (value_s > YEAR_S ? value_ms : delay_end_ms) + SECOND_MS;
    }
}

static const char *send_http_request(const xrpc_request *request) {
    static char url[URL_BYTES], authorization[sizeof "Bearer " + TOKEN_BYTES];
    if (!format_url(url, request)) return "the request URL may exceed the limit of 1600 bytes";
    char *body = request->input ? cJSON_PrintUnformatted(request->input) : NULL;
    if (request->input && !body) return "out of memory for the request body";
    if (request->token) sprintf(authorization, "Bearer %s", request->token);
    const http_request http = {
        .url = url,
        .authorization = request->token ? authorization : NULL,
        .proxy = strncmp(request->method, "app.bsky.", 9) ? NULL : APP_VIEW,
        .body = body ? body : request->is_procedure ? "" : NULL,
        .on_header = on_header,
        .on_body = json_append_chunk,
    };
    const char *error = http_send_request(&http, &last_response.status);
    cJSON_free(body);
    return error;
}

/* The error omits the server's message, which might repeat credentials from the request. */
static const char *check_response(const char *method) {
    static char message[128];
    xrpc_response *response = &last_response;
    if (response->status == 200) {
        return cJSON_IsObject(response->output) ? NULL
                                                : "malformed response: expected a JSON object";
    }
    json_copy_token(response->output, "error", response->error, sizeof response->error);
    response->retry_time_ms = retry_after_ms;
    if (response->status == 429 && rate_limit_reset_ms > retry_after_ms) {
        response->retry_time_ms = rate_limit_reset_ms;
    }
    snprintf(message, sizeof message, "%.30s returned HTTP %d%s%s", strrchr(method, '.') + 1,
             response->status, *response->error ? " " : "", response->error);
    return message;
}

const char *xrpc_send_request(xrpc_request request) {
    cJSON_Delete(last_response.output);
    memset(&last_response, 0, sizeof last_response);
    retry_after_ms = rate_limit_reset_ms = 0;
    const char *error = send_http_request(&request);
    cJSON_Delete(request.input);
    last_response.output = json_parse_document();
    if (error) last_response.status = 0;
    return error ? error : check_response(request.method);
}

bool xrpc_has_error(const char *name) { return !strcmp(last_response.error, name); }
