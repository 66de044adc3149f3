# The front ends for any sensor, by kind.
levels:
  kind: levels  # each channel's mean over a frame
  frame_length: 1  # in samples
  knees: []  # in each channel's unit; a feature is linear below its knee, and logarithmic above it
vibration:
  kind: vibration  # each channel's level, spectrum, envelope spectrum and crest factor
  fft: 512  # frames overlap by half
  bands: 16  # per channel
  envelope_bands: 4
  spacing: linear  # quadratic gives more bands at low frequencies
  knees: []  # of the levels, in each channel's unit; without knees, there are no levels
