"""The Bluesky bot's host build, against a mock server on loopback and on a simulated clock."""

import random
import re
import signal
import ssl
import subprocess
from email.utils import formatdate
from itertools import pairwise
from unicodedata import normalize

import numpy as np
import pytest

from pipeline.language.bindings import TextGenerator
from pipeline.language.model_file import build_model_file
from pipeline.params.language import SamplingParams
from support.bluesky_server import (
    DID,
    EPOCH_S,
    HANDLE,
    MAX_DAILY_LOGINS,
    PASSWORD,
    DroppedConnection,
    ErrorResponse,
    MockBlueskyServer,
    encode_tid,
    get_reference,
)
from support.host_firmware import build_language_app, run_program, write_script
from support.language_models import (
    MODEL_PARAMS,
    create_random_weights,
    create_small_model,
    create_vocabulary,
)
from support.screen_text import PANEL_SIZES, assert_shows, read_screen
from support.system_packages import require_library, require_program

HOUR_S = 3600


def create_greedy_model(kind):
    vocabulary = create_vocabulary(kind)
    weights = create_random_weights(MODEL_PARAMS[kind], vocabulary.size, 0)
    return build_model_file(weights, vocabulary, SamplingParams(temperature=0))


@pytest.fixture(scope="module")
def program_and_model(tmp_path_factory):
    require_library("libcjson-dev", "libcjson")
    require_library("libcurl4-openssl-dev", "libcurl")
    return build_language_app("bot", tmp_path_factory.mktemp("bot")), create_small_model("lstm")


class HostBot:
    """Each `run_for` is one boot. The store and the simulated clock persist between boots."""

    def __init__(self, program_and_model, directory, server):
        self.program_path, model = program_and_model
        self.directory, self.server, self.now_s = directory, server, 0
        self.model_path, self.store_directory = directory / "model.bin", directory / "my store"
        self.model_path.write_bytes(model)

    def run_for(self, duration_s, *console_lines, options=()):
        """Return the output, after checking that it contains no credentials."""
        command = [self.program_path, self.model_path, "--store", self.store_directory, *options]
        command += [f"--epoch={EPOCH_S + self.now_s}", f"--seconds={duration_s}"]
        command += write_script(self.directory, [f"0 type {line}" for line in console_lines])
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = self.process.communicate(timeout=120)[0].decode()
        assert self.process.returncode in (0, -signal.SIGKILL), output
        assert not [secret for secret in (PASSWORD, HANDLE + "\n", "eyJ") if secret in output]
        was_killed = self.process.returncode != 0
        self.now_s = self.server.now_s + 1 if was_killed else self.now_s + duration_s + 3
        return output

    def configure_and_run(self, duration_s=5, password=PASSWORD, options=()):
        lines = f"server {self.server.url}/", f"handle @{HANDLE}", f"password {password}"
        return self.run_for(duration_s, *lines, options=options)

    def cut_power(self):
        self.process.kill()
        raise DroppedConnection


@pytest.fixture
def server():
    with MockBlueskyServer() as server:
        yield server


@pytest.fixture
def bot(program_and_model, tmp_path, server):
    return HostBot(program_and_model, tmp_path, server)


def create_failure_hook(name, error, start_index=0, stop_index=10**6):
    """Return a hook that raises `error` in the calls to method `name` with an index in range."""
    calls = []

    def raise_error(call):
        if call.name == name:
            calls.append(call)
            if start_index < len(calls) <= stop_index:
                raise error

    return raise_error


def assert_replied_to(server, mentions):
    assert server.list_reply_parents() == [get_reference(mention) for mention in mentions]


def test_mention_gets_one_reply_in_its_thread(bot, server):
    server.add_notification(-100)  # before the first login
    top_level_mention = server.add_notification(10)
    quote = server.add_notification(15, reason="quote")
    other_reply = server.add_notification(20, reason="reply", parent=quote)
    nested_mention = server.add_notification(70, parent=other_reply)
    server.add_notification(80, author=DID)
    server.add_notification(90, reason="like")
    assert bot.configure_and_run(290).count("replied to") == 2
    assert [post["record"]["reply"] for post in server.created_posts] == [
        {"root": get_reference(top_level_mention), "parent": get_reference(top_level_mention)},
        {"root": other_reply["record"]["reply"]["root"], "parent": get_reference(nested_mention)},
    ]
    assert [key[:9] for key in server.records] == [encode_tid(10)[:9], encode_tid(70)[:9]]
    poll_intervals_s = np.diff(server.get_call_times_s("listNotifications"))
    assert poll_intervals_s == pytest.approx([60] * 4, abs=0.1)

    server.records.clear()  # The owner deletes the replies.
    bot.run_for(70)
    assert len(server.created_posts) == 2
    assert len(server.get_call_times_s("createSession")) == 1


def test_unusual_mentions_get_replies(bot, server):
    mentions = [
        server.add_notification(50, indexedAt="2028-02-28T20:27:30.000123-03:30"),
        server.add_notification(70),
        server.add_notification(70),
        server.add_notification(80, uri="at://did:plc:x/app.bsky.feed.post/self", record=[1]),
        server.add_notification(30, listed_s=HOUR_S - 100),
    ]
    bot.configure_and_run(HOUR_S)
    assert_replied_to(server, mentions)


@pytest.mark.parametrize("hook", ["before_call", "after_call"])
@pytest.mark.parametrize("name", ["refreshSession", "getRecord", "createRecord"])
def test_power_loss_neither_loses_nor_duplicates_reply(bot, server, name, hook):
    bot.configure_and_run()
    mentions = [server.add_notification(6), server.add_notification(7)]
    setattr(server, hook, lambda call: call.name == name and bot.cut_power())
    bot.run_for(70)
    assert bot.process.returncode == -signal.SIGKILL
    setattr(server, hook, lambda call: None)
    bot.run_for(70)
    assert_replied_to(server, mentions)
    retry_count = int((name, hook) == ("createRecord", "before_call"))
    assert len(server.get_call_times_s("createRecord")) == 2 + retry_count


@pytest.mark.parametrize("seed", range(3))
def test_random_faults_leave_one_reply_per_mention(bot, server, seed):
    rng = random.Random(seed)
    mentions = [server.add_notification(rng.randrange(10, 900)) for _ in range(25)]
    truncated_json = ErrorResponse(200, "")
    truncated_json.response = 200, b'{"notifications": [{"uri', {}

    def inject_fault(call):
        match rng.randrange(60):
            case 0 | 1:
                bot.cut_power()
            case 2 | 3:
                raise DroppedConnection
            case 4:
                errors = ErrorResponse(502, "UpstreamFailure"), ErrorResponse(429, "Slow")
                raise rng.choice([*errors, truncated_json])
            case 5:
                server.tokens.pop(rng.choice(list(server.tokens)[-2:] or [""]), None)

    bot.configure_and_run()
    server.before_call = server.after_call = inject_fault
    while len(server.created_posts) < len(mentions) and bot.now_s < 20 * HOUR_S:
        bot.run_for(1000)
    server.before_call = server.after_call = lambda call: None
    bot.run_for(1000)
    parent_uris = sorted(parent["uri"] for parent in server.list_reply_parents())
    assert parent_uris == sorted(mention["uri"] for mention in mentions)


def test_backlog_longer_than_history_is_processed_oldest_first(bot, server):
    bot.configure_and_run()
    notifications = [
        server.add_notification(10 + i, reason="like" if i % 4 else "mention") for i in range(560)
    ]
    bot.now_s = 2 * HOUR_S
    bot.run_for(700)
    assert_replied_to(server, notifications[::4])

    server.calls.clear()
    bot.run_for(130)
    assert not server.get_call_times_s("getRecord")
    poll_times_s = server.get_call_times_s("listNotifications")
    assert sum(time_s > server.calls[0].time_s + 100 for time_s in poll_times_s) == 1


@pytest.mark.parametrize(("is_same_thread", "reply_count"), [(True, 5), (False, 20)])
def test_reply_loop_with_another_bot_ends(bot, server, is_same_thread, reply_count):
    def mention_again(call):
        if call.name == "createRecord":
            parent = server.created_posts[-1] if is_same_thread else None
            server.add_notification(call.time_s + 1, author="did:plc:other", parent=parent)

    server.add_notification(10, author="did:plc:other")
    server.after_call = mention_again
    assert f"reached the reply limit of {reply_count} per" in bot.configure_and_run(1800)
    assert len(server.created_posts) == reply_count


@pytest.mark.parametrize("kind", MODEL_PARAMS)
def test_reply_is_model_continuation_of_mention(bot, server, kind):
    bot.model_path.write_bytes(model := create_greedy_model(kind))
    server.add_notification(1, '@bot.test  the "watch"\n@x.test 北京\\ 🙂')
    bot.configure_and_run(90)
    generator = TextGenerator(model)
    generator.start_text('the "watch" 北京\\ 🙂\n', generator.get_default_sampling(0))
    generated = " ".join("".join(generator.generate_pieces(1000)).split())
    (post,) = server.created_posts
    text = post["record"]["text"]
    assert len(text) >= 20 and generated.startswith(text)
    word_ends = [end for end in range(20, 301) if generated[end] == " "]
    sentence_ends = [end for end in word_ends if generated[end - 1] in ".!?"]
    assert len(text) in (sentence_ends or word_ends[-1:] or [300])


