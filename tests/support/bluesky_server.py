"""A mock Bluesky server on loopback, based on the AT Protocol's lexicons and its reference PDS.

It follows the bot's simulated clock. Times that end in `_s` are seconds since `EPOCH_S`. A request
that the lexicons forbid is rejected and recorded in `protocol_violations`.
"""

import json
import re
import secrets
import threading
from collections import namedtuple
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

EPOCH_S = 1_835_395_000  # Unix time, minutes before a leap day
DID, HANDLE, PASSWORD = "did:web:bot.test%3A8443", "bot.test", "abcd-efgh-ijkl-mn23"
POST_COLLECTION = "app.bsky.feed.post"
TID_PATTERN = re.compile("[2-7a-j][2-7a-z]{12}")
TID_ALPHABET = "234567abcdefghijklmnopqrstuvwxyz"
TOKEN_LIFETIMES_S = {"access": 2 * 3600, "refresh": 90 * 86400}
GRACE_PERIOD_S = 2 * 3600  # A used refresh token stays valid for this long.
MAX_DAILY_LOGINS = 10
APP_VIEW = "did:web:api.bsky.app#bsky_appview"
HTTP_METHODS = {
    "com.atproto.server.createSession": "POST",
    "com.atproto.server.refreshSession": "POST",
    "app.bsky.notification.listNotifications": "GET",
    "com.atproto.repo.getRecord": "GET",
    "com.atproto.repo.createRecord": "POST",
}

Call = namedtuple("Call", "name time_s")


class ErrorResponse(Exception):
    """An XRPC error. Its message is the password, so that tests notice if the bot prints it."""

    def __init__(self, status, error, headers=()):
        self.response = status, {"error": error, "message": PASSWORD}, dict(headers)


class DroppedConnection(Exception):
    """Closes the connection without a response."""


def format_timestamp(time_s):
    date = datetime.fromtimestamp(EPOCH_S + time_s, UTC)
    return date.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def encode_tid(time_s):
    number = round((EPOCH_S + time_s) * 1e6) << 10
    return "".join(TID_ALPHABET[number >> 5 * i & 31] for i in reversed(range(13)))


def get_reference(post):
    return {"uri": post["uri"], "cid": post["cid"]}


