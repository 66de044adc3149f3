"""The camera learner on the host: few-shot object recognition from directories of images."""