def test_replies_approach_but_never_exceed_length_limit(bot, server):
    bot.model_path.write_bytes(create_small_model("gru"))
    for i in range(12):
        server.add_notification(1 + i, "🙂" * 25 * i + " é" * 150)
    bot.configure_and_run(200)
    texts = [post["record"]["text"] for post in server.created_posts]
    assert len(set(texts)) == 12
    assert max(len(text.encode()) for text in texts) > 300 >= max(map(len, texts)) > 250


def test_oversized_or_malformed_post_does_not_block_other_mentions(bot, server):
    nested_list = []
    for _ in range(300):
        nested_list = [nested_list]
    mentions = [server.add_notification(1, 'a "}] \\'), server.add_notification(9, "x" * 3000)]
    for i, extra in enumerate([nested_list, "[{" * 450_000, [0] * 300_000]):
        server.add_notification(2 + i)["record"]["extra"] = extra
    server.add_notification(6, uri="at://a\nb")
    server.add_notification(7, indexedAt=5)
    assert "warning" not in bot.configure_and_run(90)
    assert_replied_to(server, mentions)


@pytest.mark.parametrize(
    ("error", "attempt_count"),
    [(ErrorResponse(400, "InvalidRequest"), 1), (ErrorResponse(500, "Internal"), 5)],
)
def test_permanently_rejected_reply_is_skipped(bot, server, error, attempt_count):
    server.add_notification(1)
    second_mention = server.add_notification(2)
    server.before_call = create_failure_hook("createRecord", error, stop_index=attempt_count)
    assert "no reply to" in bot.configure_and_run(1200)
    assert_replied_to(server, [second_mention])


def test_tokens_are_refreshed_without_second_login(bot, server):
    mention = server.add_notification(4.5 * HOUR_S)
    assert "warning" not in bot.configure_and_run(4.6 * HOUR_S)
    assert_replied_to(server, [mention])
    assert len(server.get_call_times_s("createSession")) == 1
    refresh_times_s = server.get_call_times_s("refreshSession")
    assert refresh_times_s == pytest.approx([2 * HOUR_S, 4 * HOUR_S], abs=130)


def test_logins_are_ten_minutes_apart_across_restarts(bot, server):
    server.after_call = lambda call: server.tokens.clear()
    bot.configure_and_run()
    for _ in range(12):
        bot.run_for(150)
    intervals_s = np.diff(server.get_call_times_s("createSession"))
    assert len(intervals_s) >= 2 and intervals_s.min() >= 600


def test_logins_stay_within_daily_limit_across_restarts(bot, server):
    server.after_call = lambda call: server.tokens.clear()
    bot.configure_and_run()
    for _ in range(4):
        bot.run_for(HOUR_S)
    assert len(server.get_call_times_s("createSession")) == MAX_DAILY_LOGINS
    bot.now_s = 24 * HOUR_S - 60
    bot.run_for(120)
    assert len(server.get_call_times_s("createSession")) == MAX_DAILY_LOGINS + 1


@pytest.mark.parametrize("service_id", [f"{DID}#atproto_pds", None])
def test_pds_is_that_of_did_document_or_else_login_server(bot, server, service_id):
    server.pds_service = service_id and server.pds_service | {"id": service_id}
    mention = server.add_notification(10)
    bot.configure_and_run(90)
    assert_replied_to(server, [mention])


@pytest.mark.parametrize("endpoint", ["ftp://127.0.0.1:1", "{}/path", "{}@127.0.0.1:1", ""])
def test_token_is_not_sent_to_invalid_pds(bot, server, endpoint):
    server.pds_service["serviceEndpoint"] = endpoint.format(server.pds.url)
    assert "expected the PDS in didDoc" in bot.configure_and_run(100)
    assert [call.name for call in server.calls] == ["createSession", "refreshSession"]


def test_wrong_password_is_sent_only_once(bot, server):
    assert "login failed" in bot.configure_and_run(HOUR_S, password="aaaa-bbbb-cccc-dddd")
    assert len(server.calls) == 1
    assert "logged in" in bot.run_for(5, f"password {PASSWORD}")


