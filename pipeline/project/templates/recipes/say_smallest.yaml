# Overrides of say.yaml, for the preset smallest.
kws.train.epochs: 18
# Augmentation is stronger than for real recordings, to mask synthesis artifacts.
kws.train.augment.noise_probability: 0.8
kws.train.augment.snr_db: [5, 25]
kws.train.augment.mask: 0.15
kws.train.augment.eq_db: 9
kws.train.augment.warp_bands: 1.5
kws.train.augment.reverb: 0.375
kws.train.augment.negative_crop_probability: 0  # crops would teach that any isolated real speech is a negative
kws.train.augment.end_offset_range_s: [0.3, 0.65]  # the pause after a keyword also helps to identify it
