# The settings of `dvc repro`. Changing a value reruns only the stages that use it.
# Keys are explained where they first appear. docs/architecture.md shows how to add a task.

format_version: 3  # of this file; `tinyml upgrade` migrates older versions

# The tasks to build. Each has a block below, which lists its sources in `data.sources`.
tasks: [motion, kws, birds]

# Each source is downloaded to data/raw/<name>/, unless that directory already has files.
sources:
  container:
    download:
      url: https://raw.githubusercontent.com/Gokhan-Ergul/TinyML-Motion-Classification-and-Anomaly-Detection-Dataset/1dce44da3594e062bb85f87a63a5005168576642/nicla-vision-with-imu-sensors-%286-sensors%29-export.zip
      sha256: 6c09bf3511adbf240b07939ec3aff323d94e66f62b8610715aae2b3b7eacbe99
    layout: {}  # each recording is a group, and the export's testing/ directory is the test split
    credit: {by: "Gökhan Ergül, 2025", licence: MIT}
  mini_speech_commands:
    download:
      url: https://storage.googleapis.com/download.tensorflow.org/data/mini_speech_commands.zip
      sha256: 49650f2341b26d886b46b3f4fb8fed59e30300b17550f1ee4a768b3106cf93a0
      archive_subdirectory: mini_speech_commands  # the directory to extract from the archive
    layout:
      group_pattern: '([^/]+)_nohash_'  # captures the speaker from a file's path
      split_rule: speech_commands  # the dataset's published split, by a hash of the speaker
    credit: {by: "Speech Commands: Pete Warden, 2018, arXiv:1804.03209", licence: CC BY 4.0}
  librispeech:
    download:
      url: https://www.openslr.org/resources/12/test-clean.tar.gz
      sha256: 39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23
      archive_subdirectory: LibriSpeech/test-clean
    layout:
      group_pattern: '^(\d+)/'
    credit: {by: "LibriSpeech: Panayotov, Chen, Povey and Khudanpur, 2015", licence: CC BY 4.0}
  esc10:
    download: {table: data/sources/esc10.csv}  # a URL and a checksum for each file
    layout:
      group_pattern: '/\d+-(\d+)-\w+\.'  # segments of one source clip form one group
    credit:
      by: "ESC-10: Karol Piczak, 2015; github.com/karolpiczak/ESC-10 names each clip's author"
      licence: CC BY 3.0; its Freesound clips are CC0, CC BY or, for two, CC Sampling+
  birds:
    download: {table: data/sources/birds.csv}
    layout:
      table: data/sources/birds.csv  # each file's recordist, which is its group, and its licence
      group_aliases: {Dan Lane: Daniel Lane}  # differences in case, accents or spacing need no alias
    credit:
      by: Xeno-canto recordists
      licence: per recording; mostly non-commercial, some no-derivatives, some not stated
  bird_clips:  # 175 other species, from other recordists
    download: {table: data/sources/bird_clips.csv}
    layout: {table: data/sources/bird_clips.csv, table_labels: true}
    credit:
      by: Xeno-canto recordists and New Zealand's Department of Conservation
      licence: per recording; mostly non-commercial

motion:
  version: 1.0.0  # of the model and its packages; optional
  data:
    # The firmware configures the IMU from this, and recordings are resampled and clipped to match.
    sensor: {kind: imu, rate_hz: 50, acc_range_g: 8, gyro_range_dps: 1000}
    targets: [idle, lift, maritime, terrestrial]  # the labels that give events
    sources:
      container: {windows: every}  # the label applies to every window of a recording
  check:
    max_unreadable: 0.05  # the maximum fraction of unreadable or silent files
  split: {validation: 0.2, test: 0.2, seed: 0}  # fractions of each class; a change reassigns all groups
  # To cross-validate as well, add `folds: 5` to `split`. That trains five more models.
  prepare:
    window_s: 1.9  # the duration of the network's input window
  frontend:
    kind: gravity  # motion parallel and perpendicular to gravity, invariant to mounting orientation
    acc_knee_mg: 100  # features are linear below each knee, and logarithmic above it
    gyro_knee_dps: 15
    time_constant_s: 2  # of the running mean that estimates gravity and the gyroscope's bias
  model:
    kind: streaming
    channels: 16  # multiples of 16 fill the ESP32-S3's SIMD registers
    downsample_layer_count: 3  # n layers of stride 2 give one output every 2^n frames
    blocks: 2  # residual separable blocks
    kernel_size: 3  # of each block's convolution over time
  # A network over this budget is rejected before training. 24 M per second is a tenth of a core.
  board: {ram_bytes: 65536, flash_bytes: 262144, instructions_per_second: 24000000}
  train:
    seed: 0
    epochs: 10
    steps_per_epoch: 100
    batch: 64
    learning_rate: 0.01  # the peak of the one-cycle schedule
    weight_decay: 0.2
    label_smoothing: 0.05
    augment:
      shift_s: 1.0  # the maximum random time shift of a window
      stretch: 0.3  # the maximum relative change in speed
      gain_db: [-8, 4]
      tilt_deg: 180  # the maximum random rotation
  quantize:
    max_accuracy_drop: 0.03  # a gate on the accuracy drop from float to int8, on validation; null disables it
  calibrate:
    false_alarms_per_hour: 1  # the target on validation, summed over all classes
    max_smoothing_ms: 1000  # calibration selects the smoothing length, up to this limit
    hangover_ms: [1000]  # candidates for how long a score must stay below the threshold to end an event
    anomaly_rate: 0.01  # the target fraction of normal windows above the anomaly threshold
  # Gates on the test split. By default a model must be clearly better than chance, give events and
  # meet the targets in `calibrate`; docs/pipeline.md has the keys that disable these gates.
  verify:  # further limits: min_accuracy (balanced), min_recall, max_false_alarms_per_hour
    min_accuracy: 0.95
    parity_windows: 500  # the number of test windows on which the C must equal TFLite Micro, or `all`

