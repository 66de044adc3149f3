"""An audio file is decoded whole, any loss is reported, and downmixing cancels no signal."""

import socket
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import audio
from pipeline.datasets.formats.downmix import WINDOW_SAMPLE_COUNT
from support.audio_files import encode_with_ffmpeg, encode_with_libsndfile

RATE_HZ = 16000
ID3V2_TAG = b"ID3\3\0\0\0\0\x10\0" + b"TIT2\0\0\0\4\0\0\0\xe9ab".ljust(2048, b"\0")
ID3V1_TAG = b"TAG" + bytes(125)


def make_tone(duration_s=2, rate_hz=RATE_HZ, frequency_hz=440):
    return 0.25 * np.sin(2 * np.pi * frequency_hz * np.arange(duration_s * rate_hz) / rate_hz)


def make_chirp(duration_s=2, rate_hz=RATE_HZ):
    """Unlike a tone, a chirp differs from every delayed copy of itself."""
    times_s = np.arange(duration_s * rate_hz) / rate_hz
    return 0.25 * np.sin(2 * np.pi * (300 + 100 * times_s) * times_s)


def make_noise(shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, shape)


@pytest.fixture
def decode(tmp_path, capfd):
    """A function from a file's content to its samples in -1..1 and its warnings."""

    def decode_content(content, name="a.wav"):
        (path := tmp_path / name).write_bytes(content)
        warnings = []
        return np.concatenate(
            [*audio.stream_audio(path, RATE_HZ, warnings.append)]
        ) / 32768, warnings

    yield decode_content
    assert capfd.readouterr().err == ""


def compute_rms(samples):
    return np.sqrt(np.mean(samples**2))


ENCODERS = {  # by file name, from a duration in seconds to a chirp
    **{
        name: lambda duration_s, options=options: encode_with_libsndfile(
            make_chirp(duration_s, options[2]), *options
        )
        for name, options in {
            "a.wav": ("WAV", "PCM_16", 48000),
            "really a wav.mp3": ("WAV", "PCM_16", 8000),
            "a.aiff": ("AIFF", "PCM_16", 16000),
            "a.flac": ("FLAC", "PCM_16", 44100),
            "a.mp3": ("MP3", "MPEG_LAYER_III", 44100),
            "é鸟.ogg": ("OGG", "VORBIS", 22050),
            "a.opus": ("OGG", "OPUS", 16000),
        }.items()
    },
    **{
        name: lambda duration_s, options=options: encode_with_ffmpeg(
            make_chirp(duration_s, 48000), *options, video_s=(duration_s + 1) * (len(options) > 2)
        )
        for name, options in {
            "a.m4a": ("ipod", "aac"),
            "alac.m4a": ("ipod", "alac"),
            "alac.caf": ("caf", "alac"),
            "a.webm": ("webm", "libopus"),
            "video.mov": ("mov", "aac", 48000),
            "video.mkv": ("matroska", "libopus", 48000),
        }.items()
    },
}


@pytest.mark.parametrize("name", ENCODERS)
def test_format_gives_samples_without_encoder_delay(decode, name):
    samples, warnings = decode(ENCODERS[name](4), name)
    assert (len(samples), warnings) == (4 * RATE_HZ, [])
    assert compute_rms(samples - make_chirp(4)) < 0.015
    assert Path(name).suffix in audio.SUFFIXES


@pytest.mark.parametrize("channel_count", [1, 2, 6])
@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        *(
            ("WAV", subtype)
            for subtype in ("PCM_U8", "PCM_16", "PCM_32", "FLOAT", "DOUBLE", "ULAW")
        ),
        *((container, "PCM_24") for container in ("WAVEX", "RF64", "W64", "FLAC", "AIFF", "CAF")),
        *((container, "PCM_16") for container in ("AU", "NIST", "FLAC")),
        ("CAF", "ALAC_16"),
    ],
)
def test_lossless_samples_equal_libsndfile(decode, tmp_path, container, subtype, channel_count):
    content = encode_with_libsndfile(make_noise((70_001, channel_count)), container, subtype)
    samples, warnings = decode(content)
    channels = soundfile.read(tmp_path / "a.wav", dtype="float32", always_2d=True)[0].T
    np.testing.assert_array_equal(samples, sum(channels) * (1 / channel_count))
    assert warnings == []


def test_mp3_has_no_clicks_between_blocks(decode, tmp_path):
    samples, _ = decode(encode_with_libsndfile(make_noise(3 * audio.BLOCK_SAMPLE_COUNT), "MP3"))
    assert np.abs(samples - soundfile.read(tmp_path / "a.wav")[0]).max() < 1 / 32768


