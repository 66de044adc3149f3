#include "session.h"

#include <string.h>

#include "network.h"
#include "timestamps.h"

#define LOGIN_INTERVAL_MS (10 * MINUTE_MS)
#define MAX_DAILY_LOGINS 10 /* bsky.social documents 100, but some accounts get only this many */
#define LOGINS_KEY "logins"
#define MIN_TOKEN_LIFETIME_MS MINUTE_MS /* A token that is rejected sooner causes a backoff. */

char session_did[DID_BYTES];
const char SESSION_EXPIRED[] = "the token has expired";

static char access_token[TOKEN_BYTES], pds_origin[ORIGIN_BYTES];
static int64_t login_times_ms[MAX_DAILY_LOGINS]; /* of the latest attempts, oldest first */
static int64_t token_issued_ms;
static const char *login_error;

bool session_is_open(void) { return *access_token; }

const char *session_get_login_error(void) { return login_error; }

void session_reset_state(void) {
    *access_token = '\0';
    login_error = NULL;
    if (!store_read_value(LOGINS_KEY, login_times_ms, sizeof login_times_ms)) {
        memset(login_times_ms, 0, sizeof login_times_ms);
    }
}

int64_t session_get_next_login_ms(void) {
    bool clock_moved_back = account.last_login_ms > network_get_time_ms() + LOGIN_INTERVAL_MS;
    if (*account.refresh_token || !account.last_login_ms || clock_moved_back) return 0;
    int64_t interval_end_ms = account.last_login_ms + LOGIN_INTERVAL_MS;
    /* The oldest attempt is ignored if the clock has moved back since. */
    bool is_limited = login_times_ms[0] <= account.last_login_ms &&
                      login_times_ms[0] + DAY_MS > interval_end_ms;
    return is_limited ? login_times_ms[0] + DAY_MS : interval_end_ms;
}

static bool is_token_rejected(void) {
    return last_response.status == 401 || xrpc_has_error("ExpiredToken") ||
           xrpc_has_error("InvalidToken");
}

/* Returns the URL of the PDS in the session's DID document, or else that of the login server. */
static const char *find_pds_url(const cJSON *session) {
    const cJSON *document = json_get_member(session, "didDoc"), *service;
    const cJSON *services = json_get_member(document, "service");
    cJSON_ArrayForEach(service, services) {
        const char *fragment = strrchr(json_get_string(service, "id"), '#');
        if (fragment && !strcmp(fragment, "#atproto_pds") &&
            !strcmp(json_get_string(service, "type"), "AtprotoPersonalDataServer")) {
            return json_get_string(service, "serviceEndpoint");
        }
    }
    return account.server_url;
}

static const char *save_tokens(void) {
    const cJSON *output = last_response.output;
    if (!json_copy_token(output, "did", session_did, sizeof session_did) ||
        !json_copy_token(output, "refreshJwt", account.refresh_token, TOKEN_BYTES) ||
        !json_copy_token(output, "accessJwt", access_token, TOKEN_BYTES)) {
        return "malformed response: expected did, refreshJwt and accessJwt";
    }
    token_issued_ms = network_get_time_ms();
    const char *error = account_save_record();
    if (account_parse_origin(pds_origin, find_pds_url(output)) &&
        !network_validate_url(pds_origin)) {
        return error;
    }
    *access_token = '\0';
    return "malformed response: expected the PDS in didDoc to be https://HOST or https://HOST:PORT";
}

static const char *create_session(void) {
    /* The attempt is saved first, so that it still counts after a restart. */
    account.last_login_ms = network_get_time_ms();
    memmove(login_times_ms, login_times_ms + 1, sizeof login_times_ms - sizeof *login_times_ms);
    login_times_ms[MAX_DAILY_LOGINS - 1] = account.last_login_ms;
    const char *error = account_save_record();
    if (!error) error = store_write_value(LOGINS_KEY, login_times_ms, sizeof login_times_ms);
    if (error) return error;
    cJSON *input = cJSON_CreateObject();
    cJSON_AddStringToObject(input, "identifier", account.handle);
    cJSON_AddStringToObject(input, "password", account.password);
    error = xrpc_send_request((xrpc_request){.origin = account.server_url,
                                             .method = "com.atproto.server.createSession",
                                             .is_procedure = true,
                                             .input = input});
    if (last_response.status == 401) {
        login_error = "login failed with HTTP 401; check the handle and the password";
    }
    return error ? error : save_tokens();
}

static const char *refresh_session(void) {
    const char *error =
        xrpc_send_request((xrpc_request){.origin = account.server_url,
                                         .method = "com.atproto.server.refreshSession",
                                         .is_procedure = true,
                                         .token = account.refresh_token});
    if (!is_token_rejected()) return error ? error : save_tokens();
    *account.refresh_token = '\0';
    return SESSION_EXPIRED;
}

const char *session_request_tokens(void) {
    return *account.refresh_token ? refresh_session() : create_session();
}

const char *session_send_request(xrpc_request request) {
    request.origin = pds_origin, request.token = access_token;
    const char *error = xrpc_send_request(request);
    if (!is_token_rejected()) return error;
    *access_token = '\0';
    int64_t token_age_ms = network_get_time_ms() - token_issued_ms;
    return token_age_ms < MIN_TOKEN_LIFETIME_MS ? error : SESSION_EXPIRED;
}
