# A regression and an anomaly detector on the same two sensors.
microphone:
  - platform: replay
    is_idle: return replay::are_idle(id(level), id(leak));

level_detector:
  id: level
  sensors: &channels
    - {channel: !literal 'gas */ "$1" (ohm)', sensor: gas}
    - {channel: humidity, sensor: humidity}

leak_detector:
  id: leak
  sensors: *channels
  on_detection_end:
    - lambda: replay::record("leak", label, score, duration_ms);

button:
  - {platform: template, name: update, on_press: [component.update: value]}

binary_sensor:
  - platform: leak_detector
    class: anomaly
    id: is_leaking
    on_state:
      - lambda: replay::record("is_leaking", x);

sensor:
  - {platform: template, id: gas, name: gas, unit_of_measurement: ohm, update_interval: 500ms}
  - {platform: template, id: humidity, name: humidity, update_interval: never}
  - platform: level_detector
    type: value
    id: value
    on_value:
      - lambda: replay::record("value", x);
  - platform: leak_detector
    type: anomaly_score
    id: anomaly_score
    on_value:
      - lambda: replay::record("anomaly_score", x);