@pytest.mark.parametrize(
    ("status", "headers", "retry_time_s"),
    [
        (429, {"RateLimit-Reset": EPOCH_S + 1000}, 1000),
        (429, {"ratelimit-reset": 700, "retry-after": 100}, 760),
        (429, {"Retry-After": 1200, "RateLimit-Reset": EPOCH_S + 100}, 1260),
        (503, {"Retry-After": formatdate(EPOCH_S + 900, usegmt=True)}, 900),
    ],
)
def test_retry_headers_are_honored_across_restart(bot, server, status, headers, retry_time_s):
    error = ErrorResponse(status, "RateLimitExceeded", headers)
    server.before_call = create_failure_hook("listNotifications", error, 1, 2)
    assert f"returned HTTP {status} RateLimitExceeded" in bot.configure_and_run(200)
    bot.run_for(1200)
    assert retry_time_s <= server.calls[3].time_s <= retry_time_s + 2


@pytest.mark.parametrize(
    "error",
    [
        DroppedConnection(),
        ErrorResponse(429, "RateLimitExceeded", {"Retry-After": "soon"}),
        ErrorResponse(500, "Internal", {"RateLimit-Reset": EPOCH_S + 5000}),
        ErrorResponse(307, "Moved", {"Location": "/elsewhere"}),
    ],
)
def test_backoff_doubles_until_poll_succeeds(bot, server, error):
    server.before_call = create_failure_hook("listNotifications", error, stop_index=6)
    bot.configure_and_run(2800)
    poll_times_s = server.get_call_times_s("listNotifications")
    intervals_s = [round(end_s - start_s) for start_s, end_s in pairwise(poll_times_s)]
    assert intervals_s == [60, 120, 240, 480, 900, 900, 60]


@pytest.mark.parametrize(
    ("alt_name", "is_trusted", "is_accepted"),
    [("IP:127.0.0.1", True, True), ("IP:127.0.0.1", False, False), ("DNS:pds.test", True, False)],
)
def test_certificate_is_verified(program_and_model, tmp_path, alt_name, is_trusted, is_accepted):
    key_path, certificate_path = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = f"req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName={alt_name}"
    arguments = *request.split(), "-keyout", key_path, "-out", certificate_path
    run_program(require_program("openssl"), *arguments).check_returncode()
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls_context.load_cert_chain(certificate_path, key_path)
    with MockBlueskyServer(tls_context) as server:
        options = ["--trust", certificate_path] if is_trusted else []
        output = HostBot(program_and_model, tmp_path, server).configure_and_run(options=options)
        assert bool(server.calls) == is_accepted == ("certificate" not in output)


def test_bot_has_no_default_server(bot, server):
    output = bot.run_for(100, f"handle {HANDLE}", f"password {PASSWORD}", "status")
    assert "type: server" in output and "warning" not in output
    assert "logged in" in bot.run_for(5, f"server {server.url}")


def test_invalid_settings_are_rejected_without_echo_or_change(bot, server):
    bot.configure_and_run()
    account_path = bot.store_directory / "account.nvs"
    original_record = account_path.read_bytes()
    for line in [
        "server http://SECRET.test",
        f"server {server.url}/SECRET",
        f"server {server.url}@SECRET.test",
        "server SECRET.test",
        "handle SECRET",
        "handle a.test SECRET",
        "password mySECRETownPassword",
        "wifi " + "SECRET" * 6,
        "wifi-password SECRET",
        "forget",
        "SECRET",
    ]:
        server.before_call = create_failure_hook("refreshSession", DroppedConnection())
        output = bot.run_for(0.1, line)
        assert "refused" in output and "SECRET" not in output, line
        assert account_path.read_bytes() == original_record


def test_credentials_reach_no_other_server_and_can_be_erased(bot, server):
    bot.configure_and_run()
    assert "saved" in bot.run_for(1, "wifi my network", "wifi-password  two words ")
    account_path = bot.store_directory / "account.nvs"
    record = account_path.read_bytes()
    assert b"my network\0" in record and b"\0 two words \0" in record
    assert account_path.stat().st_mode & 0o077 == 0
    with MockBlueskyServer() as other_server:
        assert "type: password" in bot.run_for(100, f"server {other_server.url}")
        assert not other_server.calls
    (bot.store_directory / "notes.txt").touch()
    bot.run_for(1, "forget everything")
    assert [path.name for path in bot.store_directory.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("board_name", PANEL_SIZES)
def test_status_and_reply_fit_every_panel(bot, server, tmp_path, board_name):
    options = f"--board={board_name}", "--display", (path := tmp_path / "a.png")
    bot.run_for(1, options=options)
    assert_shows(read_screen(path, board_name), "bot", "type:")
    server.add_notification(10)
    bot.configure_and_run(90, options=options)
    screen, reply = read_screen(path, board_name), server.created_posts[0]["record"]["text"]
    assert_shows(screen, "1 replies; next in")
    shown_letters, reply_letters = (
        re.sub("[^A-Za-z]", "", normalize("NFD", text)) for text in ("".join(screen), reply)
    )
    assert shown_letters.endswith(reply_letters[-40:])
