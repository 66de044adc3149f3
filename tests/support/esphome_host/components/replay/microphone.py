"""The replay component is a microphone. `is_idle` tells it when to run its next line."""

import esphome.codegen as cg
import esphome.config_validation as cv
from esphome.components import audio, microphone
from esphome.types import ConfigType

# The microphone component needs the C++ of `audio`, which is portable. Its Python only selects
# ESP-IDF's codecs, and requires an ESP32.
audio.AUTO_LOAD, audio.CONFIG_SCHEMA, audio.to_code = [], cv.Schema({}), None

Replay = cg.esphome_ns.namespace("replay").class_("Replay", microphone.Microphone, cg.Component)


def set_format(config: ConfigType) -> ConfigType:
    audio.set_stream_limits(16, 16, 1, 1, 16000, 16000)(config)
    return config


CONFIG_SCHEMA = cv.All(
    microphone.MICROPHONE_SCHEMA.extend(
        {cv.GenerateID(): cv.declare_id(Replay), cv.Required("is_idle"): cv.returning_lambda}
    ),
    set_format,
)


async def to_code(config: ConfigType) -> None:
    is_idle = await cg.process_lambda(config["is_idle"], [], return_type=cg.bool_)
    replay = cg.new_Pvariable(config["id"], is_idle)
    await cg.register_component(replay, config)
    await microphone.register_microphone(replay, config)