class XrpcListener(HTTPServer):
    def __init__(self, mock, tls_context):
        super().__init__(("127.0.0.1", 0), XrpcHandler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.mock = mock
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class MockBlueskyServer:
    """Tests inject faults by raising from the hooks `before_call` and `after_call`.

    The methods in camel case implement the XRPC methods of the same names. Sessions come from the
    entryway, at `url`. The other methods are on a second port, unless `pds_service` is None.
    """

    def __init__(self, tls_context=None):
        self.entryway, self.pds = (XrpcListener(self, tls_context) for _ in range(2))
        self.url = self.entryway.url
        self.pds_service = {
            "id": "#atproto_pds",
            "type": "AtprotoPersonalDataServer",
            "serviceEndpoint": self.pds.url,
        }
        self.now_s, self.calls, self.protocol_violations = 0, [], []
        self.tokens, self.notifications, self.records, self.created_posts = {}, [], {}, []
        self.before_call = self.after_call = lambda call: None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for listener in (self.entryway, self.pds):
            listener.shutdown()
            listener.server_close()
        assert not self.protocol_violations

    def add_notification(
        self, time_s, text="@bot.test hello", author=None, parent=None, **overrides
    ):
        """Add and return a notification: by default a mention by a new author.

        `overrides` replace its fields, except `listed_s`, the time at which it first appears.
        """
        author = author or f"did:plc:author{len(self.notifications)}"
        record = {"$type": POST_COLLECTION, "text": text, "createdAt": format_timestamp(time_s)}
        if parent:
            root = parent["record"].get("reply", {}).get("root", get_reference(parent))
            record["reply"] = {"root": root, "parent": get_reference(parent)}
        listed_s = overrides.pop("listed_s", time_s)
        notification = {
            "uri": f"at://{author}/{POST_COLLECTION}/{encode_tid(time_s)}",
            "cid": f"bafyrei{len(self.notifications)}",
            "author": {"did": author, "handle": "someone.test"},
            "reason": "mention",
            "record": record,
            "isRead": False,
            "indexedAt": format_timestamp(time_s),
        } | overrides
        self.notifications.append((time_s, listed_s, notification))
        return notification

    def list_reply_parents(self):
        """Return the parent of every post that was created, deleted or not, in order."""
        return [post["record"]["reply"]["parent"] for post in self.created_posts]

    def get_call_times_s(self, name):
        return [call.time_s for call in self.calls if call.name == name]

    def check_protocol(self, condition, violation):
        if not condition:
            self.protocol_violations.append(violation)
            raise ErrorResponse(400, "InvalidRequest")

    def check_token(self, token, expected_scope):
        if not token:
            raise ErrorResponse(401, "AuthMissing")
        scope, expiry_s = self.tokens.get(token, (expected_scope, -1))
        self.check_protocol(scope == expected_scope, f"{scope} token used for {expected_scope}")
        if expiry_s < self.now_s:
            raise ErrorResponse(400, "ExpiredToken")

    def issue_tokens(self):
        session = {"handle": HANDLE, "did": DID}
        if self.pds_service:
            labeler = {"id": "#atproto_labeler", "serviceEndpoint": "http://127.0.0.1:1"}
            session["didDoc"] = {"id": DID, "service": [labeler, self.pds_service]}
        for scope, lifetime_s in TOKEN_LIFETIMES_S.items():
            session[f"{scope}Jwt"] = token = f"eyJ{secrets.token_urlsafe(300)}"
            self.tokens[token] = scope, self.now_s + lifetime_s
        return session

    def createSession(self, params, token):
        times_s = self.get_call_times_s("createSession")
        login_count = sum(time_s > self.now_s - 86400 for time_s in times_s)
        self.check_protocol(login_count <= MAX_DAILY_LOGINS, "too many logins in a day")
        if params != {"identifier": HANDLE, "password": PASSWORD}:
            raise ErrorResponse(401, "AuthenticationRequired")
        return self.issue_tokens()

    def refreshSession(self, params, token):
        self.check_protocol(params is None, "refreshSession takes no input")
        self.check_token(token, "refresh")
        self.tokens[token] = "refresh", min(self.tokens[token][1], self.now_s + GRACE_PERIOD_S)
        return self.issue_tokens()

    def listNotifications(self, params, token):
        self.check_token(token, "access")
        limit, cursor = int(params.get("limit", 50)), params.get("cursor", "")
        self.check_protocol(1 <= limit <= 100 and params.keys() <= {"limit", "cursor"}, params)
        self.check_protocol(not cursor or cursor.startswith("a&b=+"), cursor)
        listed = {
            f"a&b=+{time_s + 1e6:016.3f}/{index:05}": notification
            for index, (time_s, listed_s, notification) in enumerate(self.notifications)
            if listed_s <= self.now_s
        }
        keys = sorted((key for key in listed if not cursor or key < cursor), reverse=True)[:limit]
        page = {"notifications": [listed[key] for key in keys]}
        return page | {"cursor": keys[-1]} if keys else page

    def getRecord(self, params, token):
        self.check_collection(params)
        if not (post := self.records.get(params["rkey"])):
            raise ErrorResponse(400, "RecordNotFound")
        return get_reference(post) | {"value": post["record"]}

    def createRecord(self, params, token):
        self.check_token(token, "access")
        self.check_collection(params)
        record, key = params["record"], params.get("rkey", encode_tid(self.now_s))
        self.check_protocol(TID_PATTERN.fullmatch(key), key)
        self.check_protocol(record["$type"] == POST_COLLECTION, record)
        text = record["text"]  # It has no more graphemes than code points.
        self.check_protocol(len(text) <= 300 and len(text.encode()) <= 3000, text)
        self.check_protocol(record["createdAt"] == format_timestamp(self.now_s), record)
        fields = {name: reference.keys() for name, reference in record["reply"].items()}
        self.check_protocol(fields == {"root": {"uri", "cid"}, "parent": {"uri", "cid"}}, record)
        if key in self.records:
            raise ErrorResponse(500, "InternalServerError")
        post = {"uri": f"at://{DID}/{POST_COLLECTION}/{key}", "cid": f"bafy{key}", "record": record}
        self.records[key] = post
        self.created_posts.append(post)
        return get_reference(post)

    def check_collection(self, params):
        is_valid = (params["repo"], params["collection"]) == (DID, POST_COLLECTION)
        self.check_protocol(is_valid, params)


class XrpcHandler(BaseHTTPRequestHandler):
    def dispatch_call(self):
        server, url = self.server.mock, urlsplit(self.path)
        method = url.path.removeprefix("/xrpc/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.now_s = int(self.headers.get("Simulated-Time", 1000 * EPOCH_S)) / 1000 - EPOCH_S
        server.check_protocol(HTTP_METHODS.get(method) == self.command, self.requestline)
        is_on_pds = server.pds_service and not method.endswith("Session")
        server.check_protocol(self.server is (server.pds if is_on_pds else server.entryway), method)
        expected_proxy = APP_VIEW if method.startswith("app.bsky.") else None
        server.check_protocol(self.headers["atproto-proxy"] == expected_proxy, method)
        expected_type = "application/json" if body else None
        server.check_protocol(self.headers["Content-Type"] == expected_type, method)
        params = json.loads(body) if body else dict(parse_qsl(url.query)) or None
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        server.calls.append(call := Call(method.rpartition(".")[2], server.now_s))
        server.before_call(call)
        try:
            output = getattr(server, call.name)(params, token)
        finally:
            server.after_call(call)
        return 200, output, {"RateLimit-Reset": EPOCH_S + round(server.now_s) + 300}

    def do_GET(self):
        try:
            status, output, headers = self.dispatch_call()
        except ErrorResponse as error:
            status, output, headers = error.response
        except DroppedConnection:
            return
        body = output if isinstance(output, bytes) else json.dumps(output).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass
