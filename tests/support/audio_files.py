"""Encodes samples as the content of audio and video files."""

import io

import av
import numpy as np
import soundfile


def encode_with_libsndfile(samples, container, subtype=None, rate_hz=16000):
    soundfile.write(file := io.BytesIO(), samples, rate_hz, subtype, format=container)
    return file.getvalue()


def encode_with_ffmpeg(samples, container, codec, rate_hz=48000, video_s=0, **options):
    """Encode mono `samples`, unless they are None, after a video track of `video_s` seconds."""
    options["fflags"] = "bitexact"  # no random identifiers
    with av.open(file := io.BytesIO(), "w", container, container_options=options) as output:
        packets = []
        if video_s:
            video = output.add_stream("mpeg4", rate=10, width=16, height=16)
        if samples is not None:
            audio = output.add_stream(codec, rate=rate_hz, layout="mono", bit_rate=64000)
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
            frame.rate, frame.pts = rate_hz, 0
            packets += audio.encode(frame) + audio.encode()
        for index in range(10 * video_s):
            image = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            image.pts = index
            packets += video.encode(image)
        output.mux(packets)
    return file.getvalue()