@pytest.mark.parametrize(
    "parts",
    [
        [("MP3", None, 16000, 1)] * 2,
        [("MP3", None, 16000, 1), ("MP3", None, 44100, 2)],
        [("OGG", "VORBIS", 16000, 1)] * 2,
        [("OGG", "VORBIS", 44100, 1), ("OGG", "VORBIS", 16000, 1), ("OGG", "VORBIS", 16000, 2)],
        [("OGG", "OPUS", 48000, 1), ("OGG", "OPUS", 48000, 2), ("OGG", "VORBIS", 8000, 1)],
        [("WAV", None, 16000, 1), ("WAV", "FLOAT", 8000, 2)],
        [("FLAC", None, 16000, 1)] * 2,
    ],
    ids=str,
)
def test_concatenated_files_are_decoded_at_their_own_rates(decode, parts):
    content = b""
    for index, (container, subtype, rate_hz, channel_count) in enumerate(parts):
        tone = np.tile(make_tone(2, rate_hz, 500 * (index + 1))[:, None], channel_count)
        part = encode_with_libsndfile(tone, container, subtype, rate_hz)
        content += ID3V2_TAG + part + ID3V1_TAG if container == "MP3" else part
    samples, warnings = decode(content)
    assert len(samples) / RATE_HZ == pytest.approx(2 * len(parts), abs=0.2)  # with MP3's padding
    assert warnings == []
    for index in range(len(parts)):
        middle = samples[round((2 * index + 0.5) * RATE_HZ) :][:RATE_HZ]
        assert np.abs(np.fft.rfft(middle)).argmax() == 500 * (index + 1)


@pytest.mark.parametrize("length_header", [b"Xing", bytes(4)])
@pytest.mark.parametrize("tag", [ID3V1_TAG, ID3V2_TAG, b"APETAGEX" + bytes(200)], ids=len)
def test_tag_after_mp3_is_not_reported(decode, tag, length_header):
    samples, warnings = decode(ENCODERS["a.mp3"](2).replace(b"Xing", length_header) + tag, "a.mp3")
    assert (len(samples) / RATE_HZ, warnings) == (pytest.approx(2, abs=0.1), [])


def test_rising_rate_in_raw_aac_inserts_no_silence(decode):
    parts = (encode_with_ffmpeg(make_tone(2, hz), "adts", "aac", hz) for hz in (8000, 48000))
    samples, warnings = decode(b"".join(parts), "a.aac")
    assert (len(samples) / RATE_HZ, warnings) == (pytest.approx(4, abs=0.25), [])


def test_vbr_mp3_without_length_header_is_decoded_whole(decode):
    content = encode_with_libsndfile(np.r_[make_noise(RATE_HZ), np.zeros(3 * RATE_HZ)], "MP3")
    assert b"Xing" in content
    samples, warnings = decode(content.replace(b"Xing", bytes(4)), "a.mp3")
    assert (len(samples) / RATE_HZ, warnings) == (pytest.approx(4, abs=0.2), [])


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24"])
@pytest.mark.parametrize("declared_bytes", [0, 6000, 6001, 10**9, 2**32 - 1])
def test_wav_with_wrong_length_is_decoded_whole_and_reported(decode, subtype, declared_bytes):
    content = bytearray(encode_with_libsndfile(make_noise((RATE_HZ, 2)), "WAV", subtype))
    expected, _ = decode(content)
    struct.pack_into("<I", content, 4, min(declared_bytes + 36, 2**32 - 1))
    struct.pack_into("<I", content, 40, declared_bytes)
    samples, warnings = decode(content)
    np.testing.assert_array_equal(samples, expected)
    assert warnings == [
        "truncated: its header has the wrong length; decoded all 1.00 s in the file"
    ]


@pytest.mark.parametrize(
    "tail",
    [b"LIST\4\x10\0\0INFO" + bytes(4096), b"iXML\0\4\0\0" + b"x" * 1024, ID3V2_TAG, bytes(5000)],
    ids=["LIST", "iXML", "ID3", "zeros"],
)
def test_metadata_after_wav_samples_is_not_audio(decode, tail):
    samples, warnings = decode(
        encode_with_libsndfile(make_tone(), "WAV") + tail + ID3V1_TAG * any(tail)
    )
    assert (len(samples), warnings) == (2 * RATE_HZ, [])


@pytest.mark.parametrize("sample_count", [0, 1000, 2**32 - 1])
def test_flac_with_wrong_length_is_decoded_whole(decode, tmp_path, sample_count):
    content = bytearray(encode_with_libsndfile(make_noise(50 * RATE_HZ), "FLAC"))
    struct.pack_into(">I", content, 22, sample_count)
    assert len(decode(content)[0]) == 50 * RATE_HZ
    assert audio.estimate_duration_s(tmp_path / "a.wav") <= 50