kws:
  data:
    sensor: {kind: microphone, rate_hz: 16000}
    targets: ["yes", "no"]
    sources:
      mini_speech_commands:
        windows: whole  # each file is one example
        negative_class: unknown  # the class of files that are not targets; without it, they are skipped
      librispeech:
        windows: every
        negative_class: unknown
        include_in_accuracy: false  # it counts for false alarms, but would inflate balanced accuracy
        skip_words: ["yes", "no", know]  # skips utterances whose transcript contains these words
      esc10: {windows: every, negative_class: noise}
  check: {max_unreadable: 0.05}
  split: {validation: 0.2, test: 0.2, seed: 0}
  prepare: {window_s: 1.2}
  frontend:  # the backbone needs exactly these values
    kind: mel
    fft: 512  # the frame length, in samples
    hop_ms: 20
    bands: 40
    low_hz: 80
    high_hz: 7600
    normalise: peak  # levels are relative to the recent peak, so features are invariant to gain
    time_constant_s: 4  # the peak decays by 48 dB in this time
  model:
    kind: transfer  # a pretrained backbone and a small head; see docs/backbone.md
    backbone: speech
    channels: 48  # of the head
    state_count: 6  # it matches this many sounds in sequence, each up to 240 ms after the last
  board: {ram_bytes: 65536, flash_bytes: 524288, instructions_per_second: 5000000}
  train:
    seed: 0
    epochs: 4  # of the head alone
    fine_tune_epochs: 4  # of the backbone too; their result is kept only if it is better on validation
    steps_per_epoch: 500
    batch: 24  # with a backbone, these are scenes of 10 s
    learning_rate: 0.004
    weight_decay: 0.2
    # The sampling weight of each source's negatives, where each target class has weight 1.
    negative_sampling_weights: {mini_speech_commands: 2, librispeech: 4, esc10: 1}
    augment:
      stretch: 0.2
      gain_db: [-35, 15]
      noise_probability: 0.7  # of mixing in a negative recording that is not speech
      snr_db: [2, 36]
      eq_db: 7  # the gain range of a random equalizer, which simulates other microphones
      warp_bands: 1.3  # the range of a random frequency warp, in mel bands
      reverb: 0.25  # the fraction of examples that get simulated reverberation
      negative_crop_probability: 0.1  # of cropping a continuous negative to a short segment
      synthetic_negative_probability: 0.1  # of splicing a negative from parts of keywords
      embedding_noise: 0.1  # the relative size of random changes to the backbone's output
      mask: 0.1  # the maximum fraction of the bands, and of the frames, that is masked
  quantize: {max_accuracy_drop: 0.02}
  calibrate:
    false_alarms_per_hour: 0.5  # on continuous negative audio
    clip_false_positive_rate: 0.005  # the target fraction of whole negative clips that give an event
    max_smoothing_ms: 80  # longer smoothing is more stable, but adds detection latency
    hangover_ms: [160]
  verify: {min_accuracy: 0.93}

birds:
  data:
    sensor: {kind: microphone, rate_hz: 16000}
    targets:
      - brown_tinamou
      - cinereous_tinamou
      - common_rock_thrush
      - european_crested_tit
      - great_tinamou
      - red_rumped_swallow
    sources:
      birds:
        windows: loudest  # a recording is mostly silence, so its label applies to the loudest windows
        negative_class: background
      bird_clips:
        windows: whole
        negative_class: background
        auxiliary: sounds  # skips any species that is a target
        include_in_accuracy: false  # the backbone has heard these clips
      esc10: {windows: every, negative_class: background}
  check: {max_unreadable: 0.05}
  split: {validation: 0.2, test: 0.2, seed: 0}
  prepare: {window_s: 3.0}
  frontend:  # the backbone needs exactly these values, except for the last two
    kind: mel
    fft: 512
    hop_ms: 20
    bands: 64
    low_hz: 100
    high_hz: 7800
    normalise: band_mean  # levels are relative to each band's running mean, which removes stationary noise
    time_constant_s: 4
  model:
    kind: sound_transfer  # a pretrained backbone, which is fine-tuned; see docs/sound-backbone.md
    backbone: sound
  board: {ram_bytes: 65536, flash_bytes: 524288, instructions_per_second: 12000000}
  train:
    seed: 0
    epochs: 3
    steps_per_epoch: 300
    batch: 48
    learning_rate: 0.002
    weight_decay: 0.05
    label_smoothing: 0.05
    negative_sampling_weights: {birds: 2, bird_clips: 1, esc10: 1}
    augment:
      shift_s: 0.8
      stretch: 0.15
      gain_db: [-30, 6]
      noise_probability: 0.6
      snr_db: [3, 25]
      eq_db: 6
      warp_bands: 2
      reverb: 0.3
      negative_crop_probability: 0.1
      synthetic_negative_probability: 0.15  # of making a negative from a looped, pitch-shifted segment
      mask: 0.2
  quantize: {max_accuracy_drop: 0.03}
  calibrate:
    false_alarms_per_hour: 17
    clip_false_positive_rate: 0.05  # validation has too few clips of other species to resolve much less
    max_smoothing_ms: 1300
    hangover_ms: [1000, 2000]
  verify: {min_accuracy: 0.8}
