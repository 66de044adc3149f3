"""Synthetic camera frames: an object on a plain background, in a random pose."""

import numpy as np
from PIL import Image, ImageDraw

# Base color, stripe color and vertex count. The ball and the beetle differ only in their stripes.
OBJECTS = {
    "ball": ((200, 50, 40), (200, 50, 40), 24),
    "beetle": ((200, 50, 40), (90, 22, 18), 24),
    "leaf": ((70, 160, 60), (60, 140, 50), 3),
    "box": ((220, 190, 70), (220, 190, 70), 4),
    "plum": ((120, 50, 150), (120, 50, 150), 12),
}


def draw_scene(object_name, seed=0, background=(110, 120, 135), size=(320, 240)):
    """Return pixels [height, width, RGB]. If `object_name` is None, draw only the background."""
    rng, (width, height) = np.random.default_rng(seed), size
    y, x = np.mgrid[:height, :width]
    pixels = np.full((height, width, 3), background, float)
    if object_name:
        base_color, stripe_color, vertex_count = OBJECTS[object_name]
        mask = Image.new("1", size)
        circle = (*(np.array(size) / 2 + rng.uniform(-20, 20, 2)), rng.uniform(60, 75))
        ImageDraw.Draw(mask).regular_polygon(circle, vertex_count, rng.uniform(0, 360), fill=1)
        stripe_angle = rng.uniform(0, np.pi)
        is_stripe = (x * np.cos(stripe_angle) + y * np.sin(stripe_angle)) % 18 < 7
        is_inside = np.asarray(mask)
        pixels[is_inside] = np.where(is_stripe[..., None], stripe_color, base_color)[is_inside]
    pixels *= (1.1 - 0.3 * y / height)[..., None]
    return (pixels + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)
