# Small networks that contain no backbone. That of the keywords learns from the speech backbone.
kws.train.teacher: speech
