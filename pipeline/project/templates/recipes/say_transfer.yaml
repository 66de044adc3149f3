# Overrides of say.yaml, for a head on the backbone.
kws.train.epochs: 2
kws.train.fine_tune_epochs: 0  # it would adapt the backbone to synthetic voices
kws.train.negative_sampling_weights.spoken: 0.3  # more would reject real accents as near misses
kws.train.augment.warp_bands: 2
kws.train.augment.reverb: 0.375
kws.train.augment.embedding_noise: 0.45
kws.calibrate.max_smoothing_ms: 240