@pytest.mark.parametrize(
    "name", [name for name in ENCODERS if not name.endswith(("m4a", "mov", "caf"))]
)
def test_truncated_file_keeps_its_start_and_is_reported(decode, name):
    content = ENCODERS[name](8)
    samples, warnings = decode(content[: len(content) * 3 // 4], name)
    assert 3 * RATE_HZ < len(samples) < 7 * RATE_HZ
    assert compute_rms(samples - make_chirp(8)[: len(samples)]) < 0.015
    assert [warning.partition(":")[0] for warning in warnings] == ["truncated"]


@pytest.mark.parametrize("name", ["a.flac", "a.opus", "a.m4a"])
def test_corrupt_packets_are_reported_and_shift_no_later_samples(decode, name):
    content = bytearray(ENCODERS[name](8))
    content[len(content) // 2 : len(content) // 2 + 600] = bytes(600)
    samples, warnings = decode(content, name)
    assert len(samples) == 8 * RATE_HZ
    assert compute_rms((samples - make_chirp(8))[-RATE_HZ:]) < 0.015
    assert [warning.partition(":")[0] for warning in warnings] == ["corrupt"]


def test_raw_aac_is_decoded_beyond_corrupt_packets(decode):
    content = encode_with_ffmpeg(make_chirp(4, 48000), "adts", "aac")
    samples, warnings = decode(content[:9000] + bytes(600) + content[9600:], "a.aac")
    assert len(samples) > 3.8 * RATE_HZ
    assert [warning.partition(":")[0] for warning in warnings] == ["corrupt"]


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.m4a", "a.aac", "a.flac", "a.amr", "a.ogg"])
@pytest.mark.parametrize(
    "content",
    [b"<!DOCTYPE html><html><body>404</body></html>\n" * 99, b"time,x\n1,2\n" * 999, bytes(9999)],
    ids=["HTML", "text", "zeros"],
)
def test_other_content_is_not_audio(decode, name, content):
    with pytest.raises(PipelineError, match="audio"):
        decode(content, name)


def test_chunk_size_beyond_any_file_offset_is_rejected_without_output(decode):
    content = bytearray(encode_with_libsndfile(make_tone(), "W64"))
    struct.pack_into("<Q", content, content.index(b"fmt ") + 16, 2**62)
    with pytest.raises(PipelineError, match="audio"):
        decode(content.replace(b"fmt ", b"junk"))


def test_video_without_audio_track_is_rejected(decode):
    with pytest.raises(PipelineError, match="no audio track"):
        decode(encode_with_ffmpeg(None, "mp4", None, video_s=1), "a.mp4")


@pytest.mark.parametrize("name", ["list.m3u8", "list.mp3"])
@pytest.mark.parametrize(
    "template",
    [
        "ffconcat version 1.0\nfile {}\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "HLS"],
)
def test_playlist_opens_no_file_or_url(decode, tmp_path, monkeypatch, name, template):
    monkeypatch.chdir(tmp_path)
    Path("other.mp3").write_bytes(ENCODERS["a.mp3"](2))
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in ("other.mp3", f"http://127.0.0.1:{server.getsockname()[1]}/other.mp3"):
            with pytest.raises(PipelineError, match="not readable as audio"):
                decode(template.format(target).encode(), name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("name", ["concat:other.wav", "file:other.wav", "%d.wav", "\udce9.wav"])
def test_file_name_is_never_a_url(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("other.wav").write_bytes(encode_with_libsndfile(make_tone(2), "WAV"))
    Path(name).write_bytes(encode_with_libsndfile(make_tone(1), "WAV"))
    assert sum(map(len, audio.stream_audio(Path(name)))) == RATE_HZ


@pytest.mark.parametrize("gains", [(1, -1), (1, -0.6), (0.6, -1), (1, 1, -1, -1), (0, 1, -1)])
def test_opposite_channels_do_not_cancel(decode, gains):
    channels = make_tone()[:, None] * gains + make_noise((2 * RATE_HZ, len(gains))) / 100 + 0.3
    samples, _ = decode(encode_with_libsndfile(channels, "WAV"))
    assert abs(np.corrcoef(samples, make_tone())[0, 1]) > 0.999
    assert samples.std() == pytest.approx(make_tone().std(), rel=0.01)


def test_polarity_change_within_file_neither_cancels_nor_clicks(decode):
    tone = make_tone(10)
    signs = np.where(np.arange(len(tone)) // (3 * WINDOW_SAMPLE_COUNT) % 2, -1, 1)
    content = encode_with_libsndfile(np.c_[tone, signs * tone], "WAV", "FLOAT")
    samples, _ = decode(content)
    assert min(map(compute_rms, samples.reshape(-1, 1600))) > 0.9 * compute_rms(tone)
    channels = np.c_[tone, signs * tone].astype(np.float32)
    np.testing.assert_array_equal(audio.downmix_channels(channels), samples)


@pytest.mark.parametrize("seed", range(8))
def test_ordinary_stereo_is_averaged(seed):
    rng = np.random.default_rng(seed)
    left, other = make_noise((2, 2 * WINDOW_SAMPLE_COUNT + seed), seed)
    right = rng.uniform(0, 1) * np.roll(left, rng.integers(20)) + rng.uniform(0, 1) * other
    channels = np.c_[left, right * (seed > 0)].astype(np.float32)
    np.testing.assert_array_equal(audio.downmix_channels(channels), channels.mean(axis=1))


def test_long_file_is_streamed_in_constant_memory(tmp_path):
    soundfile.write(
        path := tmp_path / "a.wav", np.tile(np.int16([[9, -9], [-9, 9]]), (2**22, 1)), 48000
    )
    tracemalloc.start()
    sample_count = sum(map(len, audio.stream_audio(path, RATE_HZ)))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sample_count == round(2**23 / 3)
    assert peak_bytes < path.stat().st_size / 8
