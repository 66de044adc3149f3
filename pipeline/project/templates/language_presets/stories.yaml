# The settings of `dvc repro`. Changing a value reruns only the stages that use it.

format_version: 3  # of this file; `tinyml upgrade` migrates older versions

# Each task, and the source that it reads.
languages:
  stories: tinystories

# Each source is downloaded to data/raw/<name>/, unless that directory already has files.
sources:
  tinystories:
    download: {table: data/sources/tinystories.csv}
    credit: {by: "stories260K: Andrej Karpathy's llama2.c, trained on TinyStories", licence: MIT}

stories:
  data: {checkpoint: stories260K.bin, tokenizer: tok512.bin}  # llama2.c files in the source's directory
  model: null  # the checkpoint defines the model, which is already trained
  train: null
  quantize: {bits: 8, max_perplexity_rise: 0.02}  # 8 or 4 bits; a larger relative increase stops the export
  sampling: {temperature: 0.9, top_p: 0.9}  # the defaults of the firmware and of `tinyml generate`
  board: {flash_bytes: 8388608, psram_bytes: 8388608}
