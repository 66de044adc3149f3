# The recipe of the sound backbone that the package ships. docs/sound-backbone.md explains the method.

format_version: 3  # of this file; `tinyml upgrade` migrates older versions

# The backbones to build. Each has a block below.
backbones: [sound]

# The first two sources, and BirdNET, do not allow commercial use.
sources:
  bird_clips:  # it has no recordist, recording or species of the source `birds`
    download: {table: data/sources/bird_clips.csv}
    layout: {table: data/sources/bird_clips.csv, table_labels: true}
    credit:
      by: Xeno-canto recordists and New Zealand's Department of Conservation, named in bird_clips.csv
      licence: mostly CC BY-NC-SA 4.0; Crown copyright for the Department's
  esc50:
    download:
      url: https://github.com/karolpiczak/ESC-50/archive/refs/heads/master.zip
      sha256: null  # GitHub regenerates this archive, so it has no stable checksum
      archive_subdirectory: ESC-50-master
    layout:
      manifest: meta/esc50.csv
      exclude:  # a file's name ends with the number of its class
        # The classes of ESC-10, on which tasks are tested.
        - "audio/*-[01].wav"
        - "audio/*-1[012].wav"
        - "audio/*-[24][01].wav"
        - "audio/*-38.wav"
        # Sheep, crickets, drinking, alarm clocks and trains are held out for few-shot tests.
        - "audio/*-8.wav"
        - "audio/*-13.wav"
        - "audio/*-29.wav"
        - "audio/*-37.wav"
        - "audio/*-45.wav"
        # Other clips from a recording that is in those classes.
        - "audio/?-134049-*"
        - "audio/?-234879-*"
    credit: {by: "ESC-50: Karol Piczak, 2015", licence: CC BY-NC 3.0}
  librispeech_train:
    download:
      url: https://www.openslr.org/resources/31/train-clean-5.tar.gz
      sha256: null  # its publisher gives only an MD5
      archive_subdirectory: LibriSpeech/train-clean-5
    layout: {group_pattern: '^(\d+)/'}
    credit: {by: "LibriSpeech: Panayotov, Chen, Povey and Khudanpur, 2015", licence: CC BY 4.0}

sound:
  kind: sound
  data:
    seed: 0
    scene_count: 60000  # of 3 s; each mixes up to three sounds and noise
    sources:  # each sound is drawn by its source's weight, and played at a random speed
      bird_clips: {weight: 0.38, speed_range: [0.3, 1.5]}
      esc50: {weight: 0.38, speed_range: [0.5, 2]}
      librispeech_train: {weight: 0.04, speed_range: [0.7, 2], max_clips_per_group: 8}
    synthetic_call_weight: 0.2  # of whistles, trills and buzzes with random parameters
  teacher:  # .tflite models; docs/distillation.md explains their keys
    birdnet:
      url: https://raw.githubusercontent.com/birdnet-team/BirdNET-Analyzer/3f726d606d68ff0c99a7ddc9b0903fe19ad4f7aa/birdnet_analyzer/checkpoints/V2.4/BirdNET_GLOBAL_6K_V2.4_Model_FP32.tflite
      sha256: 55f3e4055b1a13bfa9a2452731d0d34f6a02d6b775a334362665892794165e4c
      rate_hz: 48000
      tensor: model/GLOBAL_AVG_POOL/Mean
      credit: {by: "BirdNET 2.4: Kahl, Wood, Eibl and Klinck, 2021", licence: CC BY-NC-SA 4.0}
    yamnet:
      url: https://raw.githubusercontent.com/tensorflow/tflite-support/4e319052388eff621cea82bd54609b33016724e5/tensorflow_lite_support/cc/test/testdata/task/audio/yamnet_embedding_metadata.tflite
      sha256: 7baa72708e3919bae5a5dc78d932847bc28008af14febd083eff62d28af9c72a
      rate_hz: 16000
      credit: {by: "YAMNet: Plakal and Ellis, Google, 2019", licence: Apache-2.0}
  frontend:
    kind: mel
    fft: 512
    hop_ms: 20
    bands: 64
    low_hz: 100
    high_hz: 7800
    normalise: peak
    time_constant_s: 4
  model:
    conv2d_stem: [[16, 2], [32, 2], [64, 1], [96, 2]]  # each is [channels, frequency stride]
    downsample_layer_count: 3  # n layers of stride 2 give one output every 2^n frames
    channels: 128
    hidden_channels: 256  # inside each block
    blocks: 1
    kernel_size: 5  # of each block's convolution over time
    pooled_channels: 384  # their maxima over the window give the embedding
    embedding_size: {birdnet: 128, yamnet: 64}  # the principal components of each teacher
  train:
    seed: 0
    epochs: 24
    steps_per_epoch: 500
    batch: 64
    learning_rate: 0.004
    weight_decay: 0.05
    augment: {gain_db: [-45, 6], eq_db: 4, warp_bands: 0.5, mask: 0.1}
