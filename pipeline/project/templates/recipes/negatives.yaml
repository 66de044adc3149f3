# The real negatives of an audio task. The default params.yaml defines their sources.
usages:
  librispeech:
    windows: every
    negative_class: background
    auxiliary: speech  # skips whatever contains a target, or is also among your recordings
    include_in_accuracy: false  # it counts for false alarms, but would inflate balanced accuracy
  mini_speech_commands:
    windows: whole
    negative_class: background
    auxiliary: speech
    include_in_accuracy: false
  esc10:
    windows: every
    negative_class: background
    auxiliary: sounds
    include_in_accuracy: false
layouts:
  mini_speech_commands: {on_leakage: drop}
weights: {recordings: 2, librispeech: 1.5, mini_speech_commands: 1, esc10: 0.5}
