# The settings of `dvc repro`. Changing a value reruns only the stages that use it.

format_version: 3  # of this file; `tinyml upgrade` migrates older versions

# Each task, and the source that it reads.
languages:
  verne: novels

# Each source is downloaded to data/raw/<name>/, unless that directory already has files.
sources:
  novels:
    download: {table: data/sources/verne.csv}
    credit: {by: "Jules Verne, from Project Gutenberg's books 103 and 164", licence: public domain}

verne:
  data:
    tokens: characters  # or words
    vocabulary: 4000  # the most frequent training tokens; no other token is generated
    split: {validation: 0.05, test: 0.05, seed: 0}  # fractions of the text, by whole chapters
  model:
    kind: transformer  # or gru or lstm, which have no heads and no context
    embedding: 128
    units: 320  # the hidden size of each feed-forward layer
    layers: 4
    heads: 4
    kv_head_count: 2  # a value below `heads` shrinks the KV cache
    context: 128  # the attention window of each layer, in tokens
    tie_embeddings: true  # the output layer shares the embedding's weights
  train:
    seed: 0
    epochs: 20
    steps_per_epoch: 200
    batch: 16
    length: 128  # the sequence length in training, in tokens
    learning_rate: 0.005
    weight_decay: 0.5
    dropout: 0.08
  quantize: {bits: 8, max_perplexity_rise: 0.02}  # 8 or 4 bits; a larger relative increase stops the export
  sampling: {temperature: 0.8, top_p: 0.95}  # the defaults of the firmware and of `tinyml generate`
  board: {flash_bytes: 8388608, psram_bytes: 8388608}
